package sandboxclient_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func rewrite(w *doortest.World, s *doortest.Sandbox) {
	w.T.Helper()
	result, err := w.Bot.Rewrite(w.T.Context(), s.ID, api.RewriteRequest{})
	require.NoError(w.T, err)
	require.NotEmpty(w.T, result.Rewritten)
}

// second returns another checkout of the run's branch.
func second(w *doortest.World, s *doortest.Sandbox, flags ...string) *doortest.Sandbox {
	other := *s
	other.Checkout = w.NewCheckout(s.Env)
	other.Git(append([]string{"clone", "-q", "--branch", string(s.Branch), s.RemoteURL, "."}, flags...)...)
	return &other
}

func TestSyncKeepsUnpushedWork(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.Commit("Foreign\n\n"+vendorLine, doortest.AsRaj)
	s.Commit("Pushed")
	s.Push()
	assert.Contains(t, do(s, "sync"), "nothing to sync")
	shallow, partial := second(w, s, "--depth=1"), second(w, s, "--filter=blob:none")
	s.Shell("git checkout -q -b side HEAD~ && echo s >s && git add s && git commit -qm Side && git checkout -q w" +
		" && git merge -q --no-commit side && echo by hand >s && git commit -qam Merge")
	const shape = "git log --graph --format='%T %ad %s'"
	before, old, unchanged := s.Shell(shape), s.Head(), uncommitted(s)
	rewrite(w, s)
	s.Git("fetch")
	assert.Contains(t, exits(1, s.Checkout, "check"), "first run `gitdoor-sandbox sync`")

	said := do(s, "sync")
	assert.Contains(t, said, "keeping 2 commits")
	assert.Equal(t, w.Tip("w")+"\n"+old, s.Git("rev-parse", "HEAD^", "w@{1}"))
	assert.Equal(t, before, s.Shell(shape))
	unchanged()
	assert.Contains(t, do(s, "sync"), "nothing to sync")
	for _, other := range []*doortest.Sandbox{shallow, partial} {
		other.Commit("Unpushed")
		do(other, "sync")
		assert.Equal(t, w.Tip("w"), other.Git("rev-parse", "HEAD^"))
	}
	pushAsTold(s, said)
	assert.Equal(t, policy.Accepted, w.Last(api.KindPush).Verdict)

	s.Shell("git stash -qu && git checkout -q main")
	assert.Contains(t, do(s, "sync"), "nothing to sync")
	assert.Equal(t, w.Tip("main"), s.Head())
}

func TestSyncFromBehindTheOldTip(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	s.Commit("Clean")
	s.Push()
	early := second(w, s)
	s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	behind, busy, clashing := second(w, s), second(w, s), second(w, s)
	s.Commit("Later")
	s.Push()
	rewrite(w, s)

	for _, other := range []*doortest.Sandbox{early, behind} {
		unchanged := uncommitted(other)
		do(other, "sync")
		assert.Equal(t, w.Tip("w"), other.Head())
		unchanged()
	}
	clashing.CommitFile("Later.txt", "mine\n", "Clash")
	assert.Contains(t, exits(2, clashing.Checkout, "sync"), "`git merge "+w.Tip("w")[:12])
	assert.Equal(t, "mine\n", clashing.Shell("git status --porcelain; cat Later.txt"))
	assert.Equal(t, w.Upstream("rev-parse", "w^"), clashing.Git("rev-parse", "HEAD^"))

	// A commit that was replaced on purpose is not merged back.
	s.Git("commit", "--amend", "-m", "Reworded")
	assert.Contains(t, do(s, "sync"), "--force-with-lease")
	assert.Equal(t, "Reworded\nForeign\nClean", s.Git("log", "--format=%s", "main.."))

	busy.Commit("Unpushed")
	pushAsTold(busy, do(busy, "sync"))
	assert.Equal(t, "Clean.txt\nForeign.txt\nLater.txt\nREADME.md\nUnpushed.txt", w.Upstream("ls-tree", "--name-only", "w"))
}

func TestSyncAfterSeveralRewrites(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record, outside_commits: rewrite}")
	s := w.Sandbox("w")
	s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	rewrite(w, s)
	w.Maya.Shell("git fetch -q && git checkout -q w && echo r >r.txt && git add . && git commit -q -m Review && git push -q origin w")
	rewrite(w, s)
	do(s, "sync")
	assert.Equal(t, w.Tip("w"), s.Head())
}

// Whatever the history, sync changes only ids, and leaves a branch that pushes without force.
func TestSyncKeepsTheShapeOfAnyHistory(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := w.Sandbox(policy.Branch(fmt.Sprint("w", seed)))
		ids := []string{s.Commit(fmt.Sprint("Foreign", seed), doortest.AsRaj)}
		for i := range 12 {
			maker, args := s.With("GIT_AUTHOR_DATE=1700000000 +0100"), []string{"commit-tree", "-m", "Same", "HEAD^{tree}", "-p", ids[i]}
			if other := random.IntN(2*i + 1); other < i {
				args = append(args, "-p", ids[other])
			}
			if i < 6 && random.IntN(2) == 0 {
				maker = maker.With("GIT_AUTHOR_NAME=Raj")
			}
			ids = append(ids, maker.Git(args...))
		}
		s.Push("origin", ids[6]+":refs/heads/"+string(s.Branch))
		s.Git("reset", "-q", ids[12])
		const shape = "git log --graph --format='%T %ad %s'"
		before := s.Shell(shape)
		rewrite(w, s)
		do(s, "sync")
		assert.Equal(t, before, s.Shell(shape))
		assert.Equal(t, w.Tip(s.Branch), s.Git("rev-parse", "HEAD~6"))
		s.Push()
	}
}
