package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// CaptureStartState returns the start state of a run that is being created.
//
//	o───B───o───o   the base; B is the boundary
//	     \
//	      S───S   the branch: the start commits
func (c *Case) CaptureStartState(ctx context.Context) (policy.StartState, error) {
	tip := c.Tip()
	c.seen[store.BaseTip] = c.BaseTip()
	grants := api.Grants{Sources: slices.Concat(c.Policy.Sources, c.Run.Sources), Carry: c.Run.Carry}
	start, err := c.PinGrants(ctx, grants)
	if err != nil || tip.IsZero() && c.BaseTip() == c.defaultTip() {
		return start, err // so the usual run does not wait for a cold mirror
	}
	if err := c.ensure(ctx, tip, c.BaseTip(), c.defaultTip()); err != nil {
		return start, err
	}
	if err := c.checkUnrewritten(ctx); err != nil || tip.IsZero() {
		return start, err
	}
	commits, err := c.log(ctx, []oid.ID{tip}, c.BaseTip())
	if err != nil {
		return start, err
	}
	start.Tip = tip
	if len(commits) == 0 {
		start.Boundary = []oid.ID{tip}
	}
	listed := policy.Set{}
	for _, commit := range commits {
		for _, parent := range commit.Parents {
			if !listed[parent] {
				listed[parent] = true
				start.Boundary = append(start.Boundary, parent)
			}
		}
		original, err := c.original(ctx, commit)
		if err != nil {
			return start, err
		}
		listed[commit.ID] = true
		start.Commits = append(start.Commits, original)
	}
	return c.withoutForged(ctx, start)
}

// withoutForged deals with a branch to which a person has brought recorded commits,
// or a bot forged ones. They block no run, but neither does a run trust them: the
// branch's other commits are kept one by one, so that a rewrite reaches those beneath them.
func (c *Case) withoutForged(ctx context.Context, start policy.StartState) (policy.StartState, error) {
	found, err := c.judge.Store.RecordedAmong(ctx, c.Run.RepoID, idsOf(start.Commits))
	if err != nil || len(start.Commits) == 0 {
		return start, err
	}
	unvouched, err := c.unvouchedAtStart(ctx)
	if err != nil || len(found)+len(unvouched) == 0 {
		return start, err
	}
	recorded := policy.Set{}
	for _, commit := range found {
		recorded[commit.Commit] = true
	}
	c.foundByBot = slices.DeleteFunc(unvouched, func(id oid.ID) bool { return recorded[id] })
	byBot := setOf(c.foundByBot)
	for _, original := range start.Commits {
		if !recorded[original.ID] && !byBot[original.ID] {
			original.Droppable = true
			start.Kept = append(start.Kept, original)
		}
	}
	start.Commits = nil
	return start, nil
}

// PinGrants returns what grants add to a start state: the commits to carry, and
// the tips that the pull requests among the sources have now.
func (c *Case) PinGrants(ctx context.Context, grants api.Grants) (granted policy.StartState, err error) {
	for _, source := range grants.Sources {
		if ref, isPull := source.Pull(); isPull {
			tip, err := c.pinPull(ctx, ref)
			if err != nil {
				return granted, err
			}
			granted.PullTips = append(granted.PullTips, tip)
		}
	}
	for _, id := range grants.Carry {
		original, err := c.pinCarried(ctx, id)
		if err != nil {
			return granted, err
		}
		granted.Carry = append(granted.Carry, original)
	}
	return granted, nil
}

func (c *Case) pinPull(ctx context.Context, ref policy.Ref) (tip oid.ID, err error) {
	target := upstream.Target{Repo: c.Run.Repository()}
	err = c.judge.Upstream.List(ctx, target, []policy.Ref{ref}, func(listed gitwire.Listed) {
		if listed.Ref == ref {
			tip = listed.ID
		}
	})
	if err != nil {
		return tip, err
	}
	if tip.IsZero() {
		return tip, api.Invalidf("the source %s is no pull request of %s", ref, c.Run.Repo)
	}
	if err := c.ensure(ctx, tip, c.defaultTip()); err != nil {
		return tip, err
	}
	unmerged, err := c.Graph.Difference(ctx, []oid.ID{tip}, c.defaultTip())
	if err != nil {
		return tip, err
	}
	recorded, err := c.judge.Store.RecordedAmong(ctx, c.Run.RepoID, unmerged)
	if err != nil || len(recorded) == 0 {
		return tip, err
	}
	return tip, unrewritten(recorded[0], string(ref))
}

func (c *Case) pinCarried(ctx context.Context, id oid.ID) (policy.Original, error) {
	notACommit := api.Invalidf("carry lists %s, which is no commit of %s", id, c.Run.Repo)
	err := c.ensure(ctx, id)
	if errors.Is(err, mirror.ErrGone) || id.IsZero() {
		return policy.Original{}, notACommit
	}
	if err != nil {
		return policy.Original{}, err
	}
	commit, err := c.commit(id)
	if errors.Is(err, packfile.ErrMalformed) {
		return policy.Original{}, notACommit
	}
	if err != nil {
		return policy.Original{}, err
	}
	recorded, err := c.judge.Store.RecordedAmong(ctx, c.Run.RepoID, []oid.ID{id})
	if err != nil {
		return policy.Original{}, err
	}
	if len(recorded) > 0 {
		return policy.Original{}, api.Invalidf("carry lists %s, which run %s pushed with a foreign identity; "+
			"list the commit that its rewrite makes of it", id, recorded[0].Run)
	}
	return c.original(ctx, commit)
}
