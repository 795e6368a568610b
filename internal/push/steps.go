package push

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Push is one branch of a push, on its way through the pipeline.
type Push struct {
	Run    *store.Run // the one copy on which the push is decided
	Update policy.Update
	// Case has the repository's policy, upstream's tips, and the graph from which
	// the pushed commits, trees and blobs are read.
	Case *judge.Case
	// Judgement is set by checkIdentities. Its Own are the run's commits among those judged.
	Judgement *policy.Judgement
	// Warnings are shown to the sandbox if the push goes through.
	Warnings []*policy.Refusal

	*batch
	target      Target
	refusedPack *policy.Judgement // see readRefusedPack
	// tentative is set if the case has a run or a base that is real only once the push goes through.
	tentative bool
	result    Result
}

// batch is what the branches of one push share.
type batch struct {
	pipeline   *Pipeline
	request    Request
	pushes     []*Push
	limits     config.Limits
	branches   upstream.Branches // each case has a copy of its own
	mirror     *mirror.Mirror
	quarantine *mirror.Quarantine // nil without a pack

	refsRefused bool                           // the push stopped at its refs
	refusals    map[policy.Ref]*policy.Refusal // of the refs that are at fault
	outcomes    map[policy.Ref]upstream.Result

	slots  *slots
	slot   *quota.Hold
	sender context.Context // of a sandbox's request
	// ignoreHangUp keeps the push going if its sender leaves. It returns false if they have left already.
	ignoreHangUp  func() bool
	endJudgeStage func()
	cleanups      []func()
}

// fromSandbox reports whether this is a sandbox's real push: not its check, and not a rewrite.
func (b *batch) fromSandbox() bool { return b.request.Rewrite == nil && !b.request.DryRun }

func (pipeline *Pipeline) begin(ctx context.Context, request Request) (context.Context, *batch) {
	b := &batch{
		pipeline:      pipeline,
		request:       request,
		limits:        pipeline.Config.For(ctx).Limits,
		ignoreHangUp:  func() bool { return true },
		endJudgeStage: func() {},
	}
	for i, update := range request.Updates {
		target := Target{Run: request.Run}
		if request.Targets != nil {
			target = request.Targets[i]
		}
		b.pushes = append(b.pushes, &Push{Run: new(*target.Run), Update: update, batch: b, target: target})
	}
	b.slots = pipeline.slots.Load()
	b.slot = b.slots.serving.For(b.owner())
	ctx = quota.WithSlot(ctx, b.slot)
	if !b.fromSandbox() {
		return ctx, b
	}
	// A sandbox that hangs up cancels its push, but only until the verdict is stored.
	detached, cut := context.WithCancelCause(context.WithoutCancel(ctx))
	detached, cancel := context.WithTimeout(detached, b.limits.RequestTimeout)
	b.ignoreHangUp = context.AfterFunc(ctx, func() { cut(context.Cause(ctx)) })
	b.sender = ctx
	stopWatching := quota.OnAbort(ctx, cut)
	b.cleanups = append(b.cleanups, cancel, stopWatching)
	return detached, b
}

// owner is the run of the token, or else a sandbox could multiply its share by naming new branches.
func (b *batch) owner() quota.Owner {
	return quota.Owner{Run: b.request.Run.TokenOwner(), Repo: b.request.Run.RepoID}
}

func (b *batch) repo() policy.Repo { return b.request.Run.Repository() }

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

// errHungUp stands for whatever a push was doing when its sender left.
var errHungUp = explain.Unavailable("a connection broke off: the client hung up")

// end audits a sandbox's push that was not forwarded, and releases what the push holds.
func (b *batch) end(ctx context.Context, err error) Result {
	b.endJudgeStage()
	if err != nil && b.fromSandbox() {
		if explain.IsFailure(err) && errors.Is(err, context.Canceled) && b.sender.Err() != nil {
			err = errHungUp
		}
		b.storeRefusals(ctx, explain.Interrupted(b.sender, err))
	}
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	if b.mirror != nil {
		b.mirror.Release(err)
	}
	first := b.pushes[0]
	result := first.result
	result.Case = first.Case
	result.Judgement = first.Judgement
	result.RefRefusals = b.refusals
	result.Outcomes = b.outcomes
	return result
}

// blame returns the error. If it is the first refusal in a push of several branches, it notes whose it is.
func (p *Push) blame(err error) error {
	refusal, isRefusal := errors.AsType[*policy.Refusal](err)
	if isRefusal && len(p.pushes) > 1 && p.refusals == nil {
		p.refusals = map[policy.Ref]*policy.Refusal{p.Update.Ref: refusal}
	}
	return err
}

// time starts a stage of a sandbox's push, and returns the function that ends it.
func (b *batch) time(stage metrics.Stage) func() {
	if !b.fromSandbox() {
		return func() {}
	}
	return b.pipeline.Metrics.Time(stage)
}

// stopJudging ends the stage of judging, with the verdict on the last branch.
func (p *Push) stopJudging() {
	if p == p.pushes[len(p.pushes)-1] {
		p.endJudgeStage()
	}
}

