package store

import (
	"context"

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// A store knows that it was restored by a row of restore_mark.
//
// On SQLite, every release keeps its store in WAL mode, and no release's backup is in that
// mode. So Open marks a store that is not. On PostgreSQL every store has a mark, which holds the id
// of the transaction that wrote it. pg_restore writes the row again, in a transaction with another id.
const (
	insertMark  = `INSERT INTO restore_mark VALUES (0)`
	transaction = `CAST(CAST(xmin AS TEXT) AS BIGINT)`
)

// isRestored reports whether the store is a backup on which no door has started.
func (s session) isRestored() (bool, error) {
	if s.Dialect == sqldb.Postgres {
		return sqldb.One(s, sqldb.Plain[bool],
			`SELECT EXISTS (SELECT 1 FROM restore_mark WHERE written_in <> `+transaction+`)`)
	}
	return sqldb.One(s, sqldb.Plain[bool],
		`SELECT EXISTS (SELECT 1 FROM restore_mark) OR journal_mode <> 'wal' FROM pragma_journal_mode`)
}

// IsRestored reports whether the store is a backup on which no door has started.
func (s *Store) IsRestored(ctx context.Context) (bool, error) { return s.read(ctx).isRestored() }

// TakeRestoreMark reports whether the store was restored from a backup since the last call.
func (tx *Tx) TakeRestoreMark() (bool, error) {
	restored, err := tx.isRestored()
	if err != nil {
		return false, err
	}
	statements := []string{`DELETE FROM restore_mark`}
	if tx.Dialect == sqldb.Postgres {
		statements = append(statements, insertMark, `UPDATE restore_mark SET written_in = `+transaction)
	}
	for _, statement := range statements {
		if err := tx.Exec(statement); err != nil {
			return false, err
		}
	}
	return restored, nil
}

// markIfBackup must run before a SQLite file is given its write-ahead log.
func (s *Store) markIfBackup(ctx context.Context) error {
	isBackup, err := sqldb.One(s.read(ctx), sqldb.Plain[bool], `SELECT journal_mode <> 'wal'
		AND EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'gitdoor_format') FROM pragma_journal_mode`)
	if err != nil {
		return err
	}
	if isBackup {
		_, err = s.writers.ExecContext(ctx,
			`CREATE TABLE IF NOT EXISTS restore_mark (written_in INTEGER NOT NULL); `+insertMark)
	}
	return err
}

// copyRestoreMark keeps a backup one when it is copied to PostgreSQL before any door has started on it.
func copyRestoreMark(from, to sqldb.Session) error {
	restored, err := session{from}.isRestored()
	if err != nil {
		return err
	}
	if restored {
		return to.Exec(insertMark)
	}
	return nil
}
