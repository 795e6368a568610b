package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// spellingQueries gives, for each filter of the audit log that takes a name, the newest names that the store has.
var spellingQueries = map[string]string{
	"run":       `SELECT id FROM runs ORDER BY serial DESC LIMIT $1`,
	"repo":      `SELECT repo FROM runs ORDER BY serial DESC LIMIT $1`,
	"branch":    `SELECT branch FROM runs ORDER BY serial DESC LIMIT $1`,
	"requester": selectPeople,
	"person":    selectPeople,
	"login":     `SELECT login FROM bindings LIMIT $1`,
}

const selectPeople = `SELECT name FROM binding_names
	UNION SELECT requester FROM (SELECT requester FROM runs ORDER BY serial DESC LIMIT $1) AS newest`

// Spellings returns the values that a filter has in the bindings and the newest n runs. Some may be there twice.
func (s *Store) Spellings(ctx context.Context, filter string, n int) ([]string, error) {
	if spellingQueries[filter] == "" {
		return nil, nil
	}
	return sqldb.List(s.read(ctx), sqldb.Plain[string], spellingQueries[filter], n)
}

// RunOfAction returns the run that asked for an action, or ErrNotFound.
func (s *Store) RunOfAction(ctx context.Context, id api.ActionID) (api.RunID, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[api.RunID], `SELECT run FROM actions WHERE id = $1`, id)
}

// IsCountingRefusals reports whether a run, or with "" any run, has refusals whose count may not be stored yet.
func (s *Store) IsCountingRefusals(run api.RunID) bool { return s.shares.IsCounting(run) }

// RequesterNames returns the name that the bot gave for each run's requester, if it gave one.
func (s *Store) RequesterNames(ctx context.Context, runs []api.RunID) (map[api.RunID]string, error) {
	db := s.read(ctx)
	found, err := sqldb.List(db, sqldb.JSON[api.Run],
		`SELECT COALESCE((SELECT body FROM runs WHERE runs.id = wanted.value), '{}')
		FROM `+db.Dialect.JSONEach+`($1) AS wanted`, sqldb.JSONOf(append([]api.RunID{}, runs...)))
	names := map[api.RunID]string{}
	for _, run := range found {
		names[run.ID] = run.RequesterName
	}
	return names, err
}
