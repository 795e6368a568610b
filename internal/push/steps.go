package push

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/explain"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Push is one push on its way through the pipeline.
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

	pipeline    *Pipeline
	request     Request
	limits      config.Limits
	branches    upstream.Branches
	mirror      *mirror.Mirror
	quarantine  *mirror.Quarantine // nil without a pack
	refusedPack *policy.Judgement  // see readRefusedPack
	result      Result

	slots  *slots
	slot   *share.Hold
	sender context.Context // of a sandbox's request
	// ignoreHangUp keeps the push going if its sender leaves. It returns false if they have left already.
	ignoreHangUp func() bool
	stopJudging  func()
	cleanups     []func()
}

// fromSandbox reports whether this is a sandbox's real push: not its check, and not a rewrite.
func (p *Push) fromSandbox() bool { return p.request.Rewrite == nil && !p.request.DryRun }

func (pipeline *Pipeline) begin(ctx context.Context, request Request) (context.Context, *Push) {
	run := *request.Run
	p := &Push{
		Run:          &run,
		Update:       request.Updates[0], // checkRefs refuses a push that has a second
		pipeline:     pipeline,
		request:      request,
		limits:       pipeline.Config.For(ctx).Limits,
		ignoreHangUp: func() bool { return true },
		stopJudging:  func() {},
	}
	p.slots = pipeline.slots.Load()
	p.slot = p.slots.serving.For(p.owner())
	ctx = share.WithSlot(ctx, p.slot)
	if !p.fromSandbox() {
		return ctx, p
	}
	// A sandbox that hangs up cancels its push, but only until the verdict is stored.
	detached, cut := context.WithCancelCause(context.WithoutCancel(ctx))
	detached, cancel := context.WithTimeout(detached, p.limits.RequestTimeout)
	p.ignoreHangUp = context.AfterFunc(ctx, func() { cut(context.Cause(ctx)) })
	p.sender = ctx
	stopWatching := share.OnAbort(ctx, cut)
	p.cleanups = append(p.cleanups, cancel, stopWatching)
	return detached, p
}

// owner is the run of the token, or else a sandbox could multiply its share by naming new branches.
func (p *Push) owner() share.Owner { return share.Owner{Run: p.Run.TokenOwner(), Repo: p.Run.RepoID} }

// errHungUp stands for whatever a push was doing when its sender left.
var errHungUp = explain.Unavailable("a connection broke off: the client hung up")

// end audits a sandbox's push that was not forwarded, and releases what the push holds.
func (p *Push) end(ctx context.Context, err error) Result {
	p.stopJudging()
	if err != nil && p.fromSandbox() {
		if explain.IsFailure(err) && errors.Is(err, context.Canceled) && p.sender.Err() != nil {
			err = errHungUp
		}
		p.storeRefusal(ctx, explain.Interrupted(p.sender, err))
	}
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	if p.mirror != nil {
		p.mirror.Release(err)
	}
	p.result.Case = p.Case
	p.result.Judgement = p.Judgement
	return p.result
}

// time starts a stage of a sandbox's push, and returns the function that ends it.
func (p *Push) time(stage metrics.Stage) func() {
	if !p.fromSandbox() {
		return func() {}
	}
	return p.pipeline.Metrics.Time(stage)
}

func (p *Push) waitForSlot(ctx context.Context) error {
	if p.Run.Access != api.Write {
		return p.applyRefRule(policy.RefRule{})
	}
	if p.request.Rewrite != nil {
		return nil // it holds the branch's lock, for which the pushes in the slots may be waiting
	}
	defer p.time(metrics.Queue)()
	release, err := p.slots.take(ctx, p.owner(), p.slot)
	if err != nil {
		return err
	}
	p.cleanups = append(p.cleanups, release)
	return nil
}

// checkRefs refuses a push of anything but the run's branch, before its pack is read.
func (p *Push) checkRefs(ctx context.Context) (err error) {
	switch {
	case p.request.Rewrite != nil:
		p.branches = p.request.Rewrite.Branches
	case p.request.DryRun:
		err = p.askUpstream(ctx)
	default:
		p.branches, err = p.pipeline.advertisedBranches(ctx, p.Run)
	}
	if err != nil {
		return err
	}
	if p.request.DryRun {
		p.Update.Old = p.branches.Tips[p.Run.Branch]
	}
	return p.checkRefsAgainstUpstream(ctx)
}

func (p *Push) askUpstream(ctx context.Context) (err error) {
	p.branches, err = p.pipeline.Upstream.Branches(ctx, p.Run.Repository(), p.Run.Branch, p.Run.Base)
	return err
}

func (p *Push) checkRefsAgainstUpstream(ctx context.Context) error {
	rules, err := p.pipeline.Repos.Policy(ctx, p.Run.Repository())
	if err != nil {
		return err
	}
	return p.applyRefRule(judge.RefRule(p.Run, rules, p.branches))
}

