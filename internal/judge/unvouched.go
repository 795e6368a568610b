package judge

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/explain"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// unvouchedAtStart returns the commits of the branch that its last run could not
// ship. The bot vouches for those that it lists in carry.
func (c *Case) unvouchedAtStart(ctx context.Context) ([]oid.ID, error) {
	earlier, err := c.judge.Store.LatestWriteRun(ctx, c.Run.RepoID, c.Run.Branch)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	granted := setOf(c.Run.Carry)
	found, err := c.unvouched(ctx, earlier, c.Tip(), func(id oid.ID) bool { return !granted[id] })
	if refusal := explain.Refusal(err); refusal != nil && refusal.Code == policy.Unavailable {
		return nil, api.Errorf(http.StatusServiceUnavailable, refusal.Code, "%s", refusal.Sentence())
	}
	return found, err
}

// unvouched looks at another run's branch by that run's rule. Of the commits that
// matter it returns, parents first, those that the door recorded, and those that a
// bot pushed under a name that is not its own. It asks GitHub only if there may be one.
func (c *Case) unvouched(
	ctx context.Context, run *store.Run, tip oid.ID, matters func(oid.ID) bool,
) ([]oid.ID, error) {
	e, err := c.evidenceFor(ctx, run)
	if err != nil {
		return nil, err
	}
	suspects, err := e.findSuspects(ctx, tip, matters)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	if e.allBranches == nil { // they may be those of a source that is not listed yet
		if err := e.listAllBranches(ctx); err != nil {
			return nil, err
		}
		suspects, err = e.findSuspects(ctx, tip, matters)
		if err != nil || len(suspects) == 0 {
			return nil, err
		}
	}
	if err := e.markPushesOfBots(ctx, tip); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(suspects, func(id oid.ID) bool { return !e.history.ByBot[id] && !e.own.recorded[id] }), nil
}

// evidenceFor begins a case for another run, on this run's base. Nothing of it is saved.
func (c *Case) evidenceFor(ctx context.Context, run *store.Run) (*evidence, error) {
	onBase := *run
	onBase.Base = c.Run.Base
	onBase.Sources = slices.Concat(run.Sources, c.Run.Sources)
	other, err := c.judge.Open(ctx, &onBase, c.mirror, c.Branches)
	if err != nil {
		return nil, err
	}
	start, err := c.judge.Store.StartState(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	other.Graph = c.Graph // the base's tip may be only in the pack
	other.setStart(start)
	return &evidence{Case: other}, nil
}

// findSuspects returns the commits that matter, and that have a name which someone must vouch for.
func (e *evidence) findSuspects(ctx context.Context, tip oid.ID, matters func(oid.ID) bool) ([]oid.ID, error) {
	sources, err := e.Case.sources(ctx)
	if err != nil {
		return nil, err
	}
	outer, err := e.outerTips(ctx, sources)
	if err != nil {
		return nil, err
	}
	e.trusted = slices.Concat(outer, e.readable(slices.Concat(idsOf(e.start.Commits), e.start.Boundary)))
	ids, err := e.Graph.Difference(ctx, []oid.ID{tip}, e.trusted...)
	if err != nil {
		return nil, err
	}
	var foreign []*policy.Commit
	for _, id := range ids {
		if !matters(id) || e.rule.InStartState(id) {
			continue
		}
		commit, err := e.commit(id)
		if err != nil {
			return nil, err
		}
		if !e.rule.Clean(commit) {
			foreign = append(foreign, commit)
		}
	}
	if len(foreign) == 0 {
		return nil, nil
	}
	if err := e.readOwn(ctx, foreign); err != nil {
		return nil, err
	}
	var suspects []oid.ID
	for _, commit := range foreign {
		passes, err := e.isPlainCopy(ctx, commit)
		if err != nil {
			return nil, err
		}
		if !passes && !e.own.forwarded[commit.ID] {
			suspects = append(suspects, commit.ID)
		}
	}
	return suspects, nil
}

// isPlainCopy reports whether the commit copies one of the start state with the same patch, and adds no name.
func (e *evidence) isPlainCopy(ctx context.Context, commit *policy.Commit) (bool, error) {
	if !e.rule.MayPass(commit) {
		return false, nil
	}
	if err := e.setPatches(ctx, commit); err != nil {
		return false, err
	}
	original, err := e.faithfulOriginal(ctx, commit, nil)
	return original != nil, err
}

// markPushesOfBots fills ByBot from the pushes past the door since the run began.
func (e *evidence) markPushesOfBots(ctx context.Context, tip oid.ID) error {
	if err := e.readByBot(ctx); err != nil {
		return err
	}
	pushes, err := e.activity(ctx)
	if errors.Is(err, errNoActivity) {
		return nil
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(pushes, func(push githubapp.Activity) bool { return push.After == tip }) {
		return explain.Unavailable("GitHub has not yet said who last pushed to " + policy.Escape(string(e.Run.Branch)))
	}
	if err := e.markUnlisted(ctx, pushes[len(pushes)-1]); err != nil {
		return err
	}
	door, err := e.judge.App.Bot(ctx)
	if err != nil {
		return err
	}
	for _, push := range slices.Backward(e.duringRun(pushes)) {
		// What the door pushed has been judged, maybe by a source that is gone now.
		if push.Actor.ID == door.ID {
			continue
		}
		if err := e.keepPush(ctx, push); err != nil {
			return err
		}
	}
	return nil
}

// markUnlisted takes for a bot's whatever came during the run, and before the oldest
// push that was listed. A sandbox can push until a workflow's push is off the list.
func (e *evidence) markUnlisted(ctx context.Context, oldest githubapp.Activity) error {
	if oldest.Before == e.Run.StartTip || oldest.Time.Before(e.Run.CreatedAt.Add(-clockSkew)) {
		return nil
	}
	before, err := e.stillThere(ctx, oldest.Before)
	if err != nil || len(before) == 0 {
		return err
	}
	unlisted, err := e.findSuspects(ctx, oldest.Before, func(oid.ID) bool { return true })
	for _, id := range unlisted {
		e.history.ByBot[id] = true
	}
	return err
}

// readByBot starts ByBot with the commits that the run found on its branch, and did not trust.
func (e *evidence) readByBot(ctx context.Context) error {
	ids, err := e.judge.Store.Tips(ctx, e.Run.ID, store.PushedByBot)
	e.history.ByBot = setOf(ids)
	return err
}
