// Package sqldb runs SQL on SQLite or PostgreSQL, for the store and the audit log. Start at [DB].
//
// Each query is written once for both; dialect.go names the few pieces that differ. It knows no table.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

// ErrNotFound is returned by a read of something that is not stored.
var ErrNotFound = errors.New("not found")

// DB is an open database.
type DB struct {
	Dialect *Dialect

	readers *pool
	writers *pool // separate, so that slow reads never keep a verdict waiting
	timeout time.Duration
}

// New returns the database that two handles reach. A read that takes longer than timeout fails.
func New(dialect *Dialect, readers, writers *sql.DB, timeout time.Duration) *DB {
	return &DB{dialect, newPool(readers, readerConns), newPool(writers, writerConns), timeout}
}

// Close ends every connection.
func (d *DB) Close() error { return errors.Join(d.readers.db.Close(), d.writers.db.Close()) }

// VacuumInto writes a snapshot of a SQLite database to an empty file, and keeps no writer waiting.
func (d *DB) VacuumInto(ctx context.Context, path string) error {
	_, err := d.readers.db.ExecContext(ctx, `VACUUM INTO $1`, path)
	return err
}

// Read returns a session in which each query sees what is committed by then.
func (d *DB) Read(ctx context.Context) Session {
	return Session{Dialect: d.Dialect, ctx: ctx, pool: d.readers, timeout: d.timeout}
}

// Write returns a session for the few rows that a request changes.
func (d *DB) Write(ctx context.Context, tx *sql.Tx) Session {
	return Session{Dialect: d.Dialect, ctx: ctx, pool: d.writers, tx: tx}.Part()
}

// Snapshot calls fn with a session that sees no later change, for work on the whole store.
func (d *DB) Snapshot(ctx context.Context, fn func(Session) error) error {
	tx, err := d.readers.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return Failed(err)
	}
	defer func() { _ = tx.Rollback() }()
	return fn(d.Bulk(ctx, tx))
}

// Bulk returns a session for queries that read or write thousands of rows. It
// prepares no statement, since that would need a second connection from the pool.
func (d *DB) Bulk(ctx context.Context, tx *sql.Tx) Session {
	s := Session{Dialect: d.Dialect, ctx: ctx, tx: tx}
	if d.Dialect == Postgres {
		s.timeout = 12 * d.timeout
	}
	return s.Part()
}

// The sizes of a door's pools. One writer works at a time, and the other
// connection prepares statements for it.
const (
	readerConns = 8
	writerConns = 2
)

// pool is a set of connections, on which each query is prepared once.
type pool struct {
	db         *sql.DB
	statements sync.Map // query → *sql.Stmt
}

func newPool(db *sql.DB, size int) *pool {
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return &pool{db: db}
}

func (p *pool) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if cached, ok := p.statements.Load(query); ok {
		return cached.(*sql.Stmt), nil
	}
	stmt, err := p.db.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	cached, lostRace := p.statements.LoadOrStore(query, stmt)
	if lostRace {
		_ = stmt.Close()
	}
	return cached.(*sql.Stmt), nil
}
