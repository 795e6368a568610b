package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A sibling is another branch that the run's token writes. It can be the run's
// base or a source, but the sandbox decides what is on it, so it vouches for less.

// group returns the write runs in this repository that the run's token reaches or has reached.
func (c *Case) group(ctx context.Context) ([]*store.Run, error) {
	if c.groupRuns != nil || !c.Run.ShareToken && !c.Run.SharesToken {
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
	if err != nil || latestOn(group, c.Run.Base) == nil {
		return []oid.ID{c.BaseTip()}, err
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
func (c *Case) outerTips(ctx context.Context, sources []namedTip) ([]oid.ID, error) {
	group, err := c.group(ctx)
	if err != nil {
		return nil, err
	}
	bases, err := c.outerBases(ctx)
	isSibling := func(source namedTip) bool { return latestOn(group, source.branch) != nil }
	return slices.Concat(bases, tipIDs(slices.DeleteFunc(slices.Clone(sources), isSibling))), err
}

// checkSiblings refuses a commit, or a copy of one, that passes only because a
// sibling has it, and that the sibling's own run could not ship.
func (e *evidence) checkSiblings(ctx context.Context, judgement *policy.Judgement) error {
	group, err := e.group(ctx)
	if err != nil || len(group) == 0 || e.update.New.IsZero() {
		return err
	}
	brought, err := e.Graph.Difference(ctx, []oid.ID{e.update.New}, e.defaultTip(), e.settled)
	if err != nil {
		return err
	}
	// For each commit that the push may lean on, the one of the push that is or copies it.
	pushed := map[oid.ID]oid.ID{}
	for _, id := range brought {
		pushed[id] = id
	}
	for _, carried := range judgement.Carried {
		pushed[carried.Original] = carried.Commit
	}
	matters := func(id oid.ID) bool { return !pushed[id].IsZero() && !e.rule.InStartState(id) }
	for _, source := range e.sources {
		sibling := latestOn(group, source.branch)
		if sibling == nil || e.upstreamTip(source).IsZero() {
			continue
		}
		found, err := e.unvouched(ctx, sibling, e.upstreamTip(source), matters)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			forgery := found[len(found)-1]
			return e.forgedOnSibling(ctx, pushed[forgery], forgery, source.branch)
		}
	}
	return nil
}

// forgedOnSibling refuses a commit that is the forgery, or copies it.
func (e *evidence) forgedOnSibling(ctx context.Context, id, forgery oid.ID, sibling policy.Branch) error {
	commit, err := e.commit(id)
	if err != nil {
		return err
	}
	merges, err := e.AmendedMergesIn(ctx, e.update.New, id, e.defaultTip())
	if err != nil {
		return err
	}
	var original oid.ID
	if _, differs := e.history.Differences[id]; differs {
		original = forgery
	}
	drop := policy.DropCommand(commit, original, merges)
	return &policy.Refusal{
		Code: policy.OthersCommit,
		Reason: fmt.Sprintf("%s comes from %s, and has a name that nobody who pushed it there can vouch for",
			id.Short(), policy.Escape(string(sibling))),
		Hints: []string{"drop the commit: `" + drop + "`, then push with --force-with-lease"},
	}
}
