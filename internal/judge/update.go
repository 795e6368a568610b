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
	return c.judgeInFull(ctx, question{update: policy.Update{New: tip}, wholeBranch: true})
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
	return c.rule.Judge(policy.History{Commits: commits}), true, nil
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

// question is what judgeInFull is asked.
type question struct {
	update      policy.Update
	settled     oid.ID // what it reaches is not judged again
	wholeBranch bool
}

// judgeInFull applies the general rule. Each step asks upstream or GitHub for
// more, so it is taken only if the evidence so far leaves something unexplained.
func (c *Case) judgeInFull(ctx context.Context, q question) (*policy.Judgement, error) {
	start, err := c.judge.Store.StartState(ctx, c.Run.ID)
	if err != nil {
		return nil, err
	}
	c.setStart(start)
	e, err := c.gatherOnCurrentBase(ctx, q)
	if err != nil {
		return nil, err
	}
	if c.allBranches == nil && e.mayHoldOthersWork() {
		if err := c.listAllBranches(ctx); err != nil {
			return nil, err
		}
		e, err = c.gather(ctx, q)
		if err != nil {
			return nil, err
		}
	}
	explainedSome, err := e.keepOutsideCommits(ctx)
	if err != nil {
		return nil, err
	}
	if explainedSome {
		earlier := e.history
		e, err = c.gather(ctx, q)
		if err != nil {
			return nil, err
		}
		e.history.ByBot = earlier.ByBot
		e.history.PusherUnknown = earlier.PusherUnknown
	}
	if err := e.checkSourcesForRecorded(ctx); err != nil {
		return nil, err
	}
	if e.atFault {
		if err := e.findPublished(ctx); err != nil {
			return nil, err
		}
	}
	if e.atFault || len(e.history.Outside) > 0 {
		e.findAmendedMerges(ctx)
	}
	judgement, err := e.applyRule(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.checkSiblings(ctx, judgement); err != nil {
		return nil, err
	}
	c.foreignAuthors = policy.Set{}
	for _, finding := range slices.Concat(judgement.Findings, judgement.Observed) {
		if finding.Field == policy.Author {
			c.foreignAuthors[finding.Commit] = true
		}
	}
	return judgement, nil
}

// gatherOnCurrentBase is gather, after following the pull request if it was
// retargeted. That takes a REST call, so it is asked only where the answer matters.
func (c *Case) gatherOnCurrentBase(ctx context.Context, q question) (*evidence, error) {
	// A new branch has no pull request, and a deletion needs no base. The rewrite has asked already.
	mayAsk := !c.Tip().IsZero() && !q.update.New.IsZero() && !q.wholeBranch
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
	e, err := c.gather(ctx, q)
	if isLimit(err) && c.allBranches == nil { // the commits may be those of a source that is not listed yet
		if err := c.listAllBranches(ctx); err != nil {
			return nil, err
		}
		e, err = c.gather(ctx, q)
	}
	if err != nil || !mayAsk || !e.leansOnBase && !e.atFault {
		return e, err
	}
	changed, err := c.followOpenPull(ctx)
	if changed {
		return c.gather(ctx, q)
	}
	if err != nil && e.leansOnBase {
		return nil, err
	}
	return e, nil // with no answer, a push at fault is at fault on the base that is known
}