func (b *batch) waitForSlot(ctx context.Context) error {
	if b.request.Run.Access != api.Write {
		return b.applyRefRules(func(*Push) policy.RefRule { return policy.RefRule{} })
	}
	if b.request.Rewrite != nil {
		return nil // it holds the branch's lock, for which the pushes in the slots may be waiting
	}
	defer b.time(metrics.Queue)()
	release, err := b.slots.take(ctx, b.owner(), b.slot)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, release)
	return nil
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

// receivePack spools the pack into a quarantine, and resolves its deltas against the mirror.
func (b *batch) receivePack(ctx context.Context) (err error) {
	b.mirror, err = b.pipeline.Mirrors.Acquire(ctx, b.repo())
	if err != nil {
		return err
	}
	if b.fromSandbox() && b.mirror.Cold() {
		b.cleanups = append(b.cleanups, b.pushes[0].showFirstFetch())
	}
	if b.request.Pack == nil {
		return nil
	}
	defer b.time(metrics.Resolve)()
	b.quarantine, err = b.mirror.Receive(ctx, b.request.Pack)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, b.quarantine.Close)
	if b.fromSandbox() {
		b.pipeline.Metrics.PackBytes.Observe(float64(b.quarantine.Pack.Size()))
	}
	return nil
}

// lockBranches keeps every other push and rewrite off the branches, on all doors.
// The upload and the wait take time, so it then reads again the runs, and
// upstream's tips if they may have changed.
func (b *batch) lockBranches(ctx context.Context) (context.Context, error) {
	if !b.fromSandbox() {
		return ctx, nil // a dry run changes nothing, and a rewrite has the lock
	}
	var names []policy.Branch
	for _, p := range b.pushes {
		names = append(names, p.Run.Branch)
	}
	resume := quota.Waiting(ctx)
	locked, unlock, err := b.pipeline.Store.LockAllWithin(ctx, b.limits.QueueTimeout, b.request.Run.RepoID, names)
	resume()
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, unlock)
	b.endJudgeStage = sync.OnceFunc(b.time(metrics.Judge))

	for _, p := range b.pushes {
		if err := p.readRunAgain(locked); err != nil {
			return nil, p.blame(err)
		}
	}
	if time.Since(b.branches.At) > branchesTTL || slices.ContainsFunc(b.pushes, (*Push).needsTips) {
		if err := b.askUpstream(locked); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(b.pushes, (*Push).isStale) {
		if err := quota.SpendUpstream(locked, quota.StalePushCost); err != nil {
			return nil, err
		}
	}
	return locked, b.checkRefsAgainstUpstream(locked)
}

func (p *Push) readRunAgain(ctx context.Context) error {
	current, err := p.pipeline.Store.Run(ctx, p.Run.ID)
	if err != nil {
		return err
	}
	if err := current.CheckToken(p.Run.TokenHash, time.Now()); err != nil {
		return err
	}
	if p.target.Child == nil {
		p.Run = current
		return nil
	}
	existing, err := p.target.Child.Check(ctx)
	if existing != nil {
		p.Run = existing
		p.target.Child = nil
	}
	p.tentative = existing == nil
	return err
}

// isStale reports whether the update's old id is not the tip that upstream listed.
func (p *Push) isStale() bool { return p.branches.Tips[p.Run.Branch] != p.Update.Old }

// needsTips reports whether upstream's last list will not do for this branch.
func (p *Push) needsTips() bool {
	_, knowsBase := p.branches.Tips[p.Run.Base]
	wasListed := p.Run.ID == p.target.Run.ID // or else another push has made the run since
	return !knowsBase || !wasListed || p.isStale()
}

// checkConnectivity requires that all that the new tips reach is in the pack or
// the mirror, and that the pack holds nothing else that is new.
func (b *batch) checkConnectivity(ctx context.Context) error {
	if b.quarantine == nil {
		return nil
	}
	return b.quarantine.CheckConnectivity(ctx, b.newTips(), judge.HistoryLimits(b.limits))
}

// openCase begins the branch's case, in which the branches before it have their new tips.
func (p *Push) openCase(ctx context.Context, before []*Push) (err error) {
	branches := p.branches
	branches.Tips = maps.Clone(branches.Tips)
	p.Case, err = p.pipeline.Judge.Open(ctx, p.Run, p.mirror, branches)
	if err != nil {
		return err
	}
	p.cleanups = append(p.cleanups, p.Case.Close)
	if p.quarantine != nil {
		p.Case.Graph = p.quarantine.Graph
	}
	if rewrite := p.request.Rewrite; rewrite != nil {
		_, err := p.Case.RetargetBase(ctx, rewrite.Pull)
		return err
	}
	for _, earlier := range before {
		if earlier.Update.New.IsZero() {
			continue
		}
		p.tentative = true
		if err := p.Case.After(ctx, earlier.Case, earlier.Update.New); err != nil {
			return err
		}
	}
	return nil
}
