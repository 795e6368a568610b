package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// ownCommits are the commits that came through the door with a name that is not the run's.
type ownCommits struct {
	forwarded policy.Set // observed, or copies of a source's
	recorded  policy.Set // with copies that people have made of them
}

// isOwn reports whether the commit is the run's to mend or drop, and not someone's
// published work. One that is not, and is on the branch, came past the door.
func (e *evidence) isOwn(c *policy.Commit) bool {
	madeInSandbox := c.Committer == e.Run.Committer && (e.rule.Allows(c.Author) || e.rule.MayCarry(c))
	return madeInSandbox && c.Malformed == "" || e.own.forwarded[c.ID] || e.own.recorded[c.ID]
}

// readOwn finds which of the commits are in ownCommits.
func (e *evidence) readOwn(ctx context.Context, commits []*policy.Commit) error {
	if e.own.forwarded == nil {
		forwarded, err := e.judge.Store.Tips(ctx, e.Run.ID, store.Forwarded)
		if err != nil {
			return err
		}
		e.own = ownCommits{forwarded: setOf(forwarded), recorded: setOf(e.rebasedRecorded)}
	}
	var ids []oid.ID
	for _, commit := range commits {
		if !e.rule.Clean(commit) {
			ids = append(ids, commit.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	anywhere, err := e.judge.Store.RecordedAmong(ctx, e.Run.RepoID, ids)
	if err != nil {
		return err
	}
	onBranch, err := e.judge.Store.RecordedOn(ctx, e.Run.RepoID, e.Run.Branch)
	if err != nil {
		return err
	}
	copies, err := matchRecorded(e.Graph, onBranch, ids)
	for _, recorded := range slices.Concat(anywhere, copies) {
		e.own.recorded[recorded.Commit] = true
	}
	return err
}

// findOutside finds the commits that people have pushed to the branch past the door.
func (e *evidence) findOutside(ctx context.Context, branchTips, accounted []oid.ID) error {
	onBranch, err := e.log(ctx, branchTips, accounted...)
	if err != nil {
		return err
	}
	if err := e.readOwn(ctx, slices.Concat(onBranch, e.history.Commits)); err != nil {
		return err
	}
	if err := e.readByBot(ctx); err != nil {
		return err
	}
	mustStay := policy.Set{}
	for _, original := range e.start.Kept {
		mustStay[original.ID] = !original.Droppable
	}
	for _, commit := range onBranch {
		isOutside := !e.isOwn(commit) && !e.rule.InStartState(commit.ID)
		// A kept commit is still a person's, and so is the run's rebase of it.
		standsForKept := mustStay[commit.ID] || len(mustStay) > 0 &&
			slices.ContainsFunc(e.rule.OriginalsOf(commit), func(o *policy.Original) bool { return mustStay[o.ID] })
		if isOutside || standsForKept && e.history.Dropped[commit.ID] {
			e.history.Outside = append(e.history.Outside, commit)
		}
	}
	if len(e.history.Outside) == 0 {
		return nil
	}
	e.atFault = true
	if !e.Tip().IsZero() {
		e.seen[store.BranchTip] = e.Tip()
	}
	e.history.Upstream, err = e.log(ctx, []oid.ID{e.Tip()}, accounted...)
	if err != nil {
		return err
	}
	return e.setPatches(ctx, slices.Concat(e.history.Commits, e.history.Outside, e.history.Upstream)...)
}

// keptPush is the commits that joined the start state from one push past the door.
type keptPush struct {
	pusher  policy.Account
	commits []policy.Original
}

// keepOutsideCommits asks GitHub who pushed the outside commits, and adds to the
// start state those that may stay. It reports whether that has explained any.
func (e *evidence) keepOutsideCommits(ctx context.Context) (bool, error) {
	isNew := func(c *policy.Commit) bool { return !e.isOwn(c) && !e.rule.InStartState(c.ID) }
	if e.Policy.OutsideCommits != config.KeepOutside || !slices.ContainsFunc(e.history.Outside, isNew) {
		return false, nil
	}
	pushes, err := e.activity(ctx)
	if err != nil && !errors.Is(err, errNoActivity) {
		return false, err
	}
	for _, push := range slices.Backward(e.duringRun(pushes)) {
		if err := e.keepPush(ctx, push); err != nil {
			return false, err
		}
	}
	e.history.PusherUnknown = slices.ContainsFunc(e.history.Outside, func(c *policy.Commit) bool {
		return isNew(c) && !e.history.ByBot[c.ID]
	})
	return len(e.kept)+len(e.rebasedRecorded) > 0, nil
}

var errNoActivity = errors.New("this GitHub does not say who pushed")

// activity returns the moves of the branch, newest first.
func (e *evidence) activity(ctx context.Context) ([]githubapp.Activity, error) {
	if err := e.judge.Repos.Spend(e.Run.Payer()); err != nil {
		return nil, err
	}
	pushes, err := e.judge.App.Activity(ctx, e.Run.Repository(), e.Run.Branch)
	if _, refused := errors.AsType[*githubapp.RefusedError](err); refused || errors.Is(err, githubapp.ErrNotFound) {
		return nil, errNoActivity
	}
	if err != nil {
		return nil, fmt.Errorf("ask who pushed to the branch: %w", err)
	}
	return pushes, nil
}

// clockSkew is how far GitHub's clock may be behind the door's.
const clockSkew = 10 * time.Minute

// duringRun keeps the moves since the run began for which GitHub names a pusher.
func (e *evidence) duringRun(pushes []githubapp.Activity) []githubapp.Activity {
	// The clocks may differ, so the run's start is found by its tip where that can be done.
	start := slices.IndexFunc(pushes, func(push githubapp.Activity) bool {
		return push.After == e.Run.StartTip && !push.Time.After(e.Run.CreatedAt)
	})
	if start >= 0 {
		pushes = pushes[:start]
	}
	return slices.DeleteFunc(pushes, func(push githubapp.Activity) bool {
		return push.Time.Before(e.Run.CreatedAt.Add(-clockSkew)) || push.After.IsZero() || push.Actor.ID == 0
	})
}

// keepPush goes through the commits that one push added to the branch.
func (e *evidence) keepPush(ctx context.Context, push githubapp.Activity) error {
	if _, err := e.stillThere(ctx, push.After, push.Before); err != nil {
		return err
	}
	if !e.mirror.Has(push.After, push.Before) {
		return nil // nobody can tell any more what it added
	}
	added, err := e.log(ctx, []oid.ID{push.After}, append(slices.Clip(e.trusted), push.Before)...)
	if err != nil {
		return err
	}
	replaced, err := e.log(ctx, []oid.ID{push.Before}, append(slices.Clip(e.trusted), push.After)...)
	if err != nil {
		return err
	}
	if err := e.readOwn(ctx, slices.Concat(added, replaced)); err != nil {
		return err
	}
	replacedByWork := map[policy.Work]*policy.Commit{}
	for _, commit := range slices.Backward(replaced) {
		replacedByWork[commit.Work()] = commit
	}
	kept := keptPush{pusher: push.Actor}
	for _, commit := range added {
		if e.rule.InStartState(commit.ID) || e.history.ByBot[commit.ID] {
			continue
		}
		if e.isOwn(commit) {
			e.history.ByBot[commit.ID], err = e.isImitation(ctx, push, commit)
			if err != nil {
				return err
			}
			continue
		}
		original, keep, err := e.decideOutside(ctx, push, commit, replacedByWork[commit.Work()])
		if err != nil {
			return err
		}
		if keep {
			kept.commits = append(kept.commits, original)
		}
	}
	if len(kept.commits) > 0 {
		e.kept = append(e.kept, kept)
		start := e.start
		start.Add(policy.StartState{Kept: kept.commits})
		e.setStart(start)
	}
	return nil
}

// isImitation reports whether a commit that looks like the run's own has a name that
// the door never judged, because another bot pushed it. A workflow can write any committer.
func (e *evidence) isImitation(ctx context.Context, push githubapp.Activity, commit *policy.Commit) (bool, error) {
	if !push.ActorIsBot || e.rule.Clean(commit) || e.own.forwarded[commit.ID] || e.own.recorded[commit.ID] {
		return false, nil
	}
	door, err := e.judge.App.Bot(ctx)
	if err != nil || push.Actor.ID == door.ID {
		return false, err
	}
	if err := e.setPatches(ctx, commit); err != nil {
		return false, err
	}
	copied, err := e.faithfulOriginal(ctx, commit, nil)
	domain := e.judge.Config.For(ctx).GitHub.NoreplyDomain
	return !e.rule.BotMayPush(commit, push.Actor, domain, copied), err
}

// decideOutside says whether a commit that was pushed past the door is kept.
// earlier is the commit that it replaced, as in a rebase, or nil.
func (e *evidence) decideOutside(
	ctx context.Context, push githubapp.Activity, commit, earlier *policy.Commit,
) (original policy.Original, keep bool, err error) {
	// Whoever rebases a branch does not vouch for the names that were on it.
	switch {
	case earlier == nil:
	case e.own.recorded[earlier.ID]:
		e.own.recorded[commit.ID] = true
		e.rebasedRecorded = append(e.rebasedRecorded, commit.ID)
		return original, false, nil
	case !e.rule.InStartState(earlier.ID) && (!e.isOwn(earlier) || e.history.ByBot[earlier.ID]):
		e.history.ByBot[commit.ID] = e.history.ByBot[earlier.ID]
		return original, false, nil
	}
	original, err = e.original(ctx, commit)
	if err != nil {
		return original, false, err
	}
	copied, err := e.faithfulOriginal(ctx, commit, earlier)
	if err != nil {
		return original, false, err
	}
	domain := e.judge.Config.For(ctx).GitHub.NoreplyDomain
	if push.ActorIsBot && !e.rule.BotMayPush(commit, push.Actor, domain, copied) {
		e.history.ByBot[commit.ID] = true
		return original, false, nil
	}
	original.Droppable = len(commit.Parents) > 1 || copied != nil
	return original, true, nil
}

// faithfulOriginal returns the commit of the branch that a commit copies with the same patch, or nil.
func (e *evidence) faithfulOriginal(ctx context.Context, commit, earlier *policy.Commit) (*policy.Original, error) {
	candidates := e.rule.OriginalsOf(commit)
	if earlier != nil {
		original, err := e.original(ctx, earlier)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, &original)
	}
	for _, original := range candidates {
		if commit.Copies(original) && commit.Patch == original.Patch {
			return original, nil
		}
	}
	return nil, nil
}
