package push

import (
	"context"
	"io"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// batch is what the branches of one push share. Its methods are the steps that come before the judgement.
type batch struct {
	pipeline   *Pipeline
	run        *store.Run   // the token's
	siblings   []*store.Run // see [Request]
	pushes     []*Push
	limits     config.Limits
	branches   upstream.Branches // each case has a copy of its own
	mirror     *mirror.Mirror
	quarantine *mirror.Quarantine // nil without a pack

	refsRefused bool                           // the push stopped at its refs
	refusals    map[policy.Ref]*policy.Refusal // of the refs that are at fault
	outcomes    map[policy.Ref]upstream.Result

	cleanups []func()
}

// newBatch returns a batch with no branch yet. The caller must close it.
func (pipeline *Pipeline) newBatch(ctx context.Context, run *store.Run, siblings []*store.Run) *batch {
	return &batch{pipeline: pipeline, run: run, siblings: siblings, limits: pipeline.Config.For(ctx).Limits}
}

func (b *batch) add(target Target, update policy.Update, span Span) *Push {
	p := &Push{Run: new(*target.Run), Update: update, batch: b, target: target, span: span}
	b.pushes = append(b.pushes, p)
	return p
}

// close releases what the batch holds. The error that stopped it may show that the mirror is damaged.
func (b *batch) close(err error) {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	if b.mirror != nil {
		b.mirror.Release(err)
	}
}

func (b *batch) repo() policy.Repo { return b.run.Repository() }

// newTips returns the tips that the push brings.
func (b *batch) newTips() []oid.ID {
	var tips []oid.ID
	for _, p := range b.pushes {
		if !p.Update.New.IsZero() {
			tips = append(tips, p.Update.New)
		}
	}
	return tips
}

// askUpstream reads the tips of the branches and their bases, in one round trip.
func (b *batch) askUpstream(ctx context.Context) (err error) {
	var names []policy.Branch
	for _, p := range b.pushes {
		names = append(names, p.Run.Branch, p.Run.Base)
	}
	slices.Sort(names)
	b.branches, err = b.pipeline.Upstream.Branches(ctx, b.repo(), slices.Compact(names)...)
	return err
}

func (b *batch) openMirror(ctx context.Context) (err error) {
	b.mirror, err = b.pipeline.Mirrors.Acquire(ctx, b.repo())
	return err
}

// receivePack spools the pack into a quarantine, and resolves its deltas against the mirror.
func (b *batch) receivePack(ctx context.Context, pack io.Reader) (err error) {
	b.quarantine, err = b.mirror.Receive(ctx, pack)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, b.quarantine.Close)
	return nil
}

// checkConnectivity requires that all that the new tips reach is in the pack or
// the mirror, and that the pack holds nothing else that is new.
func (b *batch) checkConnectivity(ctx context.Context) error {
	if b.quarantine == nil {
		return nil
	}
	return b.quarantine.CheckConnectivity(ctx, b.newTips(), judge.HistoryLimits(b.limits))
}

// prepare takes the steps before the judgement in one go, for a use that has nothing to do between them.
// The pack is nil if upstream holds the new tip already.
func (b *batch) prepare(ctx context.Context, pack io.Reader) error {
	if err := b.checkRefs(ctx); err != nil {
		return err
	}
	if err := b.openMirror(ctx); err != nil {
		return err
	}
	if pack == nil {
		return nil
	}
	if err := b.receivePack(ctx, pack); err != nil {
		return err
	}
	return b.checkConnectivity(ctx)
}
