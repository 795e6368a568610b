package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A sibling is another branch that the run's token writes. It can be the run's
// base or a source, but the sandbox decides what is on it, so it vouches for less.

// group returns the write runs in this repository that the run's token reaches or has reached.
func (c *Case) group(ctx context.Context) ([]*store.Run, error) {
	if c.groupRuns != nil || !c.Run.ShareToken && !c.Run.ReachesChildren {
		return c.groupRuns, nil
	}
	owner, err := c.judge.Store.Run(ctx, c.Run.TokenOwner())
	if err != nil {
		return nil, err
	}
	children, err := c.judge.Store.SharingToken(ctx, owner.ID)
	if err != nil {
		return nil, err
	}
	c.groupRuns = slices.DeleteFunc(append([]*store.Run{owner}, children...), func(run *store.Run) bool {
		return run.RepoID != c.Run.RepoID || run.Access != api.Write
	})
	return c.groupRuns, nil
}

// latestOn returns the last of the runs that is on the branch, or nil.
func latestOn(runs []*store.Run, branch policy.Branch) *store.Run {
	for _, run := range slices.Backward(runs) {
		if run.HasBranch() && run.Branch == branch {
			return run
		}
	}
	return nil
}

// outerBases returns the base's tip or, if the base is a sibling, the tips that the group stands on.
func (c *Case) outerBases(ctx context.Context) ([]oid.ID, error) {
	group, err := c.group(ctx)
	if err != nil {
		return []oid.ID{c.BaseTip()}, err
	}
	if latestOn(group, c.Run.Base) == nil {
		return []oid.ID{c.BaseTip()}, nil
	}
	if c.groupBases != nil {
		return c.groupBases, nil
	}
	var names []policy.Branch
	for _, run := range group {
		if latestOn(group, run.Base) == nil && !slices.Contains(names, run.Base) {
			names = append(names, run.Base)
		}
	}
	now, err := c.judge.Upstream.Branches(ctx, c.Run.Repository(), names...)
	if err != nil {
		return nil, err
	}
	var tips []oid.ID
	for _, name := range names {
		tips = append(tips, now.Tips[name])
	}
	tips, err = c.stillThere(ctx, tips...)
	if len(tips) == 0 {
		tips = []oid.ID{c.defaultTip()}
	}
	c.groupBases = tips
	return tips, err
}

// outerTips returns the tips of upstream's own history: the sources, with the siblings left out.
func (c *Case) outerTips(ctx context.Context, sources []placedTip) ([]oid.ID, error) {
	group, err := c.group(ctx)
	if err != nil {
		return nil, err
	}
	bases, err := c.outerBases(ctx)
	isSibling := func(source placedTip) bool { return latestOn(group, source.branch()) != nil }
	return slices.Concat(bases, tipIDs(slices.DeleteFunc(slices.Clone(sources), isSibling))), err
}

// taintedInSources returns the commits that a source has, and does not vouch for: those that await
// a rewrite, there or on the run's branch, and those of a sibling that its own run could not ship.
func (c *Case) taintedInSources(
	ctx context.Context, q question, sources []placedTip,
) (map[oid.ID]policy.Origin, error) {
	others := slices.DeleteFunc(slices.Clone(sources), func(s placedTip) bool {
		return s.branch() == c.Branches.Default
	})
	if len(others) == 0 || q.update.New.IsZero() {
		return nil, nil
	}
	recording, err := c.judge.Store.RecordingBranches(ctx, c.Run.RepoID)
	if err != nil {
		return nil, err
	}
	group, err := c.group(ctx)
	if err != nil {
		return nil, err
	}
	tainted := map[oid.ID]policy.Origin{}
	for _, source := range others {
		if recording[c.Run.Branch] {
			if err := c.addRecordedHere(ctx, tainted, source.id); err != nil {
				return nil, err
			}
		}
		if sibling := latestOn(group, source.branch()); sibling != nil {
			if err := c.addTaintedOnSibling(ctx, q, tainted, sibling, c.upstreamTip(source)); err != nil {
				return nil, err
			}
		}
		if !recording[source.branch()] {
			continue
		}
		held, err := c.awaitingRewrite(ctx, source)
		if err != nil {
			return nil, err
		}
		for _, recorded := range held {
			tainted[recorded.Commit] = policy.Origin{Standing: policy.Unrewritten, RecordedBy: string(recorded.Run)}
		}
	}
	return tainted, nil
}

