package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// reachable is what git lists from tip, less all that it lists from the others.
// It never gives git a range, whose walk stops on dates.
func reachable(w *doortest.World, tip string, less ...string) []string {
	excluded := strings.Fields(w.Upstream(append([]string{"rev-list"}, less...)...))
	return slices.DeleteFunc(strings.Fields(w.Upstream("rev-list", tip)), func(id string) bool { return slices.Contains(excluded, id) })
}

func texts(ids []oid.ID) (all []string) {
	for _, id := range ids {
		all = append(all, id.String())
	}
	return all
}

func TestGeneratedHistoriesAreJudgedAndRewrittenExactly(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			// The generator gives every commit a tree of its own, a carried one too.
			w := doortest.New(t, "policy: {author: record, committer: record, trailer: record, carried: any-patch}", doortest.AnyoneMayAsk)
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), commits: map[string]*drafted{}}

			base := []string{g.byMaya(w.Tip("main"))}
			for range 8 {
				base = append(base, g.byMaya(g.some(base, 3)...))
			}
			main, start := g.byMaya(g.heads(base)...), []string{base[0]}
			for range g.IntN(4) {
				start = append(start, g.byMaya(start[len(start)-1]))
			}
			g.store(w.Maya)
			w.Maya.Git("push", "-q", "origin", main+":main", start[len(start)-1]+":refs/heads/w")
			s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: pick(g, stage.Ivy, stage.Raj)})

			// The run keeps the first start commits, and carries the rest.
			kept, own := 1+g.IntN(len(start)), []string{}
			last := start[kept-1]
			for _, id := range start[kept:] {
				last = g.byRun(s.Lease.Run, g.commits[id], last)
				own = append(own, last)
			}
			own = append(own, g.byRun(s.Lease.Run, nil, last))
			var pushed []policy.Finding
			for range 2 {
				for range 6 {
					own = append(own, g.byRun(s.Lease.Run, nil, g.some(slices.Concat(own, own, base), 5)...))
				}
				tip, old := g.byRun(s.Lease.Run, nil, g.heads(own)...), w.Tip("w")
				own = append(own, tip)
				g.store(s.Checkout)
				s.Push("--force", "origin", tip+":refs/heads/w")
				record := w.Last(api.KindPush)
				assert.ElementsMatch(t, reachable(w, tip, main, s.StartTip.String(), old), texts(record.Commits))
				pushed = append(pushed, record.Findings...)
			}

			dry, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
			require.NoError(t, err)
			result, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
			require.NoError(t, err)
			assert.Equal(t, dry.Rewritten, result.Rewritten)
			assert.Equal(t, len(own), result.Commits)
			moved := map[string]string{}
			var mended []policy.Finding
			for _, r := range result.Rewritten {
				moved[r.Old.String()], mended = r.New.String(), append(mended, r.Findings...)
			}
			assert.ElementsMatch(t, pushed, mended)
			checkRewritten(t, w, s.Lease.Run, g, own, moved, mended)
			assert.ElementsMatch(t, mapped(own, moved), reachable(w, "w", main, s.StartTip.String()))
			assert.Equal(t, main, w.Tip("main"))
			w.Upstream("merge-base", "--is-ancestor", start[kept-1], "w")
			w.Upstream("fsck", "--strict")

			w.GitHub.ResetRequests()
			again, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
			require.NoError(t, err)
			assert.Equal(t, result.Tip, again.Tip)
			assert.Zero(t, w.Count(fakegithub.Push))
		})
	}
}

func mapped(ids []string, moved map[string]string) (now []string) {
	for _, id := range ids {
		now = append(now, cmp.Or(moved[id], id))
	}
	return now
}

// checkRewritten reads each of the run's commits back with git.
func checkRewritten(t *testing.T, w *doortest.World, run api.Run, g *generator, own []string, moved map[string]string, findings []policy.Finding) {
	upstream := &doortest.Checkout{T: t, Dir: w.Repo.Dir}
	objects := string(upstream.Input(strings.Join(mapped(own, moved), "\n")+"\n").Bytes("cat-file", "--batch=%(objectsize)"))
	for _, id := range own {
		size, rest, _ := strings.Cut(objects, "\n")
		n, err := strconv.Atoi(size)
		require.NoError(t, err)
		headers, message, _ := strings.Cut(rest[:n], "\n\n")
		objects = rest[n+1:]

		d := g.commits[id]
		var fields []policy.Field
		for _, f := range findings {
			if f.Commit.String() == id {
				fields = append(fields, f.Field)
			}
		}
		assert.Equal(t, d.foreign, slices.Compact(fields), "%q", d.message)
		parents := mapped(d.parents, moved)
		mustMove := len(d.foreign) > 0 || !slices.Equal(parents, d.parents)
		assert.Equal(t, mustMove, moved[id] != "")

		want := "tree " + d.tree + "\n"
		for _, parent := range parents {
			want += "parent " + parent + "\n"
		}
		want += "author " + d.wantAuthor + "\ncommitter " + run.Committer.String() + " "
		assert.True(t, strings.HasPrefix(headers, want), "%q should start with %q", headers, want)
		assert.Equal(t, d.wantMessage, message)
		assert.False(t, mustMove && strings.Contains(headers, "gpgsig"), "a voided signature is left")
	}
	assert.NotRegexp(t, "(?i)raj|rene", w.Upstream("log", "--format=%an %ae %cn %ce %(trailers:key=Co-authored-by)", "w"))
}
