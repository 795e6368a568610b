package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// JudgeUpdate judges the commits that an update of the run's branch would add to it,
// and looks for people's commits that it would drop.
func (c *Case) JudgeUpdate(ctx context.Context, u policy.Update) (*policy.Judgement, error) {
	if err := c.ensure(ctx, c.Tip()); err != nil {
		return nil, err
	}
	if plain, err := c.plainPush(ctx, u); plain != nil || err != nil {
		return plain, err
	}
	// A pull request's base matters only to a push that leans on the base or is
	// at fault, so only those cost a REST call.
	askedPull := c.Tip().IsZero() || u.New.IsZero()
	if c.BaseTip().IsZero() && !askedPull {
		if _, err := c.followOpenPull(ctx); err != nil {
			return nil, err
		}
		askedPull = true
	}
	for {
		e, err := c.gather(ctx, u, c.Tip())
		if err != nil {
			return nil, err
		}
		if !askedPull && (e.leansOnBase || e.atFault()) {
			askedPull = true
			changed, err := c.followOpenPull(ctx)
			if changed {
				continue
			} else if err != nil && e.leansOnBase {
				return nil, err
			}
		}
		return e.conclude(ctx)
	}
}

// plainPush judges the usual push, clean commits on a new branch or straight on
// top of the old tip, at a cost that depends on those commits alone. For any
// other push it returns nil.
func (c *Case) plainPush(ctx context.Context, u policy.Update) (*policy.Judgement, error) {
	base, creates := c.BaseTip(), c.Tip().IsZero()
	switch {
	case u.New.IsZero() || u.Old != c.Tip() || base.IsZero() || creates && !c.Run.StartTip.IsZero():
		return nil, nil
	case creates && c.Run.Base != c.Branches.Default: // see checkBase
		return nil, nil
	case creates:
		if err := c.ensure(ctx, base); err != nil {
			return nil, err
		}
		c.seen[store.BaseTip] = base
	case !c.Graph.Has(base):
		base = oid.ID{} // no need to fetch it: were some of these commits the base's, they are clean too
	}
	commits, err := c.commits(ctx, []oid.ID{u.New}, base, u.Old)
	if err != nil {
		return nil, err
	}
	rule := c.rule(policy.StartState{})
	onTop := policy.Set{u.Old: true}
	for _, commit := range commits {
		elsewhere := len(commit.Parents) == 0 || slices.ContainsFunc(commit.Parents, func(p oid.ID) bool { return !onTop[p] })
		if !rule.Clean(commit) || elsewhere && !creates {
			return nil, nil
		}
		onTop[commit.ID] = true
	}
	if !creates && !onTop[u.New] {
		return nil, nil
	}
	return rule.Judge(policy.History{Commits: commits}), nil
}

// JudgeBranch judges all the run's commits that the tip reaches, pushed or not.
func (c *Case) JudgeBranch(ctx context.Context, tip oid.ID) (*policy.Judgement, error) {
	if err := c.ensure(ctx, c.Tip()); err != nil {
		return nil, err
	}
	e, err := c.gather(ctx, policy.Update{New: tip}, oid.ID{})
	if err != nil {
		return nil, err
	}
	e.history.Settled = nil
	return e.conclude(ctx)
}

// ensure makes tips that upstream has just listed readable.
func (c *Case) ensure(ctx context.Context, tips ...oid.ID) error {
	return c.mirror.Ensure(ctx, slices.DeleteFunc(tips, c.Graph.Has)...)
}

func (c *Case) rule(start policy.StartState) *policy.Rule {
	return &policy.Rule{
		Author: c.Run.Author, Bot: c.Run.Committer, Start: start,
		SamePatch: c.Policy.SamePatch, RewriteOutside: c.Policy.RewriteOutside,
	}
}

// commits reads what include reaches and exclude does not, parents first.
func (c *Case) commits(ctx context.Context, include []oid.ID, exclude ...oid.ID) ([]*policy.Commit, error) {
	limits := c.limits
	ids, err := c.Graph.Difference(ctx, include, exclude...)
	if err != nil {
		return nil, err
	} else if len(ids) > limits.Commits {
		return nil, limits.TooManyCommits()
	}
	commits, coAuthors := make([]*policy.Commit, len(ids)), 0
	for i, id := range ids {
		if commits[i], err = c.Graph.Commit(id); err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		if coAuthors += len(commits[i].CoAuthors); coAuthors > history.LinksPerCommit*limits.Commits {
			return nil, limits.TooManyCommits()
		}
	}
	return commits, nil
}

// set is Difference as a set.
func (c *Case) set(ctx context.Context, include []oid.ID, exclude ...oid.ID) (policy.Set, error) {
	ids, err := c.Graph.Difference(ctx, include, exclude...)
	return setOf(ids), err
}

func setOf(ids []oid.ID) policy.Set {
	set := make(policy.Set, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