// applyRefRule refuses the whole push if any of its refs is refused. It returns
// the refusal for the default branch if there is one, and else the first.
func (p *Push) applyRefRule(rule policy.RefRule) error {
	var worst *policy.Refusal
	refusals := map[policy.Ref]*policy.Refusal{}
	seen := map[policy.Ref]bool{}
	for _, update := range p.request.Updates {
		refusal := rule.Check(update)
		if refusal == nil && seen[update.Ref] {
			refusal = &policy.Refusal{Code: policy.RefNotAllowed, Reason: "the push names this ref twice"}
		}
		seen[update.Ref] = true
		if refusal == nil {
			continue
		}
		refusals[update.Ref] = refusal
		if worst == nil || refusal.Code == policy.DefaultBranch {
			worst = refusal
		}
	}
	if worst == nil {
		return nil
	}
	p.result.RefRefusals = refusals
	return worst
}

// receivePack spools the pack into a quarantine, and resolves its deltas against the mirror.
func (p *Push) receivePack(ctx context.Context) (err error) {
	p.mirror, err = p.pipeline.Mirrors.Acquire(ctx, p.Run.Repository())
	if err != nil {
		return err
	}
	if p.fromSandbox() && p.mirror.Cold() {
		p.cleanups = append(p.cleanups, p.showFirstFetch())
	}
	if p.request.Pack == nil {
		return nil
	}
	defer p.time(metrics.Resolve)()
	p.quarantine, err = p.mirror.Receive(ctx, p.request.Pack)
	if err != nil {
		return err
	}
	p.cleanups = append(p.cleanups, p.quarantine.Close)
	if p.fromSandbox() {
		p.pipeline.Metrics.PackBytes.Observe(float64(p.quarantine.Pack.Size()))
	}
	return nil
}

// lockBranch keeps every other push and rewrite off the branch, on all doors.
// The upload and the wait take time, so it then reads again the run, and
// upstream's tips if they may have changed.
func (p *Push) lockBranch(ctx context.Context) (context.Context, error) {
	if !p.fromSandbox() {
		return ctx, nil // a dry run changes nothing, and a rewrite has the lock
	}
	resume := share.Waiting(ctx)
	locked, unlock, err := p.pipeline.Store.LockWithin(ctx, p.limits.QueueTimeout, p.Run.RepoID, p.Run.Branch)
	resume()
	if err != nil {
		return nil, err
	}
	p.cleanups = append(p.cleanups, unlock)
	p.stopJudging = sync.OnceFunc(p.time(metrics.Judge))

	current, err := p.pipeline.Store.Run(locked, p.Run.ID)
	if err != nil {
		return nil, err
	}
	if err := current.CheckToken(p.Run.TokenHash, time.Now()); err != nil {
		return nil, err
	}
	p.Run = current

	_, knowsBase := p.branches.Tips[p.Run.Base]
	if time.Since(p.branches.At) > branchesTTL || !knowsBase || p.branches.Tips[p.Run.Branch] != p.Update.Old {
		if err := p.askUpstream(locked); err != nil {
			return nil, err
		}
	}
	if p.branches.Tips[p.Run.Branch] != p.Update.Old {
		if err := share.SpendUpstream(locked, share.StalePushCost); err != nil {
			return nil, err
		}
	}
	return locked, p.checkRefsAgainstUpstream(locked)
}

// checkConnectivity requires that all that the new tip reaches is in the pack or
// the mirror, and that the pack holds nothing else that is new.
func (p *Push) checkConnectivity(ctx context.Context) (err error) {
	p.Case, err = p.pipeline.Judge.Open(ctx, p.Run, p.mirror, p.branches)
	if err != nil {
		return err
	}
	if rewrite := p.request.Rewrite; rewrite != nil {
		if _, err := p.Case.RetargetBase(ctx, rewrite.Pull); err != nil {
			return err
		}
	}
	if p.quarantine == nil {
		return nil
	}
	if err := p.quarantine.CheckConnectivity(ctx, p.Update.New, judge.HistoryLimits(p.limits)); err != nil {
		return err
	}
	p.Case.Graph = p.quarantine.Graph
	return nil
}

// chooseBase finds what a branch that the sandbox has named itself is stacked on, as it is first pushed.
func (p *Push) chooseBase(ctx context.Context) error {
	if !p.Run.MadeByPush || !p.Case.Tip().IsZero() || p.Update.New.IsZero() {
		return nil
	}
	var siblings []policy.Branch
	for _, sibling := range p.request.Siblings {
		if sibling.HasBranch() && sibling.Branch != p.Run.Branch {
			siblings = append(siblings, sibling.Branch)
		}
	}
	if len(siblings) == 0 {
		return nil
	}
	return p.Case.StackOn(ctx, p.Update.New, siblings)
}
