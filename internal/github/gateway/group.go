package gateway

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// A token can reach several runs, and each write is for one of them. This file
// finds which: first by the repository, and then by the branch or the issue.

// writeIn makes the call one of a run that writes this repository.
func (c *call) writeIn(ctx context.Context, name policy.RepoName) error {
	scope, err := c.Runs.Scope(ctx, c.owner, name)
	switch {
	case err != nil:
		return err
	case !scope.Own:
		return api.Deniedf("this run writes only in %s; ask the bot for a run in %s", c.owner.Repo, name)
	case !scope.MayWrite():
		return api.Deniedf("this run only reads; ask the bot for a run that writes")
	}
	if err := c.checkWritable(ctx, scope.Target.Repo); err != nil {
		return err
	}
	c.run = scope.Run
	c.writers = scope.Writers
	return nil
}

func (c *call) checkWritable(ctx context.Context, repo policy.Repo) error {
	mode, err := c.modeOf(ctx, repo)
	if err == nil && mode != config.APIWrite {
		return api.Deniedf("GitHub's API is read-only for %s; tell the bot what you would write, "+
			"or ask the door's operator for policy.api: write", repo.Name)
	}
	return err
}

// writeWhereIDsAre is writeIn for a mutation, which names no repository. It returns what the ids are.
func (c *call) writeWhereIDsAre(ctx context.Context, given map[string]any) (map[string]node, error) {
	group, err := c.Runs.Group(ctx, c.owner)
	if err != nil {
		return nil, err
	}
	var nodes map[string]node
	var refusal error
	tried := map[policy.RepoID]bool{}
	for _, run := range group {
		if tried[run.RepoID] {
			continue
		}
		tried[run.RepoID] = true
		if err := c.writeIn(ctx, run.Repo); err != nil {
			refusal = err
			continue
		}
		nodes, err = c.lookUpIDs(ctx, given)
		if err != nil {
			return nil, err
		}
		for _, found := range nodes {
			if found.isIn(c.run.RepoID) {
				return nodes, nil
			}
		}
	}
	return nodes, refusal // with no refusal, resolve says which id is wrong
}

// chooseRun makes the call one of the run whose pull request or issue the write is about, if there is such a run.
func (c *call) chooseRun(in input) error {
	var isMeant func(*store.Run) bool
	switch {
	case in.Head != nil:
		isMeant = func(run *store.Run) bool { return isBranchOf(run, *in.Head) }
	case in.subject.isPull:
		// A fork's branch can have the same name. That gains nothing, since decide asks which pull request is the run's.
		isMeant = func(run *store.Run) bool { return run.HasBranch() && string(run.Branch) == in.subject.head("ref") }
	case in.subject.Number != 0:
		isMeant = func(run *store.Run) bool { return run.Issue == in.subject.Number }
	default:
		return nil
	}
	if i := slices.IndexFunc(c.writers, isMeant); i >= 0 {
		c.run = c.writers[i]
	}
	if in.Head != nil && !c.run.HasBranch() {
		return api.Invalidf("this run has no branch %.200q; push it beneath %s first", *in.Head, c.run.BranchPrefix)
	}
	return nil
}
