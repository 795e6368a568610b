package judge

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// CaptureStartState returns the start state of a run that is being created. It refuses while
// the branch or the base, short of the default branch, reaches a commit that the
// door recorded as foreign: the new run would trust it.
func (c *Case) CaptureStartState(ctx context.Context) (policy.StartState, error) {
	tip, base, defaultTip := c.Tip(), c.BaseTip(), c.Branches.Tips[c.Branches.Default]
	c.seen[store.BaseTip] = base
	if tip.IsZero() && base == defaultTip {
		return policy.StartState{}, nil // so the usual run does not wait for a cold mirror
	}
	if err := c.ensure(ctx, tip, base, defaultTip); err != nil {
		return policy.StartState{}, err
	}
	if err := c.checkUnrewritten(ctx, []oid.ID{tip, base}, defaultTip); err != nil || tip.IsZero() {
		return policy.StartState{}, err
	}
	commits, err := c.commits(ctx, []oid.ID{tip}, base)
	if err != nil {
		return policy.StartState{}, err
	}
	start, listed := policy.StartState{Tip: tip}, policy.Set{}
	if len(commits) == 0 {
		start.Boundary = []oid.ID{tip}
	}
	for _, commit := range commits {
		for _, parent := range commit.Parents {
			if !listed[parent] {
				start.Boundary, listed[parent] = append(start.Boundary, parent), true
			}
		}
		original, err := c.original(ctx, commit)
		if err != nil {
			return policy.StartState{}, err
		}
		start.Commits, listed[commit.ID] = append(start.Commits, original), true
	}
	return start, nil
}

func (c *Case) original(ctx context.Context, commit *policy.Commit) (policy.Original, error) {
	raw, err := c.Graph.Raw(commit.ID)
	if err != nil {
		return policy.Original{}, err
	}
	patch, err := c.Graph.PatchID(ctx, commit.Links)
	if err != nil {
		return policy.Original{}, err
	}
	return policy.NewOriginal(commit.ID, raw, patch)
}

func (c *Case) checkUnrewritten(ctx context.Context, tips []oid.ID, defaultTip oid.ID) error {
	unmerged, err := c.Graph.Difference(ctx, tips, defaultTip)
	if err != nil {
		return err
	}
	found, err := c.judge.Store.FindRecorded(ctx, c.Run.RepoID, unmerged)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return &api.Error{Status: http.StatusConflict, Code: api.UnrewrittenRun, Run: found.Run, Message: fmt.Sprintf(
		"the branch or its base reaches %s, which run %s pushed to %s with a foreign identity; call POST /v1/runs/%[2]s/rewrite, "+
			"and rebase or delete any other branch that holds the commit", found.Commit.Short(), found.Run, found.Branch)}
}
