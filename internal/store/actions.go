package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

const selectActions = `SELECT body FROM actions WHERE run = $1 `

// Actions returns a run's actions, oldest first.
func (s *Store) Actions(ctx context.Context, run api.RunID) ([]api.Action, error) {
	return sqldb.List(s.read(ctx), sqldb.JSON[api.Action], selectActions+`ORDER BY serial`, run)
}

// Action returns one of a run's actions, or ErrNotFound.
func (tx *Tx) Action(run api.RunID, id api.ActionID) (api.Action, error) {
	return sqldb.One(tx.session, sqldb.JSON[api.Action], selectActions+`AND id = $2`, run, id)
}

// UnusedAction returns the run's parked or approved action with exactly these changes, or ErrNotFound.
func (tx *Tx) UnusedAction(run api.RunID, changes []api.Change) (api.Action, error) {
	return sqldb.One(tx.session, sqldb.JSON[api.Action], selectActions+`AND digest = $2 AND state <> $3`,
		run, digestOf(changes), api.ActionUsed)
}

// CountParked returns how many of a run's actions wait for an approval.
func (tx *Tx) CountParked(run api.RunID) (int, error) {
	return sqldb.One(tx.session, sqldb.Plain[int], `SELECT COUNT(*) FROM actions WHERE run = $1 AND state = $2`,
		run, api.ActionParked)
}

// SaveAction stores a new action, or the new state of one.
func (tx *Tx) SaveAction(action api.Action) error {
	serial, err := sqldb.One(tx.session, sqldb.Plain[int64], `SELECT COUNT(*) FROM actions WHERE run = $1`, action.Run)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO actions VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (run, id) DO UPDATE SET state = excluded.state, body = excluded.body`,
		action.Run, action.ID, serial, digestOf(action.Changes), action.State, sqldb.JSONOf(action))
}

func digestOf(changes []api.Change) sqldb.Hash {
	text, _ := json.Marshal(changes) // it holds only text and numbers
	return sha256.Sum256(text)
}
