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
	// Earlier is set if the door last wrote to it before the record in question.
	Earlier bool
}

// pullRequestOf returns the first pull request that the branch had after a record of the run, or
// else the run's own from before. A branch's name can be used again, so an earlier run's does not
// count, and neither does one from after the branch was made anew.
func (s *site) pullRequestOf(ctx context.Context, run *store.Run, after api.Seq) (pullRequest, error) {
	if run.Branch == "" {
		return pullRequest{}, nil
	}
	remade, err := s.whenRemade(ctx, run)
	if err != nil {
		return pullRequest{}, err
	}
	filter := api.AuditFilter{
		Repo: run.Repo, Branch: run.Branch, Kind: api.KindPullRequest, Since: run.CreatedAt, After: new(api.Seq(0)),
	}
	page, err := s.store.Audit(ctx, filter)
	var found pullRequest
	for _, record := range page.Records {
		if record.PullRequest == "" || record.RepoID != run.RepoID {
			continue
		}
		isEarlier := record.Seq < after
		continuesRun := !isEarlier && (remade.IsZero() || record.Time.Before(remade))
		if record.Run != run.ID && !continuesRun {
			continue
		}
		found = pullRequest{record.PullRequest, record.Run, isEarlier}
		if !isEarlier {
			break
		}
	}
	return found, err
}

// whenRemade returns when a later run first found no branch of this name, or zero.
func (s *site) whenRemade(ctx context.Context, run *store.Run) (remade time.Time, err error) {
	others, err := s.otherRunsOf(ctx, run)
	for _, other := range others {
		if other.CreatedAt.After(run.CreatedAt) && other.StartTip.IsZero() {
			remade = other.CreatedAt
		}
	}
	return remade, err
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
