package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// namedTip is a tip, and the branch that it is the tip of, if any.
type namedTip struct {
	branch policy.Branch
	id     oid.ID
}

func tipIDs(tips []namedTip) []oid.ID {
	ids := make([]oid.ID, len(tips))
	for i, tip := range tips {
		ids[i] = tip.id
	}
	return ids
}

func unnamed(ids ...oid.ID) []namedTip {
	tips := make([]namedTip, len(ids))
	for i, id := range ids {
		tips[i].id = id
	}
	return tips
}

// listAllBranches lets the case see every branch of upstream, and so all of the run's sources.
func (c *Case) listAllBranches(ctx context.Context) error {
	tips := []namedTip{}
	target := upstream.Target{Repo: c.Run.Repository()}
	err := c.judge.Upstream.List(ctx, target, []policy.Ref{"refs/heads/"}, func(listed gitwire.Listed) {
		// A symbolic ref could stand for the run's own branch.
		if branch, ok := listed.Ref.Branch(); ok && branch != c.Run.Branch && listed.Target == "" {
			tips = append(tips, namedTip{branch, listed.ID})
		}
	})
	if err != nil {
		return err
	}
	there, err := c.stillThere(ctx, tipIDs(tips)...)
	if err != nil {
		return err
	}
	readable := setOf(there)
	c.allBranches = slices.DeleteFunc(tips, func(tip namedTip) bool { return !readable[tip.id] })
	return nil
}

// sources returns the tips whose history the run may bring as it is. Until
// listAllBranches is called, those are only the ones that cost no request.
func (c *Case) sources(ctx context.Context) ([]namedTip, error) {
	sources := []namedTip{{c.Run.Base, c.BaseTip()}, {c.Branches.Default, c.defaultTip()}}
	if err := c.ensure(ctx, tipIDs(sources)...); err != nil {
		return nil, err
	}
	pullTips, err := c.stillThere(ctx, c.start.PullTips...)
	if err != nil {
		return nil, err
	}
	sources = append(sources, unnamed(pullTips...)...)
	for _, tip := range c.allBranches {
		if c.isSource(tip.branch) && tip.branch != c.Run.Base && tip.branch != c.Branches.Default {
			sources = append(sources, tip)
		}
	}
	return sources, nil
}

func (c *Case) isSource(branch policy.Branch) bool {
	matches := func(source policy.Source) bool { return source.Matches(branch) }
	return policy.Guarded{Default: c.Branches.Default, Protected: c.Policy.ProtectedBranches}.Has(branch) ||
		slices.ContainsFunc(c.Policy.Sources, matches) ||
		slices.ContainsFunc(c.Run.Sources, matches)
}
