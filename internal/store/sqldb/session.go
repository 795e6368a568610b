package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Session runs queries, in a transaction or outside any.
type Session struct {
	Dialect *Dialect

	ctx     context.Context
	pool    *pool         // prepares the statements; if nil, they run unprepared in tx
	tx      *sql.Tx       // nil outside a transaction
	timeout time.Duration // of each read, if not zero
	failure *error        // the first write that failed; nil outside a transaction
}

// Part returns a session in the same transaction whose failed writes are its own.
func (s Session) Part() Session {
	s.failure = new(error)
	return s
}

// Failure returns the error of the session's first write that failed.
func (s Session) Failure() error { return *s.failure }

func (s Session) prepare(query string) (*sql.Stmt, error) {
	stmt, err := s.pool.prepare(s.ctx, query)
	if err != nil {
		return stmt, err
	}
	if s.tx == nil {
		return stmt, nil
	}
	return s.tx.StmtContext(s.ctx, stmt), nil
}

func (s Session) rawExec(query string, args []any) (sql.Result, error) {
	if s.pool == nil {
		return s.tx.ExecContext(s.ctx, query, args...)
	}
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(s.ctx, args...)
}

func (s Session) rawQuery(query string, args []any) (*sql.Rows, error) {
	if s.pool == nil {
		return s.tx.QueryContext(s.ctx, query, args...)
	}
	stmt, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(s.ctx, args...)
}

// Write runs a statement in a transaction, and reports whether it changed a row. After a failure it
// runs no more: SQLite may have ended the transaction, and would then commit each later statement by itself.
func (s Session) Write(query string, args ...any) (bool, error) {
	if s.Failure() != nil {
		return false, s.Failure()
	}
	result, err := s.rawExec(query, storable(args))
	if err != nil {
		*s.failure = Failed(err)
		return false, s.Failure()
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// Exec is Write for a caller who need not know what changed.
func (s Session) Exec(query string, args ...any) error {
	_, err := s.Write(query, args...)
	return err
}

// Rows runs a query whose columns the caller does not know.
func (s Session) Rows(query string) (*sql.Rows, error) { return s.rawQuery(query, nil) }

// Numbers is a table whose column n holds the numbers of the JSON array $1.
func (s Session) Numbers() string {
	return `(SELECT CAST(value AS BIGINT) AS n FROM ` + s.Dialect.JSONEach + `($1)) AS numbers`
}

// Each runs a query and, for every row, scans it into dest and calls visit.
func (s Session) Each(query string, args, dest []any, visit func() error) error {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithTimeout(s.ctx, s.timeout)
		defer cancel()
	}
	rows, err := s.rawQuery(query, storable(args))
	if err != nil {
		return Failed(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return Failed(err)
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return Failed(rows.Err())
}

// Row scans a query's only row into dest, or returns ErrNotFound.
func (s Session) Row(query string, args []any, dest ...any) error {
	found := false
	err := s.Each(query, args, dest, func() error {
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

// Querier is a Session, or a type that embeds one.
type Querier interface {
	Each(query string, args, dest []any, visit func() error) error
	Row(query string, args []any, dest ...any) error
}

// List returns a query's rows. columns says where in a T they go.
func List[T any](s Querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	var item, zero T
	items := []T{}
	err := s.Each(query, args, columns(&item), func() error {
		items = append(items, item)
		item = zero
		return nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// Map returns the rows of a query with two columns. Of rows with one key, the last stands.
func Map[K comparable, V any](s Querier, query string, args ...any) (map[K]V, error) {
	found := map[K]V{}
	var key K
	var value V
	err := s.Each(query, args, []any{&key, &value}, func() error {
		found[key] = value
		return nil
	})
	return found, err
}

// One is List for a query of at most one row.
func One[T any](s Querier, columns func(*T) []any, query string, args ...any) (T, error) {
	var item T
	err := s.Row(query, args, columns(&item)...)
	return item, err
}

// MaxRows is how many rows go in one statement. Each count of rows is a statement to prepare.
const MaxRows = 64

// ValueRows repeats a row for a VALUES list, with each "?" turned into the next parameter.
func ValueRows(row string, count int) string {
	pieces := strings.Split(strings.Repeat(row+", ", count-1)+row, "?")
	for i := 1; i < len(pieces); i++ {
		pieces[i] = "$" + strconv.Itoa(i) + pieces[i]
	}
	return strings.Join(pieces, "")
}

// errDatabase marks a failure of the database, to tell it from an error that a
// caller returned from its Update.
var errDatabase = errors.New("database")

// Failed marks an error as the database's, if there is one.
func Failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errDatabase, err)
}

// IsFailure reports whether err comes from the database itself.
func IsFailure(err error) bool { return errors.Is(err, errDatabase) }
