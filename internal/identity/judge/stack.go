package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// After has the case take a sibling to be at a new tip, to which the same push moves it.
// That update must have passed already.
func (c *Case) After(ctx context.Context, sibling *Case, tip oid.ID) error {
	group, err := c.group(ctx)
	if err != nil {
		return err
	}
	c.groupRuns = append(slices.Clip(group), sibling.Run) // the store lacks a child that this push makes
	if c.beforePush == nil {
		c.beforePush = map[policy.Branch]oid.ID{}
	}
	c.beforePush[sibling.Run.Branch] = sibling.Tip()
	c.Branches.Tips[sibling.Run.Branch] = tip
	return nil
}

// upstreamTip returns where a sibling stands upstream, which is zero if this push makes it.
// What this push adds to it has just been judged.
func (c *Case) upstreamTip(sibling placedTip) oid.ID {
	if tip, isMoved := c.beforePush[sibling.branch()]; isMoved {
		return tip
	}
	return sibling.id
}

// StackOn chooses the base of a branch that a sandbox has named itself: of the siblings
// that it was cut from, the one that leaves it the fewest commits of its own, if any.
//
//	o───o   the run's base
//	     \
//	      A───A   a sibling, which becomes the base
//	           \
//	            B   the tip
func (c *Case) StackOn(ctx context.Context, tip oid.ID, siblings []policy.Branch) error {
	now, err := c.judge.Upstream.Branches(ctx, c.Run.Repository(), siblings...)
	if err != nil {
		return err
	}
	for branch := range c.beforePush {
		now.Tips[branch] = c.Branches.Tips[branch]
	}
	baseTip := c.BaseTip()
	if err := c.ensure(ctx, baseTip); err != nil {
		return err
	}
	unmerged, err := c.Graph.Difference(ctx, []oid.ID{tip}, baseTip)
	if err != nil {
		return err
	}
	var best policy.Branch
	fewest := len(unmerged)
	for _, sibling := range siblings {
		siblingTip := now.Tips[sibling]
		isBeneath, err := c.hadTipAmong(ctx, sibling, siblingTip, unmerged)
		if err != nil {
			return err
		}
		if !isBeneath {
			continue
		}
		own, err := c.Graph.Difference(ctx, []oid.ID{tip}, baseTip, siblingTip)
		if err != nil {
			return err
		}
		if 0 < len(own) && len(own) < fewest {
			best = sibling
			fewest = len(own)
		}
	}
	if best != "" {
		c.changeBase(best, now.Tips[best], fmt.Sprintf("the branch is stacked on %s, which becomes its base", best))
	}
	return nil
}

// hadTipAmong reports whether one of the commits is the sibling's tip, or was before it moved on.
func (c *Case) hadTipAmong(ctx context.Context, sibling policy.Branch, tip oid.ID, commits []oid.ID) (bool, error) {
	if tip.IsZero() {
		return false, nil
	}
	if slices.Contains(commits, tip) {
		return true, nil
	}
	earlier, err := c.earlierVersions(ctx, sibling)
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(earlier, func(id oid.ID) bool { return slices.Contains(commits, id) }) {
		return false, nil
	}
	return true, c.ensure(ctx, tip)
}

// Unstack makes root the base of a stacked branch again, if the tip has nothing left
// of its sibling that root lacks. It reports whether it did.
func (c *Case) Unstack(ctx context.Context, tip oid.ID, root policy.Branch) (bool, error) {
	now, err := c.judge.Upstream.Branches(ctx, c.Run.Repository(), root)
	if err != nil {
		return false, err
	}
	rootTip := now.Tips[root]
	if rootTip.IsZero() {
		return false, nil
	}
	if err := c.ensure(ctx, rootTip, c.BaseTip()); err != nil {
		return false, err
	}
	// The sibling may have been amended or rewritten since the branch was stacked on it.
	earlier, err := c.judge.Store.Tips(ctx, c.Run.ID, store.BaseTip)
	if err != nil {
		return false, err
	}
	unmerged, err := c.Graph.Difference(ctx, []oid.ID{tip}, rootTip)
	if err != nil {
		return false, err
	}
	own, err := c.Graph.Difference(ctx, []oid.ID{tip}, append(c.readable(earlier), rootTip, c.BaseTip())...)
	if err != nil {
		return false, err
	}
	if len(own) < len(unmerged) {
		return false, nil
	}
	c.changeBase(root, rootTip, fmt.Sprintf("the branch has left %s, so %s becomes its base", c.Run.Base, root))
	return true, nil
}

func (c *Case) changeBase(base policy.Branch, tip oid.ID, why string) {
	c.retargeted = why
	c.Run.Base = base
	c.Run.BaseIsDefault = base == c.Branches.Default
	c.Branches.Tips[base] = tip
}
