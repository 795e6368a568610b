package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// withPrefix returns a sandbox on main, whose run may name branches beneath agent/ivy/.
func withPrefix(w *doortest.World) *doortest.Sandbox {
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/ivy/", Requester: stage.Ivy})
	s.Git("clone", "-q", s.RemoteURL, ".")
	return s
}

func children(w *doortest.World, parent api.RunID) map[policy.Branch]api.Run {
	page, err := w.Bot.Runs(w.T.Context(), api.RunFilter{Parent: parent})
	require.NoError(w.T, err)
	byBranch := map[policy.Branch]api.Run{}
	for _, run := range page.Runs {
		byBranch[run.Branch] = run
	}
	return byBranch
}

func refusedPush(s *doortest.Sandbox, code policy.Code, args ...string) string {
	s.T.Helper()
	out, err := s.Try(append([]string{"push"}, args...)...)
	require.Error(s.T, err, out)
	require.Contains(s.T, out, "remote: gitdoor: "+string(code)+": ")
	return out
}

func TestEachNewBranchBeneathThePrefixIsAChildRun(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "limits: {max_branches_per_run: 5}")
	s := withPrefix(w)
	for _, branch := range [][2]string{{"one", "main"}, {"two", "agent/ivy/one"}, {"three", "agent/ivy/one"}, {"four", "main"}} {
		s.Git("checkout", "-q", "-b", "agent/ivy/"+branch[0], branch[1])
		s.Commit(branch[0])
		s.Git("push", "-q", "-u", "origin", "HEAD")
		s.Commit(branch[0] + "-more")
		s.Git("push", "-q")
		assert.EqualValues(t, branch[1], children(w, s.ID)[policy.Branch("agent/ivy/"+branch[0])].Base)
	}
	w.BindRaj()
	_, err := w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: stage.Raj, Name: "Raj"})
	require.NoError(t, err)
	two := children(w, s.ID)["agent/ivy/two"]
	assert.Len(t, w.Records(api.AuditFilter{Run: two.ID, Kind: api.KindPush}), 2)
	pull, err := w.Bot.PullRequest(t.Context(), two.ID, api.PullRequestRequest{Title: "Two"})
	require.NoError(t, err)
	assert.Equal(t, 2, pull.Rewrite.Commits)
	assert.Equal(t, "Requested by @ivy-dev in Slack; steered by Raj", firstLine(w))
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "All"})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, api.BranchAbsent).Message, "?parent=")

	s.Commit("Forged", doortest.AsRaj)
	refusedPush(s, policy.ForeignAuthor)
	s.Git("reset", "-q", "--hard", "HEAD^")
	refusedPush(s, policy.DefaultBranch, "origin", "HEAD:main")
	refusedPush(s, policy.LimitExceeded, "origin", "HEAD:agent/ivy/a", "HEAD:agent/ivy/b")
	refusedPush(s, policy.RefNotAllowed, "origin", "HEAD:agent/ivy/one/within")
	assert.Contains(t, refusedPush(s, policy.RefNotAllowed, "origin", "HEAD:feature/five"), "agent/ivy/five")

	// A branch that exists already is not the run's, even beneath its prefix.
	w.Maya.Git("push", "-q", "origin", "main:refs/heads/agent/ivy/hers")
	s.Git("checkout", "-q", "-b", "agent/ivy/hers")
	out := refusedPush(s, policy.RefNotAllowed, "origin", "HEAD")
	refusedPush(s, policy.RefNotAllowed, "origin", ":agent/ivy/hers")
	s.Follow(out, "push this work")
	assert.Equal(t, w.Tip("main"), w.Tip("agent/ivy/hers"))
	refusedPush(s, policy.LimitExceeded, "origin", "HEAD:agent/ivy/six")

	s.Git("push", "-q", "origin", ":agent/ivy/four")
	s.End()
	for _, child := range children(w, s.ID) {
		assert.Equal(t, api.Ended, child.State)
	}
	assert.Len(t, children(w, s.ID), 5)
}

func TestMoreBranchesGiveASandboxNoMoreOfTheLog(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	const branches = 3
	for i := range branches {
		s.Git("checkout", "-q", "-b", fmt.Sprint("agent/ivy/", i), "main")
		s.Commit(fmt.Sprint("Work", i))
		s.Git("push", "-q", "origin", "HEAD")
	}

	// Each of these pushes makes a record of 30 kB.
	trailers := ""
	for i := range 100 {
		trailers += fmt.Sprintf("\nCo-authored-by: %0200d <%[1]d@example.com>", i)
	}
	for i := range branches {
		s.Git("checkout", "-q", fmt.Sprint("agent/ivy/", i))
		s.Git("commit", "-q", "--allow-empty", "-m", "Foreign\n"+trailers)
		for range 5 {
			refusedPush(s, policy.ForeignTrailer, "origin", "HEAD")
		}
	}
	stored, err := json.Marshal(w.Records(api.AuditFilter{Kind: api.KindPush, Verdict: policy.Refused}))
	require.NoError(t, err)
	assert.Less(t, len(stored), 320<<10, "one share of 256 KiB, and the record that may be owed")
}