// addRecordedHere keeps the branch's recorded commits the run's to mend, though a person has branched off them.
func (c *Case) addRecordedHere(ctx context.Context, tainted map[oid.ID]policy.Origin, tip oid.ID) error {
	recorded, err := c.judge.Store.RecordedOn(ctx, c.Run.RepoID, c.Run.Branch)
	if err != nil {
		return err
	}
	held, err := HeldRecorded(ctx, c.Graph, recorded, tip, c.BaseTip(), c.defaultTip())
	for _, found := range held {
		tainted[found.Commit] = policy.Origin{Proven: true, RecordedBy: string(found.Run)}
	}
	return err
}

func (c *Case) addTaintedOnSibling(
	ctx context.Context, q question, tainted map[oid.ID]policy.Origin, sibling *store.Run, tip oid.ID,
) error {
	matters, err := c.leansOn(ctx, q, tip)
	if err != nil {
		return err
	}
	if !matters {
		return nil
	}
	a, err := c.arrivalsOf(ctx, sibling, tip)
	if err != nil {
		return err
	}
	for id, origin := range a.origins {
		switch {
		case c.rule.InStartState(id):
		case origin.Standing == policy.Unvouched && a.tipUnlisted:
			return errTipUnlisted(sibling.Branch)
		case origin.Standing == policy.Unvouched || origin.Standing == policy.Forged:
			tainted[id] = policy.Origin{Standing: origin.Standing}
		case origin.Proven:
			tainted[id] = policy.Origin{Standing: policy.Unrewritten, RecordedBy: origin.RecordedBy}
		}
	}
	return nil
}

// leansOn reports whether the push brings a commit that is not plainly the run's,
// and that a sibling has or may have the original of.
func (c *Case) leansOn(ctx context.Context, q question, tip oid.ID) (bool, error) {
	outer, err := c.outerBases(ctx)
	if err != nil {
		return false, err
	}
	if tip.IsZero() {
		return false, nil
	}
	outer = append(slices.Clip(outer), c.defaultTip())
	ids, err := c.Graph.Difference(ctx, []oid.ID{q.update.New}, append(slices.Clip(outer), q.settled)...)
	if err != nil {
		return false, err
	}
	brought, err := c.readAll(ctx, ids[max(0, len(ids)-c.limits.Commits):])
	if err != nil {
		return false, err
	}
	keys := map[policy.SearchKey]bool{}
	for _, commit := range brought {
		if !c.rule.Clean(commit) {
			keys[commit.Keys.Dated] = true
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	ids, err = c.Graph.Difference(ctx, []oid.ID{tip}, outer...)
	if err != nil {
		return false, err
	}
	onSibling, err := c.readAll(ctx, ids)
	return slices.ContainsFunc(onSibling, func(commit *policy.Commit) bool { return keys[commit.Keys.Dated] }), err
}

// arrivalsOf looks at another run's branch, by that run's rule. Nothing of it is saved.
func (c *Case) arrivalsOf(ctx context.Context, run *store.Run, tip oid.ID) (*arrivals, error) {
	rule, err := c.wholeRule(ctx, run)
	if err != nil {
		return nil, err
	}
	pullTips := c.readable(rule.Start.PullTips)
	read := func(mode config.OutsideCommits) (*arrivals, error) {
		sources, err := c.readSources(ctx)
		if err != nil {
			return nil, err
		}
		for _, ref := range c.refs {
			matches := func(source policy.Source) bool { return source.Matches(ref.branch()) }
			if slices.ContainsFunc(run.Sources, matches) {
				sources = append(sources, ref)
			}
		}
		outer, err := c.outerTips(ctx, sources)
		if err != nil {
			return nil, err
		}
		return c.readArrivals(ctx, run, rule, mode, []oid.ID{tip}, outer, pullTips)
	}
	a, err := read(config.RefuseOutside) // which asks nobody
	if err != nil {
		return nil, err
	}
	if !a.hasUnvouched() {
		return a, nil
	}
	if err := c.listRefs(ctx); err != nil { // they may be those of a source that is not listed yet
		return nil, err
	}
	return read(config.KeepOutside)
}
