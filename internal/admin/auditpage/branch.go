package auditpage

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// pullRequest is a branch's pull request, and the run whose record names it.
type pullRequest struct {
	URL string
	Run api.RunID
}

// pullRequestOf returns the run's pull request, or else the one that another run on its
// branch has. A branch's name can be used again, so that is the nearest in time: the first
// since the run began, or else the last before.
func (s *site) pullRequestOf(ctx context.Context, run *store.Run) (pullRequest, error) {
	if run.Branch == "" {
		return pullRequest{}, nil
	}
	page, err := s.store.Audit(ctx, api.AuditFilter{Repo: run.Repo, Branch: run.Branch, Kind: api.KindPullRequest})
	var nearest pullRequest
	for _, record := range page.Records {
		if record.PullRequest == "" || record.RepoID != run.RepoID {
			continue
		}
		if record.Run == run.ID {
			return pullRequest{record.PullRequest, record.Run}, nil
		}
		if nearest.URL == "" || !record.Time.Before(run.CreatedAt) {
			nearest = pullRequest{record.PullRequest, record.Run}
		}
	}
	return nearest, err
}

// otherRunsOf returns the other write runs on the run's branch, newest first.
func (s *site) otherRunsOf(ctx context.Context, run *store.Run) ([]api.Run, error) {
	if run.Branch == "" {
		return nil, nil
	}
	all, err := s.store.WriteRunsOn(ctx, run.RepoID, run.Branch)
	var others []api.Run
	for _, other := range all {
		if other.ID != run.ID {
			others = append(others, publicRun(other))
		}
	}
	return others, err
}

// publicRun leaves out a run's token salt and hash, and adds its state.
func publicRun(run *store.Run) api.Run {
	public := run.Run
	public.State = run.StateAt(time.Now())
	return public
}
