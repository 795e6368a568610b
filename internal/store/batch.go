package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// maxBatchAge is how long a batch takes in more Updates. It limits how long the
// first of them, and other doors, wait for the rest.
const maxBatchAge = 10 * time.Millisecond

// batch is one database transaction that several Updates share, so that they wait
// for the disk once. A push of many LFS files is several times slower without it
// on a disk that syncs slowly; docs/performance.md has the figures.
//
// An Update that finds no batch open begins one. When its function returns, it
// hands the batch to an Update that is waiting, or commits if there is none. Each
// Update after the first runs behind a savepoint, so that it can fail alone. Only
// the Update whose turn it is touches the batch; the others wait for done.
type batch struct {
	sqldb.Session
	tx         *sql.Tx
	cancel     context.CancelFunc
	opened     time.Time
	storedHead audit.Head      // what audit_head says
	head       chain.DatedHead // after the last Update that succeeded
	hasChanges bool            // an Update has succeeded in it
	err        error           // fails all of its Updates; final once done is closed
	done       chan struct{}
}

// transact runs fn in a batch, and waits for the commit.
func (s *Store) transact(ctx context.Context, fn func(*Tx) error) (*Tx, error) {
	b, err := s.awaitTurn(ctx)
	if err != nil {
		return nil, err
	}
	db := b.Part()
	tx := &Tx{chain.NewWriter(db, b.head, audit.CallerOf(ctx), s.opts.Redact), session{db}, s}
	err = s.takeTurn(b, tx, fn)
	// An Update that failed waits too. Its error may be based on an earlier change
	// in the batch, and is true only if that change is committed.
	<-b.done
	if b.err != nil {
		return nil, b.err
	}
	return tx, err
}

// awaitTurn returns the batch that another Update hands over, or a new one.
func (s *Store) awaitTurn(ctx context.Context) (*batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case b := <-s.handOver:
		return b, nil
	case s.batchOpen <- struct{}{}:
		b, err := s.beginBatch()
		if err != nil {
			<-s.batchOpen
		}
		return b, err
	case <-time.After(s.opts.Timeout):
		return nil, sqldb.Failed(fmt.Errorf("still busy with earlier writes after %v", s.opts.Timeout))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) beginBatch() (*batch, error) {
	ctx, cancel := s.batchContext()
	tx, err := s.writers.BeginTx(ctx, nil)
	if err != nil {
		cancel()
		return nil, sqldb.Failed(err)
	}
	db := s.DB.Write(ctx, tx)
	head, err := chain.LockHead(db)
	if err != nil {
		_ = tx.Rollback()
		cancel()
		return nil, err
	}
	return &batch{
		Session:    db,
		tx:         tx,
		cancel:     cancel,
		opened:     time.Now(),
		storedHead: head.Head,
		head:       head,
		done:       make(chan struct{}),
	}, nil
}

// batchContext belongs to no caller, since a batch serves several. SQLite needs no
// timeout: it has no network to stall, and busy_timeout limits its wait for the file.
func (s *Store) batchContext() (context.Context, context.CancelFunc) {
	if s.onPostgres() {
		return context.WithTimeout(context.Background(), 2*s.opts.Timeout)
	}
	return context.Background(), func() {}
}

// takeTurn runs fn, and then hands the batch over or ends it, even if fn panics.
func (s *Store) takeTurn(b *batch, tx *Tx, fn func(*Tx) error) error {
	defer s.handOverOrEnd(b)
	if b.hasChanges {
		return b.runBehindSavepoint(tx, fn)
	}
	return b.run(tx, fn) // If this fails, the whole batch is rolled back.
}

func (b *batch) run(tx *Tx, fn func(*Tx) error) error {
	if err := fn(tx); err != nil {
		return err
	}
	if err := tx.Failure(); err != nil {
		return err
	}
	b.head = tx.Head
	b.hasChanges = true
	return nil
}

func (b *batch) runBehindSavepoint(tx *Tx, fn func(*Tx) error) error {
	if err := b.Exec(`SAVEPOINT turn`); err != nil {
		b.err = err
		return err
	}
	succeeded := false
	defer func() { b.err = b.endSavepoint(succeeded) }()
	err := b.run(tx, fn)
	succeeded = err == nil
	return err
}

func (b *batch) endSavepoint(keepChanges bool) error {
	if !keepChanges {
		if err := b.Exec(`ROLLBACK TO SAVEPOINT turn`); err != nil {
			return err
		}
	}
	return b.Exec(`RELEASE SAVEPOINT turn`)
}

func (s *Store) handOverOrEnd(b *batch) {
	canCommit := b.hasChanges && b.err == nil
	if canCommit && time.Since(b.opened) < maxBatchAge {
		select {
		case s.handOver <- b:
			return
		default: // No Update is waiting.
		}
	}
	if canCommit {
		b.err = s.checkFiles()
	}
	if canCommit && b.err == nil {
		b.err = b.commit()
	}
	_ = b.tx.Rollback() // After a commit, this does nothing.
	b.cancel()
	close(b.done)
	<-s.batchOpen
}

func (b *batch) commit() error {
	if b.head.Head != b.storedHead {
		if err := b.head.Save(b.Session); err != nil {
			return err
		}
	}
	return sqldb.Failed(b.tx.Commit())
}
