package judge

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func (c *Case) commit(id oid.ID) (*policy.Commit, error) {
	if commit := c.parsed[id]; commit != nil {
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
	c.parsed[id] = commit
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
	return c.readAll(ctx, ids)
}

// readAll has no limit on their number, so it is for commits that upstream has had.
func (c *Case) readAll(ctx context.Context, ids []oid.ID) ([]*policy.Commit, error) {
	commits := make([]*policy.Commit, len(ids))
	trailers := 0
	for i, id := range ids {
		commit, err := c.commit(id)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		commits[i] = commit
		trailers += max(len(commit.Trailers), len(commit.CoAuthors))
		if trailers > history.LinksPerCommit*max(c.limits.Commits, len(ids)) {
			return nil, c.limits.TooManyCommits()
		}
	}
	return commits, nil
}

// set is log as a set of ids. It reads no commit, so it has no limit.
func (c *Case) set(ctx context.Context, include []oid.ID, exclude ...oid.ID) (policy.Set, error) {
	ids, err := c.Graph.Difference(ctx, include, exclude...)
	return lists.Set(ids), err
}

func idsOf(originals []policy.Original) []oid.ID {
	return lists.Map(originals, func(original policy.Original) oid.ID { return original.ID })
}

func commitIDs(commits []*policy.Commit) []oid.ID {
	return lists.Map(commits, func(commit *policy.Commit) oid.ID { return commit.ID })
}

func keysOf[Value any](byID map[oid.ID]Value) []oid.ID { return slices.Collect(maps.Keys(byID)) }

// patch returns what a commit changes.
func (c *Case) patch(ctx context.Context, commit *policy.Commit) (history.Patch, error) {
	if patch := c.patches[commit.ID]; patch != nil {
		return patch, nil
	}
	patch, err := c.Graph.Patch(ctx, commit.Links)
	if err != nil {
		return nil, err
	}
	// A patch has a line for each path, so only small ones are all worth their memory.
	const maxLarge, small = 64, 16
	if len(c.patches) < maxLarge || len(patch) <= small {
		c.patches[commit.ID] = patch
	}
	c.patchIDs[commit.ID] = patch.ID()
	return patch, nil
}

func (c *Case) patchID(ctx context.Context, commit *policy.Commit) (policy.Digest, error) {
	if c.patchIDs[commit.ID] == "" {
		if _, err := c.patch(ctx, commit); err != nil {
			return "", err
		}
	}
	return c.patchIDs[commit.ID], nil
}

// original pins a commit, so that its copies can be known. The caller must not change it.
func (c *Case) original(ctx context.Context, commit *policy.Commit) (*policy.Original, error) {
	if original := c.originals[commit.ID]; original != nil {
		return original, nil
	}
	patch, err := c.patchID(ctx, commit)
	if err != nil {
		return nil, err
	}
	raw, err := c.Graph.Raw(commit.ID)
	if err != nil {
		return nil, err
	}
	original, err := policy.NewOriginal(commit.ID, raw, patch)
	if err != nil {
		return nil, err
	}
	c.originals[commit.ID] = &original
	return &original, nil
}

// readOriginals fetches the start state's commits that the mirror lacks, if the push may copy one.
func (c *Case) readOriginals(ctx context.Context, l *local) error {
	if !slices.ContainsFunc(slices.Concat(l.commits, l.dropped), c.rule.MayCarry) {
		return nil
	}
	start := c.rule.Start
	tips := append(idsOf(start.Kept), start.Tip) // one fetch of the start tip brings all the start commits
	abroad := map[policy.RepoName][]oid.ID{}
	for _, original := range start.Carry {
		if original.Repo == "" {
			tips = append(tips, original.ID)
		} else {
			abroad[original.Repo] = append(abroad[original.Repo], original.ID)
		}
	}
	for repo, ids := range abroad {
		scope, err := c.judge.Repos.Scope(ctx, c.Run, repo)
		if err == nil {
			err = c.borrow(ctx, scope.Target, ids)
		}
		if err != nil && !isOutOfReach(err) {
			return err
		}
	}
	_, err := c.stillThere(ctx, tips...)
	return err
}

// recordedAmong returns the run that recorded each of those commits which the door has let through in record mode.
func (c *Case) recordedAmong(ctx context.Context, commits []*policy.Commit) (map[oid.ID]api.RunID, error) {
	found, err := c.judge.Store.RecordedAmong(ctx, c.Run.RepoID, commitIDs(commits))
	runs := map[oid.ID]api.RunID{}
	for _, recorded := range slices.Backward(found) {
		runs[recorded.Commit] = recorded.Run
	}
	return runs, err
}
