package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// ReposRead returns the repositories that a run was allowed to read, by the names that they had then.
func (s *Store) ReposRead(ctx context.Context, run api.RunID) ([]policy.RepoName, error) {
	return list(s.read(ctx), plainColumn[policy.RepoName],
		`SELECT repo FROM reads WHERE run = $1 AND verdict = $2`, run, policy.Accepted)
}
