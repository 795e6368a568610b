package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// review has Maya push a commit on top of w, past the door.
func review(w *doortest.World) string {
	w.Maya.Git("fetch", "-q")
	w.Maya.Git("checkout", "-q", "-B", "w", "origin/w")
	id := w.Maya.Commit("Review" + w.Maya.Head()[:8])
	w.Maya.Git("push", "-q", "origin", "w")
	return id
}

func inBothModes(t *testing.T, test func(*testing.T, *doortest.World)) {
	t.Parallel()
	for mode, config := range map[string]string{"reject": "", "record": doortest.RecordAll} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, doortest.New(t, config))
		})
	}
}

// refusingOutside is inBothModes under outside_commits: refuse.
func refusingOutside(t *testing.T, test func(*testing.T, *doortest.World)) {
	t.Parallel()
	for _, mode := range []string{"reject", "record"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, doortest.New(t, "policy: {outside_commits: refuse, author: "+mode+", committer: "+mode+"}"))
		})
	}
}

func TestReviewersCommitIsNeitherLostNorReauthored(t *testing.T) {
	refusingOutside(t, func(t *testing.T, w *doortest.World) {
		s := w.Sandbox("w")
		s.Commit("Work")
		s.Push()
		hers := review(w)

		s.Commit("Unaware")
		out := s.Refused(policy.OthersCommit, "--force")
		assert.Contains(t, out, hers[:12]+` by "Maya <maya@example.com>" was pushed to the branch by a person, and this push would drop it`)
		s.Refused(policy.OthersCommit, "origin", ":w")
		s.Fix(out)
		s.Push()

		s.Commit("Later")
		advanceMain(w, s)
		s.Git("rebase", "-q", "origin/main")
		out = s.Refused(policy.OthersCommit, "--force")
		assert.Contains(t, out, "copies "+hers[:12])
		s.Fix(out)
		s.Push()
		assert.Equal(t, "Later", w.Upstream("log", "-1", "--format=%s", "w"))

		tip := w.Tip("w")
		_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
		problem := doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit)
		assert.Contains(t, problem.Message, hers[:12])
		assert.Contains(t, problem.Message, "start a new run")
		assert.Equal(t, tip, w.Tip("w"))
		assert.Empty(t, w.Repo.Pulls())

		s.End()
		next := w.Sandbox("w")
		pull, err := w.Bot.PullRequest(t.Context(), next.ID, api.PullRequestRequest{Title: "Work"})
		require.NoError(t, err)
		assert.Equal(t, tip, pull.Rewrite.Tip.String())
		w.Upstream("merge-base", "--is-ancestor", hers, "w")
	})
}

func TestCommitThatItsOwnerTookBackIsStillHers(t *testing.T) {
	refusingOutside(t, func(t *testing.T, w *doortest.World) {
		s := w.Sandbox("w")
		s.Commit("Work")
		s.Push()
		hers := review(w)
		s.Git("pull", "-q", "origin", "w")
		w.Maya.Git("push", "-q", "--force", "origin", "w^:w")
		s.Commit("Later")
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, hers[:12])
		s.Fix(out)
		s.Push()
	})
}

func TestOutsideCommitsAreRewrittenWhereThePolicySays(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {outside_commits: rewrite}")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	review(w)
	s.Commit("Unaware")
	s.Refused(policy.OthersCommit, "--force")
	result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Contains(t, result.Summary, "1 of 2 commits re-authored from Maya maya@example.com")
	assert.Equal(t, "ivy-dev\nivy-dev", w.Upstream("log", "--format=%an", "main..w"))
}

// stacked returns a run on w whose base is Maya's branch.
func stacked(w *doortest.World) *doortest.Sandbox {
	w.Maya.Git("checkout", "-q", "-b", "mayas")
	w.Maya.Commit("Hers")
	w.Maya.Git("push", "-q", "origin", "mayas")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "mayas", Requester: stage.Ivy})
	s.Commit("Work")
	s.Push()
	return s
}

// advance has Maya push a commit to a branch that starts at main, and the sandbox fetch it.
func advance(w *doortest.World, s *doortest.Sandbox, branch string) {
	w.Maya.Shell("git checkout -q " + branch + " 2>/dev/null || git checkout -q -b " + branch + " main")
	w.Maya.Commit("After" + w.Maya.Head()[:8])
	w.Maya.Git("push", "-q", "origin", branch)
	s.Git("fetch", "-q")
}

func TestBaseIsForcePushedUnderTheRun(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := stacked(w)
		w.Maya.Git("commit", "-q", "--amend", "-m", "Hers, reworded")
		w.Maya.Git("push", "-q", "--force", "origin", "mayas")
		_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		problem := doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit)
		s.Fix(problem.Message)
		s.Push("--force-with-lease")
		result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
		require.NoError(t, err)
		assert.Equal(t, 1, result.Commits)
	})
}

func TestStartCommitAppearsOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		start := startBranch(w, "Hers")
		s := w.Sandbox("w")
		advanceMain(w, s)
		s.Git("rebase", "-q", "origin/main")
		s.Git("pull", "-q", "--no-rebase", "--no-edit")
		out := s.Refused(policy.OthersCommit)
		assert.Contains(t, out, "is a second copy of "+start[:12])
		s.Fix(out)
		s.Push("--force-with-lease")

		assert.Equal(t, start, w.Upstream("log", "--author=Maya", "--format=%H", "main..w"))

		// The count covers what is upstream already, whichever of the two comes second.
		s.Git("rebase", "-q", "--force-rebase", "origin/main")
		s.Push("--force-with-lease")
		s.Git("merge", "-q", "--no-edit", start)
		s.Fix(s.Refused(policy.OthersCommit))
		s.Git("commit", "-q", "--allow-empty", "-C", start)
		s.Fix(s.Refused(policy.OthersCommit))
		assert.Equal(t, w.Tip("w"), s.Head())
	})
}

