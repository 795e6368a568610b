package judge

import (
	"context"
	"fmt"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// StackOn chooses the base of a branch that a sandbox has named itself: the one
// among its siblings that the tip is stacked on, if any.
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
	baseTip := c.BaseTip()
	if err := c.ensure(ctx, baseTip); err != nil {
		return err
	}
	all, err := c.Graph.Difference(ctx, []oid.ID{tip}, baseTip)
	if err != nil {
		return err
	}
	// The best sibling leaves the fewest commits as the tip's own, and then has the fewest that the tip lacks.
	best := stacking{own: len(all)}
	for _, sibling := range siblings {
		found, err := c.stacking(ctx, tip, namedTip{sibling, now.Tips[sibling]})
		if err != nil {
			return err
		}
		if found.own > 0 && (found.own < best.own || found.own == best.own && found.behind < best.behind) {
			best = found
		}
	}
	if best.base.branch == "" {
		return nil
	}
	c.retargeted = fmt.Sprintf("the branch is stacked on %s, which becomes its base", best.base.branch)
	c.Run.Base = best.base.branch
	c.Run.BaseIsDefault = false
	c.Branches.Tips[best.base.branch] = best.base.id
	return nil
}

type stacking struct {
	base   namedTip
	own    int // commits that only the tip has
	behind int // commits that only the base has
}

func (c *Case) stacking(ctx context.Context, tip oid.ID, base namedTip) (stacking, error) {
	if err := c.ensure(ctx, base.id); err != nil {
		return stacking{}, err
	}
	own, err := c.Graph.Difference(ctx, []oid.ID{tip}, c.BaseTip(), base.id)
	if err != nil {
		return stacking{}, err
	}
	behind, err := c.Graph.Difference(ctx, []oid.ID{base.id}, tip)
	return stacking{base, len(own), len(behind)}, err
}
