package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
)

// This file holds what a run has learnt of single commits.

// AddForwarded notes commits that the door has passed and not recorded, though they are not plainly the run's.
func (tx *Tx) AddForwarded(run api.RunID, ids ...oid.ID) error {
	return tx.addCommits(`forwarded SELECT $2`, ids, run)
}

// Forwarded returns what AddForwarded has noted, in order of id.
func (s *Store) Forwarded(ctx context.Context, run api.RunID) ([]oid.ID, error) {
	return sqldb.List(s.read(ctx), sqldb.ID, `SELECT commit_id FROM forwarded WHERE run = $1 ORDER BY commit_id`, run)
}

// AddPushedByBot notes commits that were on the branch when the run began, and
// that a bot had pushed there under another's name since an earlier run began.
func (tx *Tx) AddPushedByBot(run api.RunID, ids ...oid.ID) error {
	return tx.addCommits(`pushed_by_bot SELECT $2`, ids, run)
}

// PushedByBot returns what AddPushedByBot has noted, in order of id.
func (s *Store) PushedByBot(ctx context.Context, run api.RunID) ([]oid.ID, error) {
	return sqldb.List(s.read(ctx), sqldb.ID, `SELECT commit_id FROM pushed_by_bot WHERE run = $1 ORDER BY commit_id`, run)
}

// AddChangedCopy notes that the door has passed a commit as a copy, though its patch differs from the original's.
func (tx *Tx) AddChangedCopy(run api.RunID, original, commit oid.ID) error {
	return tx.Exec(`INSERT INTO changed_copies VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, run, original[:], commit[:])
}

// HasChangedCopy reports whether AddChangedCopy has noted this one.
func (s *Store) HasChangedCopy(ctx context.Context, run api.RunID, original, commit oid.ID) (bool, error) {
	return sqldb.One(s.read(ctx), sqldb.Plain[bool], `SELECT EXISTS (SELECT 1 FROM changed_copies
		WHERE run = $1 AND original = $2 AND commit_id = $3)`, run, original[:], commit[:])
}
