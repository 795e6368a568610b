package judge_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// newJudge returns a judge beside the world's door, on its store and with mirrors of its own.
func newJudge(t *testing.T, w *doortest.World) (*judge.Judge, *mirror.Set) {
	cfg, err := config.Load(w.Config)
	require.NoError(t, err)
	app, err := door.NewApp(cfg.GitHub)
	require.NoError(t, err)
	t.Cleanup(app.Close)
	client := upstream.New(app, cfg.GitHub.GitURL, cfg.Limits.StallTimeout)
	t.Cleanup(client.Close)
	mirrors, err := mirror.Open(mirror.Options{
		Dir: t.TempDir(), Config: config.NewSource(cfg), Upstream: client, Metrics: metrics.New(),
		Log: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(mirrors.Close)
	source := config.NewSource(cfg)
	j := &judge.Judge{Config: source, Store: w.Store(), App: app, Upstream: client, Repos: repos.New(source, app)}
	return j, mirrors
}

// randomPush returns the tip and the pack of a few commits, most of them clean and on top of the usual parent.
func randomPush(
	t *testing.T, random *rand.Rand, run *store.Run, tree string, usual oid.ID, others []oid.ID,
) (oid.ID, []byte) {
	rarely := func() bool { return random.IntN(8) == 0 }
	raj := policy.Pair{Name: "Raj", Email: "raj@example.com"}
	tip := usual
	var entries []packfile.Entry
	for range 1 + random.IntN(3) {
		parents := []oid.ID{tip}
		if random.IntN(4) == 0 {
			parents = append(parents[:random.IntN(2)], others[random.IntN(len(others))])
		}
		raw := "tree " + tree + "\n"
		for _, parent := range slices.Compact(parents) {
			raw += "parent " + parent.String() + "\n"
		}
		author := run.Author
		if rarely() {
			author = raj
		}
		raw += fmt.Sprintf("author %s 1 +0000\ncommitter %s 1 +0000\n\n%d\n", author, run.Committer, random.Int())
		if rarely() {
			raw += "\nAcked-by: " + raj.String() + "\n"
		}
		entries = append(entries, packfile.Entry{Type: plumbing.CommitObject, Content: []byte(raw)})
		tip = oid.Sum(plumbing.CommitObject, []byte(raw))
	}
	var pack bytes.Buffer
	require.NoError(t, packfile.Write(&pack, entries))
	return tip, pack.Bytes()
}

func TestFastPathAgreesWithTheGeneralRule(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	w.Maya.Shell("for b in started release; do git checkout -q -b $b main && git commit -q --allow-empty -m $b; done && " +
		"git checkout -q main && git commit -q --allow-empty -m Later && git push -q --all origin")
	runs := []api.RunID{
		w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "new", Requester: stage.Ivy}).ID,
		w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "backport", Base: "release", Requester: stage.Ivy}).ID,
	}
	for _, branch := range []policy.Branch{"started", "recorded", "reviewed"} {
		s := w.Sandbox(branch)
		s.Commit("Work")
		if branch == "recorded" {
			s.Commit("Forged", doortest.AsRaj)
		}
		s.Push()
		runs = append(runs, s.ID)
	}
	w.Maya.Shell("git fetch -q && git checkout -q reviewed && git commit -q --allow-empty -m Review && git push -q")
	var published []oid.ID
	for _, text := range strings.Fields(w.Upstream("rev-list", "--all", "--topo-order")) {
		id, err := oid.Parse(text)
		require.NoError(t, err)
		published = append(published, id)
	}
	tree := w.Upstream("rev-parse", "main^{tree}")
	j, mirrors := newJudge(t, w)
	random := rand.New(rand.NewPCG(11, 1))
	fast, left := 0, 0
	for _, id := range runs {
		run, err := j.Store.Run(t.Context(), id)
		require.NoError(t, err)
		branches, err := j.Upstream.Branches(t.Context(), run.Repository(), run.Branch, run.Base)
		require.NoError(t, err)
		m, err := mirrors.Acquire(t.Context(), run.Repository())
		require.NoError(t, err)
		require.NoError(t, m.Ensure(t.Context(), published...))
		old := branches.Tips[run.Branch]
		usual := old
		if old.IsZero() {
			usual = branches.Tips[run.Base]
		}
		for range 60 {
			tip, pack := randomPush(t, random, run, tree, usual, published)
			quarantine, err := m.Receive(t.Context(), bytes.NewReader(pack))
			require.NoError(t, err)
			open := func() *judge.Case {
				c, err := j.Open(t.Context(), run, m, branches)
				require.NoError(t, err)
				c.Graph = quarantine.Graph
				return c
			}
			update := policy.Update{Ref: run.Branch.Ref(), Old: old, New: tip}
			quick, err := open().FastPath(t.Context(), update)
			require.NoError(t, err)
			if quick == nil {
				left++
			} else {
				fast++
				full, err := open().GeneralRule(t.Context(), update)
				require.NoError(t, err)
				assert.False(t, quick.AtFault() || full.AtFault(), run.Branch)
				assert.Empty(t, slices.Concat(full.Observed, quick.Observed))
				assert.Equal(t, full.Carried, quick.Carried)
				assert.Equal(t, full.Judged, quick.Judged, run.Branch)
			}
			quarantine.Close()
		}
		m.Release(nil)
	}
	assert.Greater(t, min(fast, left), 60, "the pushes should be of both kinds")
}
