package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// PinGrants returns what grants add to a start state: the commits to carry and to drop, and
// the tips that pull requests, tags and other repositories' branches among the sources have now.
func (c *Case) PinGrants(ctx context.Context, grants api.Grants) (granted policy.StartState, err error) {
	defer c.Close()
	for _, source := range grants.Sources {
		if err := c.pinSource(ctx, source, &granted); err != nil {
			return granted, err
		}
	}
	for _, id := range grants.Carry {
		original, err := c.pinCarried(ctx, id)
		if err != nil {
			return granted, err
		}
		granted.Carry = append(granted.Carry, original)
	}
	for _, id := range grants.Drop {
		drop, err := c.pinDropped(ctx, id)
		if err != nil {
			return granted, err
		}
		granted.Drop = append(granted.Drop, drop)
	}
	return granted, nil
}

func (c *Case) pinSource(ctx context.Context, source policy.Source, granted *policy.StartState) error {
	repo, ref, isPinned := source.Pinned()
	if !isPinned {
		return nil
	}
	target := upstream.Target{Repo: c.Run.Repository()}
	if repo != "" {
		scope, err := c.judge.Repos.Scope(ctx, c.Run, repo)
		if isOutOfReach(err) {
			return api.Invalidf("the source %s is in a repository that this run may not read; add it to read_repos", source)
		}
		if err != nil {
			return err
		}
		target = scope.Target
	}
	var tip oid.ID
	err := c.judge.Upstream.List(ctx, target, []policy.Ref{ref}, func(listed gitwire.Listed) {
		if listed.Ref == ref {
			tip = listed.ID
		}
	})
	switch {
	case err != nil && !isOutOfReach(err):
		return err
	case tip.IsZero():
		return api.Invalidf("the source %s is no pull request, tag or branch of %s", source, target.Name)
	case target.ID != c.Run.RepoID:
		tip, err = c.peelAbroad(ctx, target, tip)
		granted.OuterTips = append(granted.OuterTips, policy.OuterTip{Source: policy.SourceAt(target.Name, ref), ID: tip})
	case ref == c.Run.Branch.Ref():
		return api.Invalidf("the source %s is this run's own branch", source)
	default:
		tip, err = c.checkPinned(ctx, source, tip)
		granted.PullTips = append(granted.PullTips, tip)
	}
	if err == nil && tip.IsZero() {
		return api.Invalidf("the source %s names no commit", source)
	}
	return err
}

func (c *Case) peelAbroad(ctx context.Context, target upstream.Target, tip oid.ID) (oid.ID, error) {
	quarantine, err := c.fetch(ctx, target, upstream.Wants{IDs: []oid.ID{tip}, Depth: 1})
	if err != nil {
		return tip, err
	}
	defer quarantine.Close()
	return quarantine.Graph.Peel(tip), nil
}

// checkPinned returns the commit of a ref in the run's own repository, unless that holds a recorded one.
func (c *Case) checkPinned(ctx context.Context, source policy.Source, tip oid.ID) (oid.ID, error) {
	if err := c.ensure(ctx, tip, c.defaultTip()); err != nil {
		return tip, err
	}
	tip = c.Graph.Peel(tip)
	unmerged, err := c.Graph.Difference(ctx, []oid.ID{tip}, c.defaultTip())
	if err != nil {
		return tip, err
	}
	recorded, err := c.judge.Store.RecordedAmong(ctx, c.Run.RepoID, unmerged)
	if err != nil {
		return tip, err
	}
	if len(recorded) > 0 {
		return tip, unrewritten(recorded[0], string(source))
	}
	return tip, nil
}

// isCommitHere reports whether the run's repository has the commit, and makes it readable.
func (c *Case) isCommitHere(ctx context.Context, id oid.ID) (bool, error) {
	err := c.ensure(ctx, id)
	if errors.Is(err, mirror.ErrGone) {
		return false, nil
	}
	return c.Graph.IsCommit(id), err
}

func (c *Case) pinCarried(ctx context.Context, id oid.ID) (policy.Original, error) {
	isHere, err := c.isCommitHere(ctx, id)
	if err != nil {
		return policy.Original{}, err
	}
	var repo policy.RepoName
	if !isHere {
		repo, err = c.borrowFromAny(ctx, id)
		if err != nil {
			return policy.Original{}, err
		}
	}
	commit, err := c.commit(id)
	if err != nil {
		return policy.Original{}, err
	}
	recorded, err := c.recordedAmong(ctx, []*policy.Commit{commit})
	if err != nil {
		return policy.Original{}, err
	}
	if run := recorded[id]; run != "" {
		return policy.Original{}, api.Invalidf("carry lists %s, which run %s pushed with a foreign identity; "+
			"list the commit that its rewrite makes of it", id, run)
	}
	original, err := c.original(ctx, commit)
	if err != nil {
		return policy.Original{}, err
	}
	pinned := *original
	pinned.Repo = repo
	return pinned, nil
}

// borrowFromAny looks for a commit in the repositories that the run has read, or that it is granted by name.
func (c *Case) borrowFromAny(ctx context.Context, id oid.ID) (policy.RepoName, error) {
	c.Graph = c.Graph.Workspace()
	named := policy.ExactRepos(slices.Concat(c.Run.ReadRepos, c.Policy.ReadRepos))
	for _, source := range c.Run.Sources {
		if repo, _, _ := source.Pinned(); repo != "" {
			named = append(named, repo)
		}
	}
	targets, err := c.readTargets(ctx, named...)
	if err != nil {
		return "", err
	}
	for _, target := range targets[1:] {
		err := c.borrow(ctx, target, []oid.ID{id})
		if err != nil && !isOutOfReach(err) {
			return "", err
		}
		if _, err := c.Graph.Raw(id); err == nil {
			return target.Name, nil
		}
	}
	return "", api.Invalidf("carry lists %s, which is no commit of %s, or of another repository that this run reads",
		id, c.Run.Repo)
}

func (c *Case) pinDropped(ctx context.Context, id oid.ID) (policy.Drop, error) {
	drop := policy.Drop{ID: id}
	isHere, err := c.isCommitHere(ctx, id)
	if err != nil {
		return drop, err
	}
	if !isHere {
		return drop, api.Invalidf("drop lists %s, which is no commit of %s", id, c.Run.Repo)
	}
	commit, err := c.commit(id)
	if err != nil {
		return drop, err
	}
	for _, pair := range append([]policy.Pair{commit.Author}, commit.CoAuthors...) {
		drop.Authors = append(drop.Authors, pair.Escaped())
	}
	return drop, nil
}
