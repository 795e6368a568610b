package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// question is what the general rule is asked.
type question struct {
	update      policy.Update
	settled     oid.ID // what it reaches is not judged again
	wholeBranch bool
	tipAlone    bool
}

// local is what the pack and the mirror say of a push, given its sources.
type local struct {
	question
	sources []placedTip
	tainted map[oid.ID]policy.Origin // the commits that a source has, and cannot vouch for

	commits   []*policy.Commit // beneath the new tip, and in neither a source nor the start state
	isSettled policy.Set
	old       []oid.ID         // the tip that the push replaces, if upstream has had it
	dropped   []*policy.Commit // what it reaches, and the new tip and the base do not
	returned  policy.Set       // the commits of the start state that the push brings back
	// sideCommits are new, and merged with a tip that has somebody else's commits.
	sideCommits policy.Set

	leansOnBase bool // it brings commits that pass only for being the base's
}

// readLocal asks nothing of upstream but commits that the mirror lacks.
func (c *Case) readLocal(
	ctx context.Context, q question, sources []placedTip, tainted map[oid.ID]policy.Origin,
) (l *local, err error) {
	l = &local{question: q, sources: sources, tainted: tainted}
	tip := []oid.ID{q.update.New}
	trusted, err := c.trustedTips(ctx, l)
	if err != nil {
		return nil, err
	}
	l.commits, err = c.log(ctx, tip, trusted...)
	if err != nil {
		return nil, err
	}
	if q.tipAlone {
		l.commits = slices.DeleteFunc(l.commits, func(commit *policy.Commit) bool { return commit.ID != q.update.New })
	}
	fresh, err := c.set(ctx, tip, append(slices.Clip(trusted), q.settled)...)
	if err != nil {
		return nil, err
	}
	l.isSettled = policy.Set{}
	for _, commit := range l.commits {
		l.isSettled[commit.ID] = !fresh[commit.ID]
	}
	withoutBase, err := c.set(ctx, tip, append(slices.Clip(trusted[1:]), q.settled)...)
	if err != nil {
		return nil, err
	}
	l.leansOnBase = len(withoutBase) > len(fresh)
	l.returned, err = c.returnedOriginals(ctx, q)
	if err != nil {
		return nil, err
	}
	l.sideCommits = l.findSideCommits(c.rule, q.settled)
	return l, c.readDropped(ctx, l)
}

// findSideCommits returns the new commits that are merged with the branch's tip, if somebody else has a commit there.
func (l *local) findSideCommits(rule *policy.Rule, tip oid.ID) policy.Set {
	isOthers := func(c *policy.Commit) bool { return l.isSettled[c.ID] && !rule.IsRequesters(c.Author) }
	if len(rule.Start.Commits) == 0 && !slices.ContainsFunc(l.commits, isOthers) {
		return nil
	}
	onTop := policy.Set{tip: true}
	aside := policy.Set{}
	for _, commit := range l.judged() {
		if slices.ContainsFunc(commit.Parents, func(parent oid.ID) bool { return onTop[parent] }) {
			onTop[commit.ID] = true
		} else {
			aside[commit.ID] = true
		}
	}
	if !onTop[l.update.New] {
		return nil
	}
	return aside
}

// trustedTips returns the tips beneath which nothing is judged, the base's first.
func (c *Case) trustedTips(ctx context.Context, l *local) ([]oid.ID, error) {
	var trusted []oid.ID
	for _, source := range l.sources {
		held, err := c.Graph.FirstToReach(ctx, []oid.ID{source.id}, keysOf(l.tainted))
		if err != nil {
			return nil, err
		}
		if len(held) > 0 {
			source.id = oid.ID{} // its commits are judged one by one
		}
		trusted = append(trusted, source.id)
	}
	return append(trusted, c.startTips(c.rule)...), nil
}

// startTips returns the start commits and their boundary. One that neither the
// mirror nor the pack holds is in no history.
func (c *Case) startTips(rule *policy.Rule) []oid.ID {
	return c.readable(slices.Concat(idsOf(rule.Start.Commits), rule.Start.Boundary))
}

func (c *Case) returnedOriginals(ctx context.Context, q question) (policy.Set, error) {
	originals := idsOf(c.rule.Start.Originals())
	reached, err := c.Graph.FirstToReach(ctx, []oid.ID{q.settled, q.update.New}, originals)
	returned := policy.Set{}
	for id, tip := range reached {
		if tip == 1 && !q.settled.IsZero() {
			returned[id] = true
		}
	}
	return returned, err
}

func (c *Case) readDropped(ctx context.Context, l *local) error {
	// An old id that is not the tip fails upstream, unless the branch gets there
	// first; so it is what the update would drop.
	old, err := c.stillThere(ctx, l.update.Old)
	if err != nil {
		return err
	}
	// A commit that only the pack has was never on the branch, and must not pass for a person's.
	l.old = slices.DeleteFunc(old, func(id oid.ID) bool { return !c.mirror.Has(id) })
	staying := slices.Concat([]oid.ID{l.update.New, c.BaseTip(), c.defaultTip()}, c.readable(c.rule.Start.Boundary))
	ids, err := c.Graph.Difference(ctx, l.old, staying...)
	if err != nil {
		return err
	}
	// What the run merged from a source is still there.
	onlyHere, err := c.set(ctx, l.old, slices.Concat(staying, tipIDs(l.sources))...)
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(ids, func(id oid.ID) bool { return !onlyHere[id] && !c.rule.WasOnBranch(id) })
	l.dropped, err = c.readAll(ctx, ids)
	return err
}

// judged returns the commits that are not settled.
func (l *local) judged() []*policy.Commit {
	return slices.DeleteFunc(slices.Clone(l.commits), func(c *policy.Commit) bool { return l.isSettled[c.ID] })
}

// isAllOwn reports whether the push brings and drops only commits that are plainly the run's.
func (l *local) isAllOwn(rule *policy.Rule) bool {
	mayBeOthers := func(c *policy.Commit) bool { return !rule.Clean(c) || rule.MayCarry(c) }
	meetsOthers := len(l.returned)+len(l.sideCommits) > 0
	return !meetsOthers && !slices.ContainsFunc(slices.Concat(l.judged(), l.dropped), mayBeOthers)
}

// isExplained reports whether the start state accounts for every name that the push brings or drops.
func (l *local) isExplained(rule *policy.Rule) bool {
	isUnexplained := func(c *policy.Commit) bool {
		isCopy := rule.MayPass(c) && copiesPinned(rule, c)
		return !rule.Clean(c) && !rule.InStartState(c.ID) && !isCopy
	}
	return !slices.ContainsFunc(slices.Concat(l.judged(), l.dropped), isUnexplained)
}

// shownTips are the tips that the run has been shown.
type shownTips struct {
	branch []oid.ID // its tip now comes first
	base   []oid.ID
}

func (c *Case) readShown(ctx context.Context, l *local) (shown shownTips, err error) {
	for kind, list := range map[store.TipKind]*[]oid.ID{store.BranchTip: &shown.branch, store.BaseTip: &shown.base} {
		tips, err := c.judge.Store.Tips(ctx, c.Run.ID, kind)
		if err != nil {
			return shown, err
		}
		*list, err = c.stillThere(ctx, tips...)
		if err != nil {
			return shown, err
		}
	}
	shown.branch = slices.Concat([]oid.ID{c.Tip()}, l.old, shown.branch)
	return shown, nil
}
