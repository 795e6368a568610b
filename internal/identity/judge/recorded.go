package judge

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// HeldRecorded returns the recorded commits, and the copies of them, that the tip
// reaches and exclude does not.
func HeldRecorded(
	ctx context.Context, graph *history.Graph, recorded store.RecordedSet, tip oid.ID, exclude ...oid.ID,
) ([]store.Recorded, error) {
	if len(recorded.Commits) == 0 {
		return nil, nil
	}
	ids, err := graph.Difference(ctx, []oid.ID{tip}, exclude...)
	if err != nil {
		return nil, err
	}
	return matchRecorded(graph, recorded, ids)
}

func matchRecorded(graph *history.Graph, recorded store.RecordedSet, ids []oid.ID) ([]store.Recorded, error) {
	var matches []store.Recorded
	for _, id := range ids {
		run := recorded.Commits[id]
		if run == "" && len(recorded.CopyKeys) > 0 {
			raw, err := graph.Raw(id)
			if err != nil {
				return nil, err
			}
			run = recorded.CopyKeys[policy.CopyKey(raw)]
		}
		if run != "" {
			matches = append(matches, store.Recorded{Commit: id, Run: run, Branch: recorded.Branch})
		}
	}
	return matches, nil
}

// awaitingRewrite returns the commits that a rewrite of the branch can still mend:
// the door recorded them there, and nobody has merged them into a source. Those
// that somebody has are escaped, and block nothing.
func (c *Case) awaitingRewrite(ctx context.Context, tip placedTip) ([]store.Recorded, error) {
	recorded, err := c.judge.Store.RecordedOn(ctx, c.Run.RepoID, tip.branch())
	if err != nil {
		return nil, err
	}
	held, err := HeldRecorded(ctx, c.Graph, recorded, tip.id, c.defaultTip())
	if err != nil {
		return nil, err
	}
	if len(held) == 0 {
		return nil, nil
	}
	// A branch that runs write to is no proof that a person merged the commit.
	recording, err := c.judge.Store.RecordingBranches(ctx, c.Run.RepoID)
	if err != nil {
		return nil, err
	}
	if err := c.listRefs(ctx); err != nil {
		return nil, err
	}
	sources, err := c.readSources(ctx)
	if err != nil {
		return nil, err
	}
	sources = slices.DeleteFunc(sources, func(s placedTip) bool { return s.branch() == "" || recording[s.branch()] })
	return HeldRecorded(ctx, c.Graph, recorded, tip.id, append(tipIDs(sources), c.defaultTip())...)
}

// checkUnrewritten refuses a new run while its branch or its base holds a commit
// that awaits a rewrite: the run would trust it.
func (c *Case) checkUnrewritten(ctx context.Context) error {
	for _, tip := range []placedTip{tipOf(c.Run.Branch, c.Tip()), tipOf(c.Run.Base, c.BaseTip())} {
		held, err := c.awaitingRewrite(ctx, tip)
		if err != nil {
			return err
		}
		if len(held) > 0 {
			return unrewritten(held[0], "the branch or its base")
		}
	}
	return nil
}

func unrewritten(found store.Recorded, holder string) *api.Error {
	return &api.Error{
		Status: http.StatusConflict,
		Code:   api.UnrewrittenRun,
		Run:    found.Run,
		Message: fmt.Sprintf("%s reaches %s, which run %s pushed to %s with a foreign identity; "+
			"call POST /v1/runs/%[3]s/rewrite", holder, found.Commit.Short(), found.Run, found.Branch),
	}
}
