package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// placedTip is a tip, and the ref that has it, if one is known.
type placedTip struct {
	place policy.Source
	id    oid.ID
}

func tipOf(branch policy.Branch, id oid.ID) placedTip { return placedTip{policy.Source(branch), id} }

// branch is for a tip that is a branch's.
func (t placedTip) branch() policy.Branch { return policy.Branch(t.place) }

func tipIDs(tips []placedTip) []oid.ID {
	return lists.Map(tips, func(tip placedTip) oid.ID { return tip.id })
}

// listRefs lets the case see upstream's other branches, and so all of the run's sources, and then its tags.
func (c *Case) listRefs(ctx context.Context) error {
	if c.refs != nil {
		return nil
	}
	tips := []placedTip{}
	target := upstream.Target{Repo: c.Run.Repository()}
	err := c.judge.Upstream.List(ctx, target, upstream.BranchesAndTags, func(listed gitwire.Listed) {
		// A symbolic ref could stand for the run's own branch.
		if listed.Ref != c.Run.Branch.Ref() && listed.Target == "" {
			tips = append(tips, placedTip{policy.SourceAt("", listed.Ref), listed.ID})
		}
	})
	if err != nil {
		return err
	}
	if _, err := c.stillThere(ctx, tipIDs(tips)...); err != nil {
		return err
	}
	for i, tip := range tips {
		if _, _, isTag := tip.place.Pinned(); isTag || !c.Graph.Has(tip.id) {
			tips[i].id = c.Graph.Peel(tip.id)
		}
	}
	c.refs = slices.DeleteFunc(tips, func(tip placedTip) bool { return tip.id.IsZero() })
	return nil
}

// readSources returns the tips whose history the run may bring as it is. Until
// listRefs is called, those are only the ones that cost no request.
func (c *Case) readSources(ctx context.Context) ([]placedTip, error) {
	sources := []placedTip{tipOf(c.Run.Base, c.BaseTip()), tipOf(c.Branches.Default, c.defaultTip())}
	if err := c.ensure(ctx, tipIDs(sources)...); err != nil {
		return nil, err
	}
	pullTips, err := c.stillThere(ctx, c.rule.Start.PullTips...)
	if err != nil {
		return nil, err
	}
	for _, id := range pullTips {
		sources = append(sources, placedTip{id: id})
	}
	for _, tip := range c.refs {
		branch := tip.branch()
		_, _, isTag := tip.place.Pinned()
		if isTag || branch == c.Run.Base || branch == c.Branches.Default || !c.isSource(branch) {
			continue
		}
		sources = append(sources, tip)
	}
	return sources, nil
}

func (c *Case) isSource(branch policy.Branch) bool {
	matches := func(source policy.Source) bool { return source.Matches(branch) }
	return policy.Guarded{Default: c.Branches.Default, Protected: c.Policy.ProtectedBranches}.Has(branch) ||
		slices.ContainsFunc(c.Policy.Sources, matches) ||
		slices.ContainsFunc(c.Run.Sources, matches)
}

// TipWith returns the first tip that reaches a commit, of those that the case has seen, or zero.
func (c *Case) TipWith(ctx context.Context, id oid.ID) (oid.ID, error) {
	tips := c.readable(slices.Concat([]oid.ID{c.defaultTip(), c.BaseTip()}, tipIDs(c.refs), c.rule.Start.PullTips))
	first, err := c.Graph.FirstToReach(ctx, tips, []oid.ID{id})
	if i, found := first[id]; found {
		return tips[i], nil
	}
	return oid.ID{}, err
}
