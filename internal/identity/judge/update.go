package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// JudgeUpdate judges the commits that an update of the run's branch would add to
// it, and looks for people's commits that it would drop.
func (c *Case) JudgeUpdate(ctx context.Context, update policy.Update) (*policy.Judgement, error) {
	if err := c.ensure(ctx, c.Tip()); err != nil {
		return nil, err
	}
	judgement, isUsual, err := c.judgeUsualUpdate(ctx, update)
	if isUsual || err != nil {
		return judgement, err
	}
	return c.judgeInFull(ctx, question{update: update, settled: c.Tip()})
}

// JudgeBranch judges all the run's commits that the tip reaches, pushed or not.
func (c *Case) JudgeBranch(ctx context.Context, tip oid.ID) (*policy.Judgement, error) {
	if err := c.ensure(ctx, c.Tip()); err != nil {
		return nil, err
	}
	return c.judgeInFull(ctx, question{update: policy.Update{Old: c.Tip(), New: tip}, wholeBranch: true})
}

// JudgeCommit judges one commit in its history, and none of those beneath it. Nothing counts as dropped.
func (c *Case) JudgeCommit(ctx context.Context, id oid.ID) (*policy.Judgement, error) {
	if err := c.ensure(ctx, c.Tip()); err != nil {
		return nil, err
	}
	return c.judgeInFull(ctx, question{update: policy.Update{New: id}, settled: c.Tip(), tipAlone: true})
}

// judgeUsualUpdate is the fast path, for clean commits on a new branch or straight
// on top of the old tip. It reads those commits alone. It only ever accepts, and
// leaves any other push to judgeInFull; a test holds that the two agree.
func (c *Case) judgeUsualUpdate(ctx context.Context, update policy.Update) (*policy.Judgement, bool, error) {
	base := c.BaseTip()
	creates := c.Tip().IsZero()
	switch {
	case update.New.IsZero() || update.Old != c.Tip() || base.IsZero():
		return nil, false, nil
	case creates && (!c.Run.StartTip.IsZero() || c.Run.Base != c.Branches.Default):
		return nil, false, nil // it may bring start commits back, or recorded ones through the base
	case creates:
		if err := c.ensure(ctx, base); err != nil {
			return nil, false, err
		}
		c.seen[store.BaseTip] = base
	case !c.Graph.Has(base):
		// The base is not worth a fetch. Without it, some of its commits may be
		// judged too, and this path accepts them only if they are clean anyway.
		base = oid.ID{}
	}
	commits, err := c.log(ctx, []oid.ID{update.New}, base, update.Old)
	if isLimit(err) {
		return nil, false, nil // they may be a source's
	}
	if err != nil {
		return nil, false, err
	}
	if slices.ContainsFunc(commits, func(commit *policy.Commit) bool { return !c.rule.Clean(commit) }) {
		return nil, false, nil
	}
	if !creates && !straightOnTop(commits, update) {
		return nil, false, nil
	}
	h := policy.HistoryOf(commits...)
	h.Tip = update.New
	return c.rule.Judge(h), true, nil
}

// straightOnTop reports whether the update brings these commits and no others, and drops none.
func straightOnTop(commits []*policy.Commit, update policy.Update) bool {
	onTop := policy.Set{update.Old: true}
	elsewhere := func(parent oid.ID) bool { return !onTop[parent] }
	for _, commit := range commits {
		if len(commit.Parents) == 0 || slices.ContainsFunc(commit.Parents, elsewhere) {
			return false
		}
		onTop[commit.ID] = true
	}
	return onTop[update.New]
}

func isLimit(err error) bool {
	_, ok := errors.AsType[*packfile.LimitError](err)
	return ok
}

