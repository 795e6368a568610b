package auditpage_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestReviewerFollowsARunFromPushToPullRequest(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record, committer: record, trailer: record, carried: any-patch}")
	get := func(address string) page {
		t.Helper()
		status, body := w.HTTP(http.MethodGet, w.AdminURL+address, w.AuditKey, nil)
		require.Equal(t, http.StatusOK, status, body)
		return page(body)
	}
	w.Maya.Git("checkout", "-q", "-b", "w")
	original := w.Maya.Commit("Draft")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, RequesterName: "Ivy"})
	_, err := w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: stage.Raj, Name: "Raj", Text: "credit me"})
	require.NoError(t, err)
	carried := s.CommitFile("Draft.txt", "other words\n", "Draft", "--amend")
	s.Push("--force")
	foreign := s.Commit("Retry", doortest.AsRaj)
	s.Push()
	s.Refused(policy.DefaultBranch, "origin", "w:main")

	overview := get("/audit")
	for _, words := range []string{
		"1 branch holds foreign identities that nobody has rewritten", "acme/api w 1 commit slack:UIVY",
		"1 accepted 0 observed 1 recorded 1 refused", "author Raj <raj@example.com> recorded foreign-author applied",
		"for refs/heads/main refused default-branch", "ivy-dev or the bot; 1 carried patch differs in 1 carried commit",
	} {
		assert.Contains(t, overview.text(), words)
	}
	assert.Contains(t, get(overview.link("Raj <raj@example.com>")).text(), "tip "+foreign[:12])
	assert.Contains(t, get(overview.link(string(s.ID))).text(), "This branch holds 1 commit with a foreign identity")

	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	move := foreign[:12] + " → " + pull.Rewrite.Tip.Short()
	assert.Contains(t, get("/audit/").text(), "No branch awaits a rewrite")
	timeline := get("/audit/runs/" + string(s.ID))
	assert.Equal(t, pull.URL, timeline.link(pull.URL))
	assert.NotContains(t, timeline.text(), "This branch holds")
	assert.Regexp(t, "Requester Ivy slack:UIVY ivy-dev on GitHub.*Steered by Raj slack:URAJ "+
		"Class untrusted.*1 accepted 1 recorded 1 refused"+
		".*Run created.*Steer accepted.*patch differs "+carried[:12]+" keeps the author and message of "+original[:12]+
		`.*author Raj <raj@example.com> ivy-dev <4242\+ivy-dev@users.noreply.github.com> `+foreign[:12]+
		".*main is the default branch.*rewritten "+move+".*Pull request opened", timeline.text())
	for _, id := range []string{foreign, pull.Rewrite.Tip.String()[:7]} {
		assert.Contains(t, get("/audit?commit="+url.QueryEscape(id)).text(), move)
	}

	for key, want := range map[string]int{
		"": http.StatusUnauthorized, s.Token: http.StatusUnauthorized, w.BotKey: http.StatusForbidden,
	} {
		status, _ := w.HTTP(http.MethodGet, w.AdminURL+"/audit/runs/"+string(s.ID), key, nil)
		assert.Equal(t, want, status)
	}
}
