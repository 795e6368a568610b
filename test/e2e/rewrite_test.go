package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// recorded returns a run that has pushed a clean commit, one by Raj, and another clean one.
func recorded(t *testing.T) (w *doortest.World, s *doortest.Sandbox, ids [3]string) {
	t.Parallel()
	w = doortest.New(t, doortest.RecordAll)
	s = w.Sandbox("w")
	ids = [3]string{s.Commit("First"), s.Commit("Second", doortest.AsRaj), s.Commit("Third")}
	s.Push()
	w.GitHub.ResetRequests()
	return w, s, ids
}

func TestRewriteIsOneLeasedPush(t *testing.T) {
	w, s, ids := recorded(t)
	dry, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, ids[2], w.Tip("w"))
	run, err := w.Bot.Run(t.Context(), s.ID)
	require.NoError(t, err)
	assert.Equal(t, policy.RecordMode, run.Policy.Author)

	s.End() // as after a dead sandbox
	result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{ExpectedTip: dry.OldTip})
	require.NoError(t, err)
	assert.Equal(t, dry.Rewritten, result.Rewritten)
	assert.Equal(t, "1 of 3 commits re-authored from Raj raj@example.com", result.Summary)
	assert.Equal(t, result.Tip.String(), w.Tip("w"))
	assert.Equal(t, ids[0], w.Upstream("rev-parse", "w~2"))
	assert.Equal(t, []policy.Update{{Ref: "refs/heads/w", Old: result.OldTip, New: result.Tip}}, w.GitHub.LastPush().Updates)
	record := w.Last(api.KindRewrite)
	assert.Equal(t, api.Applied, record.Outcome)
	assert.Equal(t, ids[1], record.Rewritten[0].Old.String())

	again, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, api.Rewrite{OldTip: result.Tip, Tip: result.Tip, Commits: 3, Summary: "3 commits, nothing to rewrite", Rewritten: []api.Rewritten{}}, again)
	assert.Equal(t, 1, w.Count(fakegithub.Push))
	for _, result := range []string{"dry-run", "rewritten", "clean"} {
		assert.Equal(t, 1.0, w.Metric(`gitdoor_rewrites_total{result="`+result+`"}`))
	}

	next := w.EmptySandbox(ivys("w"))
	_, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	assert.Equal(t, next.ID, doortest.RequireCode(t, err, http.StatusConflict, api.Superseded).Run)
}

func TestRewriteTurnsTheRunToRejectEvenIfItFindsNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	doortest.RequireCode(t, err, http.StatusConflict, api.BranchAbsent)
	w.Start(doortest.RecordAll)
	s.Commit("Late", doortest.AsRaj)
	s.Refused(policy.ForeignAuthor)
}

func TestPushCannotSlipIntoAPullRequestCall(t *testing.T) {
	w, s, ids := recorded(t)
	late := s.Commit("Late", doortest.AsRaj)
	pack, answer := s.Pack(late, "^"+ids[2]), make(chan string, 1)
	before(w, fakegithub.Push, func() {
		go func() { answer <- s.RawPush(ids[2], late, pack) }()
		assert.Eventually(t, func() bool { return w.Metric(`gitdoor_push_stage_seconds_count{stage="resolve"}`) == 2 }, time.Minute, time.Millisecond)
	})
	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(t, err)
	assert.Contains(t, <-answer, "ng refs/heads/w foreign-author")
	assert.Equal(t, pull.Rewrite.Tip.String(), w.Tip("w"))
	assert.Greater(t, w.Last(api.KindPush).Seq, w.Last(api.KindPullRequest).Seq)
}

func TestCommitPushedBetweenTheReadAndTheWriteIsNotLost(t *testing.T) {
	w, s, _ := recorded(t)
	var hers string
	before(w, fakegithub.Push, func() { hers = review(w) })
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	const work = "--format=%an %s %T"
	assert.Equal(t, w.Upstream("log", "-1", work, hers), w.Upstream("log", "-1", work, "w"))
}

func TestRewriteStartsOverOnce(t *testing.T) {
	w, s, ids := recorded(t)
	var moves atomic.Int32
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.Push && moves.Add(-1) >= 0 {
			s.Commit(fmt.Sprint("Past", s.Head()[:8]))
			s.Git("push", "-q", w.Repo.Dir, "w")
		}
		next.ServeHTTP(rw, r)
	})
	rewrite := func(moving int32, expected string) (result api.Rewrite, pushes int, err error) {
		moves.Store(moving)
		w.GitHub.ResetRequests()
		tip, _ := oid.Parse(expected)
		result, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{ExpectedTip: tip})
		return result, w.Count(fakegithub.Push), err
	}
	for want, try := range []struct {
		moving   int32
		expected string
	}{{0, ids[0]}, {1, ids[2]}, {2, ""}} {
		_, pushes, err := rewrite(try.moving, try.expected)
		doortest.RequireCode(t, err, http.StatusConflict, api.BranchMoved)
		assert.Equal(t, want, pushes)
		assert.Equal(t, s.Head(), w.Tip("w"))
	}
	result, pushes, err := rewrite(1, "")
	require.NoError(t, err)
	assert.Equal(t, []int{2, 7}, []int{pushes, result.Commits})
}

func TestRulesetThatForbidsTheRewriteOpensNothing(t *testing.T) {
	w, s, ids := recorded(t)
	w.Repo.ForbidForcePush("w")
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	assert.Contains(t, doortest.RequireCode(t, err, http.StatusConflict, api.UpstreamRefusal).Message, "Cannot force-push to this branch")
	assert.Empty(t, w.Repo.Pulls())
	assert.Equal(t, ids[2], w.Tip("w"))
	assert.Equal(t, api.UpstreamRefused, w.Last(api.KindRewrite).Outcome)
}

func TestRewriteKeepsCommitsApartThatDifferOnlyInTheirAuthor(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	twin := func(author string) string {
		return forge(s, fmt.Sprintf("author %s %d +0000\ncommitter %s 1 +0000\n\nSame\n", author, s.CreatedAt.Unix(), s.Committer))
	}
	s.Git("update-ref", "HEAD", s.Git("commit-tree", "-p", twin("Raj <r@example.com>"), "-p", twin("Pat <p@example.com>"), "-p", twin(ivy), "-m", "Merge", "HEAD^{tree}"))
	s.Push()
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.NoError(t, err)
	assert.Equal(t, "4", w.Upstream("rev-list", "--count", "main..w"))
}
