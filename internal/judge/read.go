package judge

import (
	"context"
	"errors"

	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func (c *Case) commit(id oid.ID) (*policy.Commit, error) {
	if commit := c.commits[id]; commit != nil {
		return commit, nil
	}
	raw, err := c.Graph.Raw(id)
	if err != nil {
		return nil, err
	}
	commit, err := c.rule.ParseCommit(id, raw)
	if err != nil {
		return nil, err
	}
	c.commits[id] = commit
	return commit, nil
}

// log reads what include reaches and exclude does not, parents first.
func (c *Case) log(ctx context.Context, include []oid.ID, exclude ...oid.ID) ([]*policy.Commit, error) {
	ids, err := c.Graph.Difference(ctx, include, exclude...)
	if err != nil {
		return nil, err
	}
	if len(ids) > c.limits.Commits {
		return nil, c.limits.TooManyCommits()
	}
	commits := make([]*policy.Commit, len(ids))
	trailers := 0
	for i, id := range ids {
		commits[i], err = c.commit(id)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		trailers += max(len(commits[i].Trailers), len(commits[i].CoAuthors))
		if trailers > history.LinksPerCommit*c.limits.Commits {
			return nil, c.limits.TooManyCommits()
		}
	}
	return commits, nil
}

// set is log as a set of ids. It reads no commit, so it has no limit.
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

func idsOf(originals []policy.Original) []oid.ID {
	var ids []oid.ID
	for _, original := range originals {
		ids = append(ids, original.ID)
	}
	return ids
}

// patch returns what a commit changes, and sets its Patch.
func (c *Case) patch(ctx context.Context, commit *policy.Commit) (history.Patch, error) {
	if patch := c.patches[commit.ID]; patch != nil {
		return patch, nil
	}
	patch, err := c.Graph.Patch(ctx, commit.Links)
	if err != nil {
		return nil, err
	}
	// A patch has a line for each path, so only the first few are worth their memory.
	const maxCached = 64
	if len(c.patches) < maxCached {
		c.patches[commit.ID] = patch
	}
	commit.Patch = patch.ID()
	return patch, nil
}

// setPatches gives each commit its Patch.
func (c *Case) setPatches(ctx context.Context, commits ...*policy.Commit) error {
	for _, commit := range commits {
		if commit.Patch != "" {
			continue
		}
		if _, err := c.patch(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

// original pins a commit, so that its copies can be known.
func (c *Case) original(ctx context.Context, commit *policy.Commit) (policy.Original, error) {
	if err := c.setPatches(ctx, commit); err != nil {
		return policy.Original{}, err
	}
	raw, err := c.Graph.Raw(commit.ID)
	if err != nil {
		return policy.Original{}, err
	}
	return policy.NewOriginal(commit.ID, raw, commit.Patch)
}
