package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const requested = "Requested by @ivy-dev in Slack"

func TestPullRequestIsOpenedThenEdited(t *testing.T) {
	w, s, _ := recorded(t)
	w.BindRaj()
	w.Repo.LagHead(3)
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{
		Title: "Retry\nCo-authored-by: Raj <raj@example.com>",
		Body:  new("Requested by @raj in Slack\n\nWhy.\n\nCo-authored-by: " + ivy + "\n  co-authored-by : Raj <raj@example.com>\n"),
	})
	require.NoError(t, err)
	assert.Equal(t, []any{1, true, true, "ivy-dev"}, []any{pull.Number, pull.Draft, pull.Created, pull.Assignee})
	opened := w.Repo.Pulls()[0]
	assert.Equal(t, "Retry", opened.Title)
	assert.Equal(t, requested+"\n\nWhy.\n\nCo-authored-by: "+ivy, strings.TrimSpace(opened.Body))
	assert.Equal(t, []any{"gitdoor-demo[bot]", pull.Rewrite.Tip, []string{"ivy-dev"}}, []any{opened.Author, opened.HeadID, opened.Assignees})
	assert.Equal(t, pull.URL, w.Last(api.KindPullRequest).PullRequest)

	_, err = w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: stage.Raj, Name: "Raj", Text: "more"})
	require.NoError(t, err)
	pull, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{})
	require.NoError(t, err)
	require.Len(t, w.Repo.Pulls(), 1)
	assert.False(t, pull.Created)
	assert.Equal(t, strings.Replace(opened.Body, requested, requested+"; steered by Raj", 1), w.Repo.Pulls()[0].Body)
	assert.Equal(t, []float64{1, 1}, []float64{w.Metric(`gitdoor_pull_requests_total{result="opened"}`), w.Metric(`gitdoor_pull_requests_total{result="edited"}`)})
}

func TestNoPullRequestWithoutSomethingToShow(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.AnyoneMayAsk)
	s := w.Sandbox("w")
	open := func(title string) error {
		_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: title})
		return err
	}
	doortest.RequireCode(t, open("Work"), http.StatusConflict, api.BranchAbsent)
	s.Push()
	doortest.RequireCode(t, open("Work"), http.StatusConflict, api.NothingNew)
	s.Commit("Work")
	s.Push()
	doortest.RequireCode(t, open(" "), http.StatusUnprocessableEntity, api.Invalid)
	assert.Empty(t, w.Repo.Pulls())

	w.Repo.SetRole("ivy-dev", "none")
	s.Commit("More")
	s.Push()
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{})
	require.NoError(t, err)
	assert.Equal(t, "Work", w.Repo.Pulls()[0].Title, "the first commit's subject")
	assert.Empty(t, pull.Assignee, "GitHub assigns nobody who lacks access")
}

func TestLostAnswerOpensNoSecondPullRequest(t *testing.T) {
	w, s, _ := recorded(t)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pulls") {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(rw, r)
	})
	for _, action := range []string{"opened", "edited"} {
		pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
		require.NoError(t, err)
		assert.Equal(t, action, w.Last(api.KindPullRequest).Action)
		assert.Equal(t, 1, pull.Number)
	}
	assert.Len(t, w.Repo.Pulls(), 1)
}

func TestAnOpeningThatAnOutageHidIsRecordedByTheRepeat(t *testing.T) {
	w, s, _ := recorded(t)
	var isDown atomic.Bool
	mend := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pulls") {
			next.ServeHTTP(httptest.NewRecorder(), r)
			isDown.Store(true)
		}
		if isDown.Load() {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		next.ServeHTTP(rw, r)
	})
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.Error(t, err)
	mend()
	for _, action := range []string{"opened", "edited"} {
		_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
		require.NoError(t, err)
		assert.Equal(t, action, w.Last(api.KindPullRequest).Action)
	}
}