func TestBaseFollowsThePullRequest(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := stacked(w)
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(t, err)
	assert.Equal(t, policy.Branch("mayas"), w.Repo.Pulls()[0].Base)

	// Her branch is merged and deleted. Until GitHub retargets, the base is gone.
	w.Maya.Git("push", "-q", "origin", "mayas:main", ":mayas")
	w.Maya.Git("branch", "-f", "main", "mayas")
	s.Commit("Later")
	assert.Contains(t, s.Refused(policy.BaseGone), "this run's base, mayas, is gone")
	w.Repo.Retarget(pull.Number, "main")
	advanceMain(w, s)
	s.Git("merge", "-q", "--no-edit", "origin/main")
	s.Push()
	run, err := w.Bot.Run(t.Context(), s.ID)
	require.NoError(t, err)
	assert.Equal(t, policy.Branch("main"), run.Base)

	// Retargeted away from a branch, the run may no longer bring its commits.
	for _, base := range []policy.Branch{"develop", "release"} {
		w.Maya.Git("push", "-q", "origin", "main:"+string(base))
	}
	w.Repo.Retarget(pull.Number, "develop")
	requireNothingToRewrite(w, s)
	w.Repo.Retarget(pull.Number, "release")
	advance(w, s, "develop")
	s.Git("merge", "-q", "--no-edit", "origin/develop")
	s.Refused(policy.OthersCommit)
}

func TestRebaseDoesNotMakeAWithdrawnBaseTheRuns(t *testing.T) {
	inBothModes(t, func(t *testing.T, w *doortest.World) {
		s := stacked(w)
		w.Maya.Git("reset", "-q", "--hard", "HEAD^")
		w.Maya.Commit("Instead")
		w.Maya.Git("push", "-q", "--force", "origin", "mayas")
		s.Shell("git fetch -q && git rebase -q origin/mayas")
		out := s.Refused(policy.OthersCommit, "--force")
		assert.Contains(t, out, "which was on this run's base and no longer is")
		s.Fix(out)
		s.Push("--force-with-lease")
		assert.Equal(t, "Work", w.Upstream("log", "--format=%s", "mayas..w"))
	})
}

func TestUndoingOneMergeDoesNotFlattenTheNext(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := stacked(w)
	for _, name := range []string{"One", "Two"} {
		advance(w, s, "develop")
		s.Git("merge", "-q", "--no-edit", "origin/develop")
		s.Commit(name)
	}
	s.Fix(s.Refused(policy.OthersCommit))
	s.Push()
	assert.Equal(t, "Two\nOne\nWork", w.Upstream("log", "--format=%s", "mayas..w"))
}

func TestWayOutKeepsUnpushedWork(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {outside_commits: refuse}")
	startBranch(w, "Hers")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()

	// A plain pull would bring the rebased start commit a second time.
	s.Commit("Second")
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	review(w)
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()

	// This rebase leaves the run's commit beneath the reviewer's.
	review(w)
	s.Commit("Third")
	s.Git("pull", "-q", "--no-rebase", "--no-edit", "origin", "w")
	s.Git("rebase", "-q", "origin/main")
	s.Fix(s.Refused(policy.OthersCommit, "--force"))
	s.Push()
	assert.Regexp(t, `^ivy-dev Third\nMaya Review\w+\nivy-dev Second\nMaya Review\w+\nivy-dev Work\nMaya Hers$`, w.Upstream("log", "--no-merges", "--format=%an %s", "main..w"))
}

func TestRecordedCommitBeneathAReviewersHasAWayOut(t *testing.T) {
	w, s, ids := recorded(t)
	w.Start("policy: {outside_commits: refuse}")
	review(w)
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, policy.OthersCommit).Message, "have the person take their commit off the branch")
	w.Upstream("update-ref", "refs/heads/w", ids[2])
	_, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
}

func TestRecordedCommitDoesNotEnterThroughTheBase(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	lower := w.Sandbox("lower")
	lower.Commit("Lower")
	lower.Push()
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: "lower", Requester: stage.Ivy})
	lower.Commit("Foreign", doortest.AsRaj)
	lower.Push()
	s.Git("pull", "-q", "origin", "lower")
	s.Commit("Upper")
	out := s.Refused(policy.OthersCommit)
	assert.Contains(t, out, string(lower.ID))

	_, err := w.Bot.Rewrite(t.Context(), lower.ID, api.RewriteRequest{})
	require.NoError(t, err)
	s.Fix(out)
	s.Push()
	assert.Equal(t, "ivy-dev Upper\nivy-dev Foreign\nivy-dev Lower", w.Upstream("log", "--format=%an %s", "main..w"))
}

func TestSandboxMayReauthorAnOutsideCommitWhereThePolicySays(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {outside_commits: rewrite}")
	s := w.Sandbox("w")
	s.Commit("Work")
	s.Push()
	review(w)
	s.Git("pull", "-q", "origin", "w")
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	s.Fix(s.Refused(policy.ForeignAuthor, "--force"))
	s.Push("--force")
	assert.Equal(t, "ivy-dev\nivy-dev", w.Upstream("log", "--format=%an", "main..w"))
}