func TestChildWithASharedTokenWorksFromItsParentsEnv(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	web, _ := w.AddRepo("acme/web")
	s := w.Sandbox("w")
	_, err := s.Try("clone", "-q", "https://github.com/acme/web", "web")
	require.Error(t, err)

	child, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/web", Branch: "ui", Parent: s.ID, ShareToken: true})
	require.NoError(t, err)
	assert.Empty(t, child.Token)
	s.Shell("git clone -q https://github.com/acme/web web && cd web && git commit -q --allow-empty -m UI && git push -q origin HEAD:ui")
	assert.Equal(t, "ivy-dev", (&doortest.Checkout{T: t, Dir: web.Dir}).Git("log", "-1", "--format=%an", "ui"))
	assert.Equal(t, child.ID, w.Last(api.KindPush).Run)
	out, err := s.Try("-C", "web", "push", "origin", "HEAD:w")
	require.Error(t, err)
	assert.Contains(t, out, "may push only refs/heads/ui")

	renewed, err := w.Bot.RenewRun(t.Context(), s.ID, api.Renew{TTLSeconds: 100000})
	require.NoError(t, err)
	assert.Equal(t, renewed.ExpiresAt, children(w, s.ID)["ui"].ExpiresAt)
	_, err = w.Bot.RenewRun(t.Context(), child.ID, api.Renew{RotateToken: true})
	doortest.RequireCode(t, err, http.StatusUnprocessableEntity, api.Invalid)

	require.NoError(t, w.Bot.EndRun(t.Context(), child.ID))
	_, err = s.Try("-C", "web", "fetch")
	require.Error(t, err)
	s.Push()
	s.End()
	_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/web", Branch: "late", Parent: s.ID, ShareToken: true})
	doortest.RequireCode(t, err, http.StatusConflict, policy.RunEnded)
}

func TestRunIsRefusedOnABranchThatCouldNeverBePushed(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {branches: ["agent*", "topic*"]}`)
	w.Maya.Git("push", "-q", "origin", "main:agent", "main:topic/one")
	for want, request := range map[string]api.CreateRun{
		"agent/fix beside the branch agent":  {Branch: "agent/fix"},
		"agent/ivy/ beside the branch agent": {BranchPrefix: "agent/ivy/"},
		"topic beside the branch topic/one":  {Branch: "topic"},
		"policy.branches":                    {Branch: "other"},
		"agent*, topic*":                     {BranchPrefix: "bot/"},
	} {
		request.Repo, request.Requester = "acme/api", stage.Ivy
		_, err := w.Bot.CreateRun(t.Context(), request)
		assert.Contains(t, doortest.RequireCode(t, err, http.StatusUnprocessableEntity, policy.RefNotAllowed).Message, want)
	}
	w.Sandbox("agents")
	w.Sandbox("topic/two")
}

func TestRefusalOfANewBranchNamesAWayOutThatWorks(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {branches: ["agent/ivy/fix*"]}`)
	s := withPrefix(w)
	s.Commit("Work")
	w.Maya.Git("push", "-q", "origin", "main:refs/heads/agent/ivy/fix", "main:refs/heads/agent/ivy/fix-2")
	for _, taken := range []string{"agent/ivy/fix", "agent/ivy/fix/within"} {
		tip := s.Commit(path.Base(taken))
		followElsewhere(s, refusedPush(s, policy.RefNotAllowed, "origin", "HEAD:"+taken))
		assert.Contains(t, w.Upstream("for-each-ref", "--points-at", tip), "refs/heads/agent/ivy/fix-")
	}

	out := refusedPush(s, policy.RefNotAllowed, "origin", "HEAD:agent/ivy/feature")
	assert.Contains(t, out, "(policy.branches): agent/ivy/fix*")
	assert.NotContains(t, out, "`")

	w.Maya.Git("push", "-q", "origin", "main:release")
	onRelease := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/ivy/", Base: "release", Requester: stage.Ivy})
	onRelease.Git("clone", "-q", onRelease.RemoteURL, ".")
	w.Maya.Git("push", "-q", "origin", ":release")
	assert.Contains(t, refusedPush(onRelease, policy.BaseGone, "origin", "HEAD:agent/ivy/fix-late"), "hint: ask the bot for a new run")
}
