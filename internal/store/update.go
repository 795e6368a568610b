package store

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// Tx is one Update's view of the store. It is valid only until the Update's function returns.
type Tx struct {
	Now time.Time // when the function was called, which is the time that its records get

	session
	store     *Store
	caller    audit.Caller
	head      datedHead
	appended  []appendedEntry
	clockStep string // set if the clock was found to have gone back
	writeErr  error  // the first write that failed; it fails the Update even if fn ignores it
}

// Update runs fn in a transaction, and returns nil once its changes are durable.
// If fn fails, nothing is changed and its error is returned. Updates run one at
// a time across all doors, so a check made in fn holds until the commit; fn must
// not wait for the network or call Update.
//
// ctx limits only the wait before fn runs. If it could cancel a commit, the caller
// would not know whether the change was stored.
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error {
	entries, err := s.transact(ctx, fn)
	if errors.Is(err, errDatabase) {
		s.opts.OnAppend(err)
	}
	for _, entry := range entries {
		s.opts.OnAppend(nil)
		audit.Log(ctx, s.opts.Log, entry.at, entry.body, entry.Hash)
	}
	return err
}

// Append is an Update that only appends the record.
func (s *Store) Append(ctx context.Context, record api.Record) (api.Seq, error) {
	var seq api.Seq
	err := s.Update(ctx, func(tx *Tx) error {
		var err error
		seq, err = tx.Append(record)
		return err
	})
	if err != nil {
		return 0, err
	}
	return seq, nil
}

// write runs a statement and reports whether it changed a row. After a failure it
// runs no more: SQLite may have ended the transaction, and would then commit each
// later statement by itself.
func (tx *Tx) write(query string, args ...any) (bool, error) {
	if tx.writeErr != nil {
		return false, tx.writeErr
	}
	rows, err := tx.execCount(query, args...)
	tx.writeErr = err
	return rows > 0, err
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.write(query, args...)
	return err
}
