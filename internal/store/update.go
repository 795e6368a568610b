package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Tx is one Update's view of the store. It is valid only until the Update's function returns.
// A write that fails makes the Update fail, even if the function ignores it.
type Tx struct {
	*chain.Writer
	session
	store *Store
}

// Update runs fn in a transaction, and returns nil once its changes are durable.
// If fn fails, nothing is changed and its error is returned. Updates run one at
// a time across all doors, so a check made in fn holds until the commit; fn must
// not wait for the network or call Update.
//
// ctx limits only the wait before fn runs. If it could cancel a commit, the caller
// would not know whether the change was stored.
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error {
	tx, err := s.transact(ctx, fn)
	if sqldb.IsFailure(err) {
		s.opts.OnAppend(err)
	}
	if err != nil {
		return err
	}
	for range tx.LogAppended(ctx, s.opts.Log) {
		s.opts.OnAppend(nil)
	}
	return nil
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

// Head returns the end of the chain, which is zero while it is empty.
func (s *Store) Head(ctx context.Context) (audit.Head, error) {
	head, err := chain.ReadHead(s.DB.Read(ctx))
	return head.Head, err
}
