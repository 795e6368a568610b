// Package store keeps what the door must not lose: runs, bindings and the audit
// chain, in an embedded SQLite file or, for several doors, in PostgreSQL.
//
// Start at [Open] and [Store.Update]. Every change is one durable transaction
// with its audit record, and changes happen one after another across all doors.
// [Store.Lock] orders the longer work on a branch, and [Store.Verify] proves
// that what [Store.Audit] shows is what was written.
//
// Queries are written once, for SQLite; postgres.go respells a few words.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// ErrNotFound is the answer to a read of something that is not stored.
var ErrNotFound = errors.New("not found")

// Options says where a store is.
type Options struct {
	DataDir     string // holds the SQLite file, unless DatabaseURL is set
	DatabaseURL string
	Log         *slog.Logger    // gets each audit record once it is durable
	OnAppend    func(err error) // is told of each audit write, and of each Update that the database failed
	Timeout     time.Duration   // how long to wait for a database that does not answer; 5 s if zero
}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	opts    Options
	readers *pool
	writers *pool // apart, so that slow reads never keep a verdict waiting

	turn chan struct{} // full while a batch is open
	join chan *batch   // hands the open batch to a waiting Update

	queues   queues
	advisory *advisory // nil on SQLite

	claimMu sync.Mutex
	claim   *os.File
}

// Open opens the store, and creates it or brings its format up to date.
func Open(ctx context.Context, opts Options) (*Store, error) {
	return open(ctx, opts, (*Store).migrate)
}

// OpenExisting opens a store as it is, whether or not a door is running on it.
func OpenExisting(ctx context.Context, opts Options) (*Store, error) {
	return open(ctx, opts, (*Store).requireCurrent)
}

func open(ctx context.Context, opts Options, prepare func(*Store, context.Context) error) (*Store, error) {
	opts.Timeout = cmp.Or(opts.Timeout, 5*time.Second)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.OnAppend == nil {
		opts.OnAppend = func(error) {}
	}
	s := &Store{opts: opts, turn: make(chan struct{}, 1), join: make(chan *batch), queues: queues{byName: map[lockName]*queue{}}}
	connect, name := s.connectSQLite, s.path()
	if s.onPostgres() {
		connect, name = s.connectPostgres, "the PostgreSQL store"
	}
	err := connect(ctx)
	if err == nil {
		err = prepare(s, ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return s, nil
}

func (s *Store) onPostgres() bool { return s.opts.DatabaseURL != "" }

// Close releases the store's connections, locks and claim.
func (s *Store) Close() error {
	if s.advisory != nil {
		s.advisory.close()
	}
	var err error
	for _, p := range []*pool{s.readers, s.writers} {
		if p != nil {
			err = errors.Join(err, p.db.Close())
		}
	}
	s.claimMu.Lock()
	defer s.claimMu.Unlock()
	if s.claim != nil {
		err = errors.Join(err, s.claim.Close())
		s.claim = nil
	}
	return err
}

// Ping fails while the database cannot be written. It commits a change, since a
// full disk and a read-only replica both answer reads.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.transact(ctx, func(tx *Tx) error { return tx.exec(`UPDATE audit_head SET pings = pings + 1`) })
	return err
}

// read returns a session in which each query sees what is committed by then.
func (s *Store) read(ctx context.Context) session {
	return session{ctx: ctx, pool: s.readers, timeout: s.opts.Timeout}
}

// snapshot calls fn with a session that sees one moment, for work on the whole store.
func (s *Store) snapshot(ctx context.Context, fn func(session) error) error {
	tx, err := s.readers.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return dbError(err)
	}
	defer func() { _ = tx.Rollback() }()
	return fn(s.bulk(ctx, s.readers, tx))
}

// bulk returns a session for queries that read or write thousands of rows.
func (s *Store) bulk(ctx context.Context, p *pool, tx *sql.Tx) session {
	db := session{ctx: ctx, pool: p, tx: tx, bulk: true}
	if s.onPostgres() {
		db.timeout = 12 * s.opts.Timeout
	}
	return db
}
