package freezes

import (
	"context"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// FindRepo finds the repository that someone wants to stop. That must work while GitHub is down,
// or the App is suspended, so it then goes by the repository that a run last used under that name.
func (s *Service) FindRepo(ctx context.Context, text policy.RepoName) (policy.Repo, error) {
	name, err := policy.ParseRepoName(string(text))
	if err != nil {
		return policy.Repo{}, api.Invalidf("%v", err)
	}
	const timeout = 2 * time.Second
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	repo, findErr := s.Repos.Find(asking, name)
	if findErr == nil {
		return repo, nil
	}
	repo, err = s.lastUsedAs(ctx, name)
	if err != nil {
		return policy.Repo{}, err
	}
	if repo.ID == 0 {
		return policy.Repo{}, fmt.Errorf("no run has used %s: %w", name, findErr)
	}
	return repo, nil
}

// lastUsedAs returns the repository that a run was last made for, or allowed to read, under a name.
// Its id is zero if there is none.
func (s *Service) lastUsedAs(ctx context.Context, name policy.RepoName) (policy.Repo, error) {
	runs, _, err := s.Store.Runs(ctx, api.RunFilter{Repo: name, Limit: 1})
	if err != nil {
		return policy.Repo{}, err
	}
	var latest policy.Repo
	reads := api.AuditFilter{Kind: api.KindRead, Verdict: policy.Accepted, Repo: name}
	if len(runs) > 0 {
		latest = runs[0].Repository()
		reads.Since = runs[0].CreatedAt
	}
	for {
		page, err := s.Store.Audit(ctx, reads)
		if err != nil {
			return policy.Repo{}, err
		}
		for _, read := range page.Records {
			// The filter also finds a repository under its other names, and a public one, which has no id.
			if read.Repo.Lower() == name.Lower() && read.RepoID != 0 {
				return policy.Repo{ID: read.RepoID, Name: read.Repo}, nil
			}
		}
		if page.NextCursor == "" {
			return latest, nil
		}
		reads.Cursor = page.NextCursor
	}
}
