package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// shareFor is how long a batch takes in further Updates. It bounds what the
// first of them, and other doors, wait for the rest.
const shareFor = 10 * time.Millisecond

// Tx is one Update's view of the store. It is good only until fn returns.
type Tx struct {
	Now time.Time // when its turn came: the time that its records get

	session
	tail    tail
	entries []link
	failed  error // a write that failed: the Update fails even if fn hides it
}

// tail is the end of the chain.
type tail struct {
	Head
	at time.Time
}

// batch is one database transaction. Updates that wait while it is open run in
// it in turn, each behind a savepoint, and share the cost of its commit.
type batch struct {
	session
	cancel context.CancelFunc
	opened time.Time
	stored Head // what audit_head says
	tail   tail
	shared bool  // an Update has finished in it
	err    error // final once done is closed
	done   chan struct{}
}

// Update runs fn in a transaction, and returns nil once its changes are durable.
// If fn fails, nothing is changed and its error is returned. Updates run one at
// a time across all doors, so a check made in fn holds until the commit; fn must
// not wait for the network or call Update.
//
// ctx bounds only the wait for fn's turn: a commit that was given up halfway
// would leave the caller unsure of it.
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
func (s *Store) Append(ctx context.Context, record api.Record) (seq api.Seq, err error) {
	err = s.Update(ctx, func(tx *Tx) error {
		seq, err = tx.Append(record)
		return err
	})
	if err != nil {
		return 0, err
	}
	return seq, nil
}

func (s *Store) transact(ctx context.Context, fn func(*Tx) error) ([]link, error) {
	b, err := s.awaitTurn(ctx)
	if err != nil {
		return nil, err
	}
	tx := &Tx{Now: time.Now(), session: b.session, tail: b.tail}
	err = s.takeTurn(b, tx, fn)
	// Even a refusal waits: it may rest on an earlier change in the batch.
	<-b.done
	if err = cmp.Or(b.err, err); err != nil {
		return nil, err
	}
	return tx.entries, nil
}

func (s *Store) awaitTurn(ctx context.Context) (*batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case b := <-s.join:
		return b, nil
	case s.turn <- struct{}{}:
		b, err := s.begin()
		if err != nil {
			<-s.turn
		}
		return b, err
	case <-time.After(s.opts.Timeout):
		return nil, dbError(fmt.Errorf("still busy with earlier writes after %v", s.opts.Timeout))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) begin() (b *batch, err error) {
	b = &batch{session: session{ctx: context.Background(), pool: s.writers}, cancel: func() {}, done: make(chan struct{})}
	if s.onPostgres() { // SQLite has no network to stall, and its own limit on the wait for the file
		b.ctx, b.cancel = context.WithTimeout(b.ctx, 2*s.opts.Timeout)
	}
	if b.tx, err = s.writers.db.BeginTx(b.ctx, nil); err != nil {
		b.cancel()
		return nil, dbError(err)
	}
	if b.tail, err = b.readTail(" FOR UPDATE"); err != nil {
		b.finish(false)
		return nil, err
	}
	b.stored, b.opened = b.tail.Head, time.Now()
	return b, nil
}

// takeTurn runs fn, and then passes the batch on or ends it, even if fn panics.
func (s *Store) takeTurn(b *batch, tx *Tx, fn func(*Tx) error) (err error) {
	keep := false
	defer func() {
		if keep {
			b.tail = tx.tail
		} else if b.shared {
			_, b.err = b.change(`ROLLBACK TO SAVEPOINT turn`)
		}
		if b.shared && b.err == nil {
			_, b.err = b.change(`RELEASE SAVEPOINT turn`)
		}
		b.shared = b.shared || keep
		commit := b.shared && b.err == nil
		if commit && time.Since(b.opened) < shareFor {
			select {
			case s.join <- b:
				return
			default:
			}
		}
		b.finish(commit)
		<-s.turn
	}()
	if b.shared {
		if err := tx.exec(`SAVEPOINT turn`); err != nil {
			return err
		}
	}
	if err = fn(tx); err == nil {
		err = tx.failed
	}
	keep = err == nil
	return err
}

func (b *batch) finish(commit bool) {
	if commit && b.tail.Head != b.stored {
		_, b.err = b.change(`UPDATE audit_head SET seq = $1, hash = $2, last_at = $3`, b.tail.Seq, b.tail.Hash, b.tail.at.UnixMicro())
	}
	if commit && b.err == nil {
		b.err = dbError(b.tx.Commit())
	} else {
		_ = b.tx.Rollback()
	}
	b.cancel()
	close(b.done)
}

// write runs a statement and reports whether it changed a row. After a failure
// it runs none: SQLite may have ended the transaction, and would commit them alone.
func (tx *Tx) write(query string, args ...any) (bool, error) {
	var rows int64
	if tx.failed == nil {
		rows, tx.failed = tx.change(query, args...)
	}
	return rows > 0, tx.failed
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.write(query, args...)
	return err
}
