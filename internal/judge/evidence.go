package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// evidence is a policy.History in the making. Who pushed what is looked up only
// once the rule has found a fault, or the update is forced.
type evidence struct {
	*Case
	update      policy.Update
	settled     oid.ID // what it reaches is not judged again
	rule        *policy.Rule
	history     policy.History
	trusted     []oid.ID // the base's tip and the start state
	leansOnBase bool     // the update brings commits that pass only for being the base's
}

// gather reads the run's commits under u.New. Those that settled reaches are not judged again.
func (c *Case) gather(ctx context.Context, u policy.Update, settled oid.ID) (*evidence, error) {
	base, tip := c.BaseTip(), []oid.ID{u.New}
	if base.IsZero() && !u.New.IsZero() {
		return nil, &policy.Refusal{Code: policy.BaseGone, Reason: fmt.Sprintf("this run's base, %s, is gone from upstream", policy.Escape(string(c.Run.Base))),
			Hints: []string{"have the pull request retargeted, or ask the bot for a new run on another base"}}
	}
	start, err := c.judge.Store.StartState(ctx, c.Run.ID)
	if err = errors.Join(err, c.ensure(ctx, base)); err != nil {
		return nil, err
	}
	if !base.IsZero() {
		c.seen[store.BaseTip] = base
	}
	// A start commit that neither the mirror nor the pack holds is not in this history.
	var originals []oid.ID
	for _, o := range start.Commits {
		if c.Graph.Has(o.ID) {
			originals = append(originals, o.ID)
		}
	}
	pinned := slices.Concat(originals, c.readable(start.Boundary))
	e := &evidence{Case: c, update: u, settled: settled, rule: c.rule(start), trusted: append(slices.Clip(pinned), base)}

	unsettled := append(slices.Clip(e.trusted), settled)
	fresh, err := c.set(ctx, tip, unsettled...)
	if err != nil {
		return nil, err
	}
	if !settled.IsZero() {
		withBase, err := c.set(ctx, tip, append(slices.Clip(pinned), settled)...)
		if e.leansOnBase = len(withBase) > len(fresh); err != nil {
			return nil, err
		}
	}
	// Settled commits matter only for counting the copies of start commits.
	below := unsettled
	if len(start.Commits) > 0 {
		below = e.trusted
	}
	if e.history.Commits, err = c.commits(ctx, tip, below...); err != nil {
		return nil, err
	}
	e.history.Settled = policy.Set{}
	for _, commit := range e.history.Commits {
		if e.history.Settled[commit.ID] = !fresh[commit.ID]; e.rule.MayCarry(commit) {
			if commit.Patch, err = c.Graph.PatchID(ctx, commit.Links); err != nil {
				return nil, err
			}
		}
	}
	return e, e.findOriginals(ctx, originals)
}

func (c *Case) readable(ids []oid.ID) []oid.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id oid.ID) bool { return !c.Graph.Has(id) })
}

func (e *evidence) findOriginals(ctx context.Context, originals []oid.ID) error {
	absent, err := e.set(ctx, originals, e.update.New)
	if err != nil {
		return err
	}
	absentBefore := policy.Set{}
	if !e.settled.IsZero() {
		if absentBefore, err = e.set(ctx, originals, e.settled); err != nil {
			return err
		}
	}
	e.history.Present, e.history.Returned = policy.Set{}, policy.Set{}
	for _, id := range originals {
		e.history.Present[id], e.history.Returned[id] = !absent[id], !absent[id] && absentBefore[id]
	}
	return nil
}

func (e *evidence) atFault() bool {
	j := e.rule.Judge(e.history)
	return len(j.Findings)+len(j.Malformed) > 0
}

func (e *evidence) conclude(ctx context.Context) (*policy.Judgement, error) {
	if err := e.checkBase(ctx); err != nil {
		return nil, err
	}
	// An old id that is not the tip fails upstream, unless the branch gets there
	// first; so it is what the update would drop.
	old, err := e.stillThere(ctx, e.update.Old)
	if err != nil {
		return nil, err
	}
	leaving, err := e.set(ctx, old, append(slices.Clip(e.trusted), e.update.New)...)
	if err != nil {
		return nil, err
	}
	if len(leaving) > 0 || e.atFault() {
		e.history.Dropped = leaving
		if err := e.findOthers(ctx, old); err != nil {
			return nil, err
		}
	}
	return e.rule.Judge(e.history), nil
}

