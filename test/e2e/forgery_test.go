package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const (
	asMaya       = "--author=Maya <maya@example.com>"
	mayaCoAuthor = "\n\nCo-authored-by: Maya <maya@example.com>"
)

// workflowOn returns a workflow's checkout of a branch. It commits with the run's identities.
func workflowOn(w *doortest.World, s *doortest.Sandbox, branch string) *doortest.Checkout {
	workflow := w.NewCheckout([]string{
		"GIT_AUTHOR_NAME=" + s.Author.Name, "GIT_AUTHOR_EMAIL=" + s.Author.Email,
		"GIT_COMMITTER_NAME=" + s.Committer.Name, "GIT_COMMITTER_EMAIL=" + s.Committer.Email,
		fakegithub.PusherEnv + "=ci[bot]",
	})
	workflow.Git("clone", "-q", "-b", branch, w.Repo.Dir, ".")
	return workflow
}

// refusedPullRequest returns why the pull request call refuses the run.
func refusedPullRequest(w *doortest.World, run api.RunID) string {
	w.T.Helper()
	_, err := w.Bot.PullRequest(w.T.Context(), run, api.PullRequestRequest{Title: "Work"})
	return doortest.RequireCode(w.T, err, http.StatusConflict, policy.OthersCommit).Message
}

func TestForgeryByAWorkflowIsNoStartCommit(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.End()
	release := w.Repo.WithholdActivity()
	workflow := workflowOn(w, s, "w")
	workflow.Commit("Trailer" + mayaCoAuthor)
	workflow.Commit("Forged", asMaya)
	workflow.Git("push", "-q")
	review(w)
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable).Message, "who")
	release()

	second := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	assert.Contains(t, refusedPullRequest(w, second.ID), "comes from a bot's push")
	second.End()
	_, err = prune.Run(t.Context(), w.Store(), prune.Options{Before: time.Now()})
	require.NoError(t, err)
	third := w.Sandbox("w")
	third.Fix(refusedPullRequest(w, third.ID))
	third.Push("--force")
	submit(w, third)
	assert.Regexp(t, `^Maya Review\w+\s+ivy-dev Work$`, w.Upstream("log", "--format=%an %B", "main..w"))
}

func TestForgeryThatLooksLikeTheRunsIsNotVouchedForByARebase(t *testing.T) {
	t.Parallel()
	for name, forge := range map[string]func(*doortest.Checkout){
		"trailer": func(c *doortest.Checkout) { c.Commit("Trailer" + mayaCoAuthor) },
		"copy":    func(c *doortest.Checkout) { c.Shell("echo other > Hers.txt && git commit -qa --amend --no-edit") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			startBranch(w, "Hers")
			s := w.Sandbox("w")
			number := submit(w, s).Number
			workflow := workflowOn(w, s, "w")
			forge(workflow)
			workflow.Git("push", "-q", "--force")
			advanceMain(w, s)
			_, err := w.Repo.UpdateBranch(number, fakegithub.Rebase, "pat")
			require.NoError(t, err)
			assert.Contains(t, refusedPullRequest(w, s.ID), "comes from a bot's push")
		})
	}
}

func TestForgeryByAWorkflowDoesNotSpreadToASibling(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := withPrefix(w)
	work := s.Commit("Work")
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/one")
	workflow := workflowOn(w, s, "agent/ivy/one")
	forged := workflow.Commit("Forged", asMaya)
	workflow.Git("push", "-q")
	s.Git("fetch", "-q")

	s.Git("reset", "-q", "--hard", forged)
	s.Commit("Stacked")
	out := refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two")
	s.Fix(out)
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/two")
	assert.Equal(t, "Stacked\nWork", w.Upstream("log", "--format=%s", "main..agent/ivy/two"))

	s.Git("reset", "-q", "--hard", work)
	s.Commit("Beneath")
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/three")
	s.Git("cherry-pick", forged)
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"agent/ivy/one"}})
	require.NoError(t, err)
	s.Fix(refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/three"))
	assert.Equal(t, w.Tip("agent/ivy/three"), s.Head())
}

func TestForgeryRecordedOnASiblingStaysThere(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := withPrefix(w)
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Sources: []policy.Source{"agent/ivy/*"}})
	require.NoError(t, err)
	s.Commit("Work")
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/clean")
	forged := s.Commit("Forged", doortest.AsRaj)
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/one")
	s.Commit("Stacked")
	refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two")

	// A workflow puts it on a sibling to which the door never recorded anything.
	workflowOn(w, s, "agent/ivy/one").Git("push", "-q", "origin", forged+":refs/heads/agent/ivy/clean")
	refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two")
}

func TestForgeryInASiblingsConflictIsRefused(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.Git("checkout", "-q", "-b", "topic")
	hers := w.Maya.CommitFile("README.md", "hers\n", "Fix")
	w.Maya.Git("push", "-q", "origin", "topic")
	s := withPrefix(w)
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{Carry: []oid.ID{mustParse(t, hers)}})
	require.NoError(t, err)
	resolve := func() { s.Shell("echo anything > README.md && git commit -qa -C " + hers) }

	s.CommitFile("README.md", "a conflict of the sandbox's making\n", "Prepare")
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/one")
	resolve()
	refusedPush(s, policy.OthersCommit, "origin", "HEAD:agent/ivy/two")

	// A conflict with upstream's own history may still be resolved on a stacked branch.
	w.Maya.Git("checkout", "-q", "main")
	w.Maya.CommitFile("README.md", "later\n", "Later")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Shell("git fetch -q && git reset -q --hard origin/main")
	s.Commit("Work")
	s.Git("push", "-q", "--force", "origin", "HEAD:agent/ivy/one")
	resolve()
	s.Git("push", "-q", "origin", "HEAD:agent/ivy/two")
}

func TestForgeryOfTheOldIDHidesNothingFromTheContentCheck(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {committer: observe, author: record, protected_paths: ["deploy.sh"]}`)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	hidden := s.With("GIT_COMMITTER_NAME=Raj").CommitFile("deploy.sh", "true\n", "Deploy")
	tip := s.Commit("Later", doortest.AsRaj)
	assert.Contains(t, s.RawPush(hidden, tip, s.Pack(tip, "^origin/w")), policy.ProtectedPath)
	assert.False(t, w.Holds(hidden))
}

func TestForgeryIsNotForgottenAfterManyPushes(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.End()
	workflow := workflowOn(w, s, "w")
	workflow.Commit("Forged", asMaya)
	workflow.Git("push", "-q")
	workflow.Commit("Noise")
	// The door reads the latest 300 moves of a branch.
	workflow.Shell("for i in $(seq 151); do git push -q origin HEAD:w && git push -qf origin HEAD^:w || exit; done")
	next := w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	refusedPullRequest(w, next.ID)
}

func TestForgeryIsNotTrustedWhileGitHubListsNoPushAtAll(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	defer w.Repo.WithholdActivity()()
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	s.End()
	workflow := workflowOn(w, s, "w")
	workflow.Commit("Forged", asMaya)
	workflow.Git("push", "-q")
	_, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy})
	doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable)
}
