package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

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

// session runs queries, in a transaction or outside any.
type session struct {
	ctx     context.Context
	dialect *dialect
	pool    *pool         // prepares the statements; if nil, they run unprepared in tx
	tx      *sql.Tx       // nil outside a transaction
	timeout time.Duration // of each read, if not zero
}

func (s session) prepare(query string) (*sql.Stmt, error) {
	stmt, err := s.pool.prepare(s.ctx, query)
	if err != nil {
		return stmt, err
	}
	if s.tx == nil {
		return stmt, nil
	}
	return s.tx.StmtContext(s.ctx, stmt), nil
}

func (s session) rawExec(query string, args []any) (sql.Result, error) {
	if s.pool == nil {
		return s.tx.ExecContext(s.ctx, query, args...)
	}
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(s.ctx, args...)
}

func (s session) rawQuery(query string, args []any) (*sql.Rows, error) {
	if s.pool == nil {
		return s.tx.QueryContext(s.ctx, query, args...)
	}
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(s.ctx, args...)
}

// execCount runs a statement and returns how many rows it changed.
func (s session) execCount(query string, args ...any) (int64, error) {
	result, err := s.rawExec(query, storable(args))
	if err != nil {
		return 0, dbError(err)
	}
	return result.RowsAffected()
}

// each runs a query and, for every row, scans it into dest and calls visit.
func (s session) each(query string, args, dest []any, visit func() error) error {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithTimeout(s.ctx, s.timeout)
		defer cancel()
	}
	rows, err := s.rawQuery(query, storable(args))
	if err != nil {
		return dbError(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return dbError(err)
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return dbError(rows.Err())
}

// row scans a query's only row into dest, or returns ErrNotFound.
func (s session) row(query string, args []any, dest ...any) error {
	found := false
	err := s.each(query, args, dest, func() error {
		found = true
		return nil
	})
	if err != nil {
		return err
	}
	if !found {
		return ErrNotFound
	}
	return nil
}

// list returns a query's rows. columns says where in a T they go.
func list[T any](s session, columns func(*T) []any, query string, args ...any) ([]T, error) {
	var item, zero T
	items := []T{}
	err := s.each(query, args, columns(&item), func() error {
		items = append(items, item)
		item = zero
		return nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// one is list for a query of at most one row.
func one[T any](s session, columns func(*T) []any, query string, args ...any) (T, error) {
	var item T
	err := s.row(query, args, columns(&item)...)
	return item, err
}

// maxRows is how many rows go in one statement. Each count of rows is a statement to prepare.
const maxRows = 64

// valueRows repeats a row for a VALUES list, with each "?" turned into the next parameter.
func valueRows(row string, count int) string {
	pieces := strings.Split(strings.Repeat(row+", ", count-1)+row, "?")
	for i := 1; i < len(pieces); i++ {
		pieces[i] = "$" + strconv.Itoa(i) + pieces[i]
	}
	return strings.Join(pieces, "")
}

// errDatabase marks a failure of the database, to tell it from an error that a
// caller returned from its Update.
var errDatabase = errors.New("database")

func dbError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errDatabase, err)
}
