package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// tables lists every table of a store but its format and its mark, each after those that it refers to.
var tables = []string{
	"audit_head", "runs", "start_states", "approvals", "actions", "surfaces", "tips", "recorded", "unrewritten",
	"recorded_copies", "escaped", "freezes", "reads", "replaced_tokens", "spent_id_tokens", "webhook_places",
	"fetched_tips", "forwarded", "pushed_by_bot", "changed_copies",
	"bindings", "binding_names", "pinned_logins",
	"audit", "audit_pending", "audit_index", "audit_repos", "audit_hours", "audit_identities",
	"audit_start", "audit_prune", "pruned_runs",
}

// Copy puts all of a SQLite store into an empty PostgreSQL one, in a transaction
// that commits only if the copied chain verifies. It locks the source, because
// a running door's later writes would be lost. progress, if not nil, counts the
// rows copied and then the entries verified.
func Copy(ctx context.Context, from, to *Store, progress func(done, total int64)) error {
	if from.onPostgres() || !to.onPostgres() {
		return errors.New("a store is copied from SQLite to PostgreSQL: set both data_dir and database_url")
	}
	if err := from.lockDataDir(); err != nil {
		return err
	}
	conn, err := to.writers.Conn(ctx)
	if err != nil {
		return sqldb.Failed(err)
	}
	defer func() { _ = conn.Close() }()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return sqldb.Failed(err)
	}
	defer func() { _ = tx.Rollback() }()

	c := copier{ctx: ctx, conn: conn, to: to.DB.Bulk(ctx, tx), progress: progress}
	if err := from.DB.Snapshot(ctx, c.copy); err != nil {
		return fmt.Errorf("copy nothing to PostgreSQL: %w", err)
	}
	return sqldb.Failed(tx.Commit())
}

// rowsPerReport is how many rows are copied between two calls of progress.
const rowsPerReport = 1 << 14

type copier struct {
	ctx         context.Context
	conn        *sql.Conn // the connection under to, for PostgreSQL's COPY
	to          sqldb.Session
	done, total int64
	progress    func(done, total int64)
}

func (c *copier) copy(from sqldb.Session) error {
	// The transaction is idle while the source is read, which may take long.
	if err := c.to.Exec(`SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
		return err
	}
	// A door that starts now waits for the whole copy.
	if _, err := chain.LockHead(c.to); err != nil {
		return err
	}
	if err := c.to.Exec(`DELETE FROM audit_head`); err != nil {
		return err
	}
	source, err := chain.ReadHead(from)
	if err != nil {
		return err
	}
	c.total = int64(source.Seq)
	for _, table := range tables {
		present, err := countRows(c.to, table)
		if err != nil {
			return err
		}
		if present > 0 {
			return fmt.Errorf("it is not empty: its table %s has rows; copy before any door starts on it", table)
		}
		rows, err := countRows(from, table)
		if err != nil {
			return err
		}
		c.total += rows
	}
	for _, table := range tables {
		if err := c.copyTable(from, table); err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
	}
	if err := copyRestoreMark(from, c.to); err != nil {
		return err
	}
	if err := c.to.Exec(`ANALYZE ` + strings.Join(tables, ", ")); err != nil {
		return err
	}
	_, err = verify.Snapshot(c.to, verify.Options{
		Head:     &source.Head,
		Progress: func(verified, _ int64) { c.report(c.done + verified) },
	})
	return err
}

func countRows(s sqldb.Session, table string) (int64, error) {
	return sqldb.One(s, sqldb.Plain[int64], `SELECT COUNT(*) FROM `+table)
}

func (c *copier) report(done int64) {
	if c.progress != nil {
		c.progress(done, c.total)
	}
}

func (c *copier) copyTable(from sqldb.Session, table string) error {
	rows, err := from.Rows(`SELECT * FROM ` + table)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values := make([]any, len(columns))
	dest := make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	next := func() ([]any, error) {
		if !rows.Next() {
			return nil, nil
		}
		c.done++
		if c.done%rowsPerReport == 0 {
			c.report(c.done)
		}
		return values, rows.Scan(dest...)
	}
	err = c.conn.Raw(func(conn any) error {
		postgres := conn.(*stdlib.Conn).Conn()
		_, err := postgres.CopyFrom(c.ctx, pgx.Identifier{table}, columns, pgx.CopyFromFunc(next))
		return err
	})
	c.report(c.done)
	return cmp.Or(err, rows.Err())
}