// findOthers fills in which commits are colleagues'. A commit that was on the
// branch, cannot pass, and is not one that the door recorded, came past the door.
func (e *evidence) findOthers(ctx context.Context, old []oid.ID) error {
	defaultTip := e.Branches.Tips[e.Branches.Default]
	if err := e.ensure(ctx, defaultTip); err != nil {
		return err
	}
	baseTips, err := e.shown(ctx, store.BaseTip)
	if err != nil {
		return err
	}
	accounted := slices.Concat(e.trusted, baseTips, []oid.ID{defaultTip})
	own, err := e.set(ctx, []oid.ID{e.update.New}, accounted...)
	if err != nil {
		return err
	}
	if e.history.Withdrawn, err = e.commits(ctx, baseTips, append(slices.Clip(e.trusted), defaultTip)...); err != nil {
		return err
	}
	e.history.Borrowed = policy.Set{}
	for _, commit := range e.history.Commits {
		e.history.Borrowed[commit.ID] = !own[commit.ID]
	}

	branchTips, err := e.shown(ctx, store.BranchTip)
	if err != nil {
		return err
	}
	onBranch, err := e.commits(ctx, slices.Concat(branchTips, old, []oid.ID{e.Tip()}), accounted...)
	if err != nil {
		return err
	}
	recordedIDs, err := e.judge.Store.RecordedBy(ctx, e.Run.ID)
	recorded := setOf(recordedIDs)
	e.history.Outside = slices.DeleteFunc(onBranch, func(c *policy.Commit) bool { return recorded[c.ID] || e.rule.MayPass(c) })
	if err != nil || len(e.history.Outside) == 0 {
		return err
	}
	if !e.Tip().IsZero() {
		e.seen[store.BranchTip] = e.Tip()
	}
	if e.history.Upstream, err = e.commits(ctx, []oid.ID{e.Tip()}, accounted...); err != nil {
		return err
	}
	for _, commit := range slices.Concat(e.history.Commits, e.history.Outside, e.history.Upstream) {
		if commit.Patch, err = e.Graph.PatchID(ctx, commit.Links); err != nil {
			return err
		}
	}
	return nil
}

// checkBase refuses a recorded commit that comes in through the base. A run is
// not created on such a base, but another run can push one to it afterwards.
func (e *evidence) checkBase(ctx context.Context) error {
	if e.Run.Base == e.Branches.Default || e.update.New.IsZero() {
		return nil
	}
	defaultTip := e.Branches.Tips[e.Branches.Default]
	if err := e.ensure(ctx, defaultTip); err != nil {
		return err
	}
	unmerged, err := e.Graph.Difference(ctx, []oid.ID{e.update.New}, defaultTip, e.settled)
	if err != nil {
		return err
	}
	own, err := e.set(ctx, []oid.ID{e.update.New}, e.BaseTip(), e.settled)
	if err != nil {
		return err
	}
	found, err := e.judge.Store.FindRecorded(ctx, e.Run.RepoID, slices.DeleteFunc(unmerged, func(id oid.ID) bool { return own[id] }))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return &policy.Refusal{Code: policy.OthersCommit,
		Reason: fmt.Sprintf("%s is on the base with a foreign identity: run %s pushed it to %s", found.Commit.Short(), found.Run, found.Branch),
		Hints: []string{fmt.Sprintf("have the bot rewrite that run, then move your commits: `git fetch origin %s && git rebase --onto FETCH_HEAD $(git merge-base HEAD %s)`",
			e.Run.Base.Quoted(), e.BaseTip().Short())}}
}

// shown returns the tips of one kind that the run has been shown.
func (e *evidence) shown(ctx context.Context, kind store.TipKind) ([]oid.ID, error) {
	tips, err := e.judge.Store.Tips(ctx, e.Run.ID, kind)
	if err != nil {
		return nil, err
	}
	return e.stillThere(ctx, tips...)
}

// stillThere returns those of some past tips that can still be read or fetched.
func (c *Case) stillThere(ctx context.Context, tips ...oid.ID) ([]oid.ID, error) {
	for _, tip := range tips {
		if err := c.ensure(ctx, tip); err != nil && !errors.Is(err, mirror.ErrGone) {
			return nil, err
		}
	}
	return c.readable(tips), nil
}
