package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// evidence is a policy.History in the making.
type evidence struct {
	*Case
	question
	history policy.History

	sources []namedTip
	trusted []oid.ID // the sources' tips and the start state: what they reach passes

	atFault     bool // as far as the history goes, the push does not pass
	leansOnBase bool // it brings commits that pass only for being the base's

	// What all the copies of one rebase would otherwise ask again.
	changesOnBranch map[change]bool

	// Read only for a push that is at fault, or drops commits.
	own       ownCommits
	shownTips []oid.ID // of the branch and the base, as the run has seen them
}

// gather reads the run's commits beneath the new tip, and what the mirror and
// the store know about them.
func (c *Case) gather(ctx context.Context, q question) (*evidence, error) {
	sources, err := c.sources(ctx)
	if err != nil {
		return nil, err
	}
	if !c.BaseTip().IsZero() {
		c.seen[store.BaseTip] = c.BaseTip()
	}
	// A start commit that neither the mirror nor the pack holds is not in this history.
	startState := c.readable(slices.Concat(idsOf(c.start.Commits), c.start.Boundary))
	e := &evidence{Case: c, question: q, sources: sources, trusted: slices.Concat(tipIDs(sources), startState)}
	steps := []func(context.Context) error{e.readCommits, e.findOriginals, e.compareCopies, e.findOthers}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (e *evidence) readCommits(ctx context.Context) (err error) {
	tip := []oid.ID{e.update.New}
	e.history.Commits, err = e.log(ctx, tip, e.trusted...)
	if err != nil || e.wholeBranch {
		return err
	}
	fresh, err := e.set(ctx, tip, append(slices.Clip(e.trusted), e.settled)...)
	if err != nil {
		return err
	}
	e.history.Settled = policy.Set{}
	for _, commit := range e.history.Commits {
		e.history.Settled[commit.ID] = !fresh[commit.ID]
	}
	// The base is the first source.
	withoutBase, err := e.set(ctx, tip, append(slices.Clip(e.trusted[1:]), e.settled)...)
	e.leansOnBase = len(withoutBase) > len(fresh)
	return err
}

// findOriginals notes which commits of the start state are in the history as themselves.
func (e *evidence) findOriginals(ctx context.Context) error {
	originals := e.readable(idsOf(e.start.Originals()))
	present, err := e.Graph.FirstToReach(ctx, []oid.ID{e.update.New}, originals)
	if err != nil {
		return err
	}
	presentBefore, err := e.Graph.FirstToReach(ctx, []oid.ID{e.settled}, originals)
	if err != nil {
		return err
	}
	e.history.Present = policy.Set{}
	e.history.Returned = policy.Set{}
	for id := range present {
		_, wasPresent := presentBefore[id]
		e.history.Present[id] = true
		e.history.Returned[id] = !wasPresent && !e.settled.IsZero()
	}
	return nil
}

// findOthers looks for what people have done to the branch and to the base. Only
// a push that is at fault, or that drops commits, can touch their work.
func (e *evidence) findOthers(ctx context.Context) error {
	// An old id that is not the tip fails upstream, unless the branch gets there
	// first; so it is what the update would drop.
	old, err := e.stillThere(ctx, e.update.Old)
	if err != nil {
		return err
	}
	// A commit that only the pack has was never on the branch, and must not pass for a person's.
	old = slices.DeleteFunc(old, func(id oid.ID) bool { return !e.mirror.Has(id) })
	e.history.Dropped, err = e.set(ctx, old, append(slices.Clip(e.trusted), e.update.New)...)
	if err != nil {
		return err
	}
	e.atFault = e.rule.Judge(e.history).AtFault()
	if !e.atFault && len(e.history.Dropped) == 0 {
		return nil
	}
	baseTips, err := e.shown(ctx, store.BaseTip)
	if err != nil {
		return err
	}
	branchTips, err := e.shown(ctx, store.BranchTip)
	if err != nil {
		return err
	}
	branchTips = slices.Concat(branchTips, old, []oid.ID{e.Tip()})
	e.shownTips = slices.Concat(baseTips, branchTips)
	if err := e.findWithdrawn(ctx, baseTips); err != nil {
		return err
	}
	return e.findOutside(ctx, branchTips, slices.Concat(e.trusted, baseTips))
}

// shown returns the tips of one kind that the run has been shown.
func (e *evidence) shown(ctx context.Context, kind store.TipKind) ([]oid.ID, error) {
	tips, err := e.judge.Store.Tips(ctx, e.Run.ID, kind)
	if err != nil {
		return nil, err
	}
	return e.stillThere(ctx, tips...)
}

// findWithdrawn finds the commits that a force push, or a new base, has taken off the run's base.
func (e *evidence) findWithdrawn(ctx context.Context, baseTips []oid.ID) (err error) {
	e.history.Withdrawn, err = e.log(ctx, baseTips, e.trusted...)
	if err != nil {
		return err
	}
	e.history.Borrowed = policy.Set{}
	for _, commit := range e.history.Withdrawn {
		e.history.Borrowed[commit.ID] = true
	}
	return nil
}

// mayHoldOthersWork reports whether upstream's other branches could change the judgement.
func (e *evidence) mayHoldOthersWork() bool {
	if len(e.history.Outside) > 0 {
		return true
	}
	return e.atFault && slices.ContainsFunc(e.history.Commits, func(c *policy.Commit) bool {
		// The common fault is a tool's trailer on a commit that the run has just made.
		madeInRun := e.rule.Allows(c.Author) && c.AuthoredAt().After(e.Run.CreatedAt) && !e.mirror.Has(c.ID)
		return !e.history.Settled[c.ID] && !e.rule.MayPass(c) && !madeInRun
	})
}
