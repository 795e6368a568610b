package push

import (
	"context"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// branchesTTL is how long the tips that upstream listed are taken to be current.
const branchesTTL = 5 * time.Second

// Advertise calls list with each ref that git is shown before it pushes. It asks
// upstream's upload-pack, since receive-pack would not name the default branch,
// and would offer refs whose objects the mirror cannot get.
func (pipeline *Pipeline) Advertise(ctx context.Context, scope repos.Scope, list func(oid.ID, policy.Ref)) error {
	defer pipeline.Metrics.Time(metrics.Advertise)()
	visit := func(listed gitwire.Listed) { list(listed.ID, listed.Ref) }
	if !scope.MayWrite() {
		// git shows a refusal well only in answer to the push itself, and with
		// the refs listed it will not pack the whole history for that.
		return pipeline.Upstream.List(ctx, scope.Target, upstream.BranchesAndTags, visit)
	}
	var names []policy.Branch
	for _, run := range scope.Writers {
		names = append(names, run.Branch, run.Base)
	}
	branches, err := pipeline.Upstream.Survey(ctx, scope.Run.Repository(), upstream.BranchesAndTags, names, visit)
	if err != nil {
		return err
	}
	for _, run := range scope.Writers {
		baseTip := branches.Tips[run.Base]
		if branches.Tips[run.Branch].IsZero() && !baseTip.IsZero() {
			for _, id := range pipeline.earlierBaseTips(ctx, run, baseTip) {
				list(id, ".have")
			}
		}
		pipeline.advertised.Add(run.ID, branches)
	}
	return nil
}

// earlierBaseTips returns the tips that the sandbox was shown, and that the base
// has since moved on from. git cannot tell that upstream holds them, and would
// send their whole history again. This only saves time, so it gives up early.
func (pipeline *Pipeline) earlierBaseTips(ctx context.Context, run *store.Run, baseTip oid.ID) (earlier []oid.ID) {
	const timeout = 5 * time.Second
	shown, _ := pipeline.Store.Tips(ctx, run.ID, store.BaseTip)
	shown = slices.DeleteFunc(shown, func(id oid.ID) bool { return id == baseTip })
	if len(shown) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = pipeline.Mirrors.With(ctx, run.Repository(), func(m *mirror.Mirror) error {
		if err := m.Ensure(ctx, baseTip); err != nil { // the verdict will need it anyway
			return err
		}
		shown = slices.DeleteFunc(shown, func(id oid.ID) bool { return !m.Has(id) })
		dropped, err := m.Graph.Difference(ctx, shown, baseTip)
		if err != nil {
			return err
		}
		slices.SortFunc(dropped, oid.Compare)
		earlier = slices.DeleteFunc(shown, func(id oid.ID) bool {
			_, isDropped := slices.BinarySearchFunc(dropped, id, oid.Compare)
			return isDropped
		})
		return nil
	})
	return earlier
}

// useAdvertisedBranches takes the tips that upstream listed for this push's
// advertisement. They are cached for one push; without them it asks upstream.
func (b *batch) useAdvertisedBranches(ctx context.Context) error {
	taken := map[api.RunID]bool{}
	for _, p := range b.pushes {
		if taken[p.Run.ID] {
			continue
		}
		taken[p.Run.ID] = true
		branches, cached := b.pipeline.advertised.Peek(p.Run.ID)
		isFresh := cached && b.pipeline.advertised.Remove(p.Run.ID) && time.Since(branches.At) < branchesTTL
		// One list must speak for all the branches.
		isSameList := len(taken) == 1 || branches.At.Equal(b.branches.At)
		if !isFresh || !isSameList {
			return b.askUpstream(ctx)
		}
		b.branches = branches
	}
	return nil
}