// judgeInFull applies the general rule. Its stages each make a value, from the values before them:
//
//	local      what the pack and the mirror say
//	arrivals   who pushed to the branch past the door, by GitHub's activity
//	published  where else the commits and their originals are, by upstream's refs
//
// A push that brings and drops only the run's own commits needs the first alone.
func (c *Case) judgeInFull(ctx context.Context, q question) (*policy.Judgement, error) {
	c.Graph = c.Graph.Workspace()
	if err := c.readStart(ctx); err != nil {
		return nil, err
	}
	l, err := c.readOnCurrentSources(ctx, q)
	if err != nil {
		return nil, err
	}
	h := policy.HistoryOf(l.commits...)
	for i := range h.Commits {
		h.Commits[i].Settled = l.isSettled[h.Commits[i].ID]
	}
	if !l.isAllOwn(c.rule) {
		h, err = c.readFacts(ctx, l)
		if err != nil {
			return nil, err
		}
	}
	h.Tip = q.update.New
	h.WholeBranch = q.wholeBranch
	c.judgement = c.rule.Judge(h)
	return c.judgement, nil
}

// readFacts takes the later stages, and then holds the commits against what those found.
func (c *Case) readFacts(ctx context.Context, l *local) (h policy.History, err error) {
	shown, err := c.readShown(ctx, l)
	if err != nil {
		return h, err
	}
	a, err := c.readArrivals(ctx, c.Run, c.rule, c.Policy.OutsideCommits, shown.branch, tipIDs(l.sources))
	if err != nil {
		return h, err
	}
	if err := a.leaveToBase(ctx, c, shown.base); err != nil {
		return h, err
	}
	c.keep(a)
	if err := c.readOriginals(ctx, l); err != nil {
		return h, err
	}
	p, err := c.searchPublished(ctx, l, a, shown)
	if err != nil {
		return h, err
	}
	m, err := c.newMatcher(ctx, l, p)
	if err != nil {
		return h, err
	}
	h.Commits, err = m.factsOfCommits(ctx)
	if err != nil {
		return h, err
	}
	found, err := m.findLosses(ctx, h.Commits)
	h.Lost = found.lost
	h.Dropped = found.granted
	c.heirs = found.heirs
	return h, err
}

// readOnCurrentSources is readLocal, after finding out as much about the sources as the push needs.
func (c *Case) readOnCurrentSources(ctx context.Context, q question) (*local, error) {
	// A new branch has no pull request, and a deletion needs no base.
	mayAsk := !c.Tip().IsZero() && !q.update.New.IsZero() && !c.askedForPull
	if mayAsk && c.BaseTip().IsZero() {
		mayAsk = false
		if _, err := c.followOpenPull(ctx); err != nil {
			return nil, err
		}
	}
	if c.BaseTip().IsZero() && !q.update.New.IsZero() {
		return nil, &policy.Refusal{
			Code:   policy.BaseGone,
			Reason: fmt.Sprintf("this run's base, %s, is gone from upstream", policy.Escape(string(c.Run.Base))),
			Hints:  []string{"have the pull request retargeted, or ask the bot for a new run on another base"},
		}
	}
	l, err := c.readOnSources(ctx, q)
	if err != nil {
		return nil, err
	}
	baseMatters := l.leansOnBase || !l.isExplained(c.rule)
	if !mayAsk || !baseMatters || q.wholeBranch { // the rewrite has asked already
		return l, nil
	}
	// The pull request may have been retargeted. Asking takes a REST call.
	changed, err := c.followOpenPull(ctx)
	if changed {
		return c.readOnSources(ctx, q)
	}
	if err != nil && l.leansOnBase {
		return nil, err
	}
	return l, nil // with no answer, an unexplained push is judged on the base that is known
}

// readOnSources lists upstream's refs only if the sources that cost no request leave something unexplained.
func (c *Case) readOnSources(ctx context.Context, q question) (*local, error) {
	sources, err := c.readSources(ctx)
	if err != nil {
		return nil, err
	}
	if !c.BaseTip().IsZero() {
		c.seen[store.BaseTip] = c.BaseTip()
	}
	tainted, err := c.taintedInSources(ctx, q, sources)
	if err != nil {
		return nil, err
	}
	l, err := c.readLocal(ctx, q, sources, tainted)
	needsRefs := isLimit(err) || err == nil && !l.isExplained(c.rule)
	if c.refs != nil || !needsRefs {
		return l, err
	}
	if err := c.listRefs(ctx); err != nil {
		return nil, err
	}
	return c.readOnSources(ctx, q)
}