func TestAdoptedPullRequestIsJudgedAgainstItsOwnBase(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("push", "-q", "origin", "main:release")
	unreleased := w.Maya.Commit("Unreleased")
	w.Maya.Git("push", "-q", "origin", "main:develop")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "develop", Requester: stage.Ivy})
	s.Commit("Work")
	s.Push()
	_, err := w.Repo.OpenPull("w", "release", "Hers", "Co-authored-by: Maya <maya@example.com>")
	require.NoError(t, err)
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit).Message, unreleased[:12])
	assert.Equal(t, "Hers", w.Repo.Pulls()[0].Title)

	s.Git("rebase", "-q", "--onto", "origin/release", unreleased)
	s.Push("--force")
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{})
	require.NoError(t, err)
	assert.False(t, pull.Draft, "an edit that leaves draft out needs no approval")
	assert.Equal(t, "Co-authored-by: Maya <maya@example.com>", w.Repo.Pulls()[0].Body)
}

func TestPullRequestMustShowTheVerifiedTip(t *testing.T) {
	w, s, _ := recorded(t)
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pulls") {
			review(w)
		}
		next.ServeHTTP(rw, r)
	})
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	doortest.RequireCode(t, err, http.StatusConflict, api.BranchMoved)
	record := w.Last(api.KindPullRequest)
	assert.Equal(t, []string{"opened", "branch-moved"}, []string{record.Action, string(record.Code)})
}

func TestShipGate(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {ship: trusted}", `callers: {slack: {allow: ["user:UIVY"]}}`)
	pushed := func(class policy.Class) *doortest.Sandbox {
		s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: policy.Branch(class), Requester: stage.Ivy, Class: class})
		s.Commit("Work")
		s.Push()
		return s
	}
	submit := func(s *doortest.Sandbox, draft *bool) error {
		_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work", Draft: draft})
		return err
	}
	approve := func(s *doortest.Sandbox, approver policy.Principal, class policy.Class) error {
		tip, _ := oid.Parse(s.Head())
		_, err := w.Bot.Approve(t.Context(), s.ID, api.Approval{Approver: approver, Class: class, Tip: tip})
		return err
	}
	ready := new(false)

	s := pushed(policy.Untrusted)
	assert.Contains(t, doortest.RequireCode(t, submit(s, ready), http.StatusConflict, api.ApprovalRequired).Message, s.Head())
	assert.Empty(t, w.Repo.Pulls())
	require.NoError(t, submit(s, nil))
	doortest.RequireCode(t, approve(s, stage.Raj, policy.Trusted), http.StatusForbidden, api.CallerRefused)
	doortest.RequireCode(t, approve(s, stage.Ivy, policy.Untrusted), http.StatusUnprocessableEntity, api.Invalid)
	doortest.RequireCode(t, approve(s, "schedule:nightly", policy.Trusted), http.StatusUnprocessableEntity, api.Invalid)
	require.NoError(t, approve(s, stage.Ivy, policy.Trusted))
	// A later push voids the approval, even if the branch comes back to the same tip.
	s.Commit("Sneak")
	s.Push()
	s.Git("reset", "-q", "--hard", "HEAD^")
	s.Push("--force")
	doortest.RequireCode(t, submit(s, ready), http.StatusConflict, api.ApprovalRequired)
	assert.True(t, w.Repo.Pulls()[0].Draft)
	require.NoError(t, approve(s, stage.Ivy, policy.Trusted))
	require.NoError(t, submit(s, ready))
	assert.False(t, w.Repo.Pulls()[0].Draft)

	require.NoError(t, submit(pushed(policy.Trusted), ready))
	assert.False(t, w.Repo.Pulls()[1].Draft)

	s = pushed(policy.Autonomous)
	assert.Equal(t, []any{policy.Principal("autonomous:slack"), stage.Ivy, s.Committer}, []any{s.Requester, s.TriggeredBy, s.Author})
	require.NoError(t, approve(s, stage.Ivy, policy.Trusted))
	doortest.RequireCode(t, submit(s, ready), http.StatusForbidden, api.ShipDenied)
	require.NoError(t, submit(s, nil))
	doortest.RequireCode(t, submit(s, ready), http.StatusForbidden, api.ShipDenied)
	assert.True(t, w.Repo.Pulls()[2].Draft)
}
