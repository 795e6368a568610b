package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// pool is a set of connections, on which each query is prepared once.
type pool struct {
	db         *sql.DB
	dialect    *strings.Replacer
	statements sync.Map // query → *sql.Stmt
}

func newPool(db *sql.DB, size int, dialect *strings.Replacer) *pool {
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return &pool{db: db, dialect: dialect}
}

// session runs queries, in a transaction or outside any.
type session struct {
	ctx     context.Context
	pool    *pool
	tx      *sql.Tx
	timeout time.Duration // of each query, if not zero
	bulk    bool          // prepare in tx alone: the pool may have no second connection to spare
}

func (s session) prepare(query string) (*sql.Stmt, error) {
	if s.bulk {
		return s.tx.PrepareContext(s.ctx, s.pool.dialect.Replace(query))
	}
	cached, ok := s.pool.statements.Load(query)
	if !ok {
		stmt, err := s.pool.db.PrepareContext(s.ctx, s.pool.dialect.Replace(query))
		if err != nil {
			return nil, err
		}
		if cached, ok = s.pool.statements.LoadOrStore(query, stmt); ok {
			_ = stmt.Close()
		}
	}
	if s.tx != nil {
		return s.tx.StmtContext(s.ctx, cached.(*sql.Stmt)), nil
	}
	return cached.(*sql.Stmt), nil
}

// change runs a statement and returns how many rows it changed.
func (s session) change(query string, args ...any) (int64, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return 0, dbError(err)
	}
	result, err := stmt.ExecContext(s.ctx, storable(args)...)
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
	stmt, err := s.prepare(query)
	if err != nil {
		return dbError(err)
	}
	rows, err := stmt.QueryContext(s.ctx, storable(args)...)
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
	missing := ErrNotFound
	if err := s.each(query, args, dest, func() error { missing = nil; return nil }); err != nil {
		return err
	}
	return missing
}

// list returns a query's rows. columns says where in a T they go.
func list[T any](s session, columns func(*T) []any, query string, args ...any) ([]T, error) {
	var item, zero T
	items := []T{}
	err := s.each(query, args, columns(&item), func() error {
		items, item = append(items, item), zero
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

func plainColumn[T any](v *T) []any { return []any{v} }
func jsonColumn[T any](v *T) []any  { return []any{asJSON[T]{v}} }
func idColumn(id *oid.ID) []any     { return []any{(*storedID)(id)} }

// errDatabase marks a failure of the database, as against a caller's own "no".
var errDatabase = errors.New("database")

func dbError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errDatabase, err)
}

// storable makes every text argument one that both databases take: PostgreSQL
// fails a whole query for a NUL or for bytes that are not UTF-8.
func storable(args []any) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		out[i] = arg
		if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
			out[i] = storableText(v.String())
		}
	}
	return out
}

func storableText(text string) string { return strings.ReplaceAll(validText(text), "\x00", "\uFFFD") }

// validText returns what the text reads as after a trip through JSON.
func validText(text string) string { return strings.Map(func(r rune) rune { return r }, text) }

// lower folds ASCII alone: Unicode's tables change between releases, and what
// is stored must not.
func lower[T ~string](text T) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, string(text))
}

// asJSON stores a value as JSON text. A slice stored so is also how one
// statement takes any number of values, through json_each.
type asJSON[T any] struct{ v *T }

func jsonOf[T any](v T) asJSON[T] { return asJSON[T]{&v} }

func (j asJSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON[T]) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), j.v)
}

// readableJSON is jsonOf for a value whose type checks itself when decoded, as a
// principal does. Stored unchecked, it could never be read again.
func readableJSON[T any](v T) (string, error) {
	text, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(text, new(T))
	}
	return string(text), err
}

// Hash is a SHA-256 sum. The zero Hash stands for none.
type Hash [32]byte

// Value stores none as NULL, which equals nothing: no token can match it.
func (h Hash) Value() (driver.Value, error) {
	if h == (Hash{}) {
		return nil, nil
	}
	return h[:], nil
}

// Scan reads what Value wrote.
func (h *Hash) Scan(src any) error {
	if src == nil {
		*h = Hash{}
		return nil
	}
	return scanBytes(h[:], src)
}

type storedID oid.ID

func (id *storedID) Scan(src any) error { return scanBytes(id[:], src) }

func scanBytes(dest []byte, src any) error {
	stored, _ := src.([]byte)
	if len(stored) != len(dest) {
		return fmt.Errorf("found %d bytes where %d belong", len(stored), len(dest))
	}
	copy(dest, stored)
	return nil
}

type storedTime time.Time

func (t *storedTime) Scan(src any) error {
	micros, ok := src.(int64)
	if !ok {
		return fmt.Errorf("found %T where a time belongs", src)
	}
	*t = storedTime(time.UnixMicro(micros).UTC())
	return nil
}
