package store

import (
	"context"
	"errors"
)

// A store knows that it was restored by a mark: a row of gitdoor_format with a
// negative version, which every release passes over.
//
// On SQLite, every release keeps its store in WAL mode, and no release's backup is in that
// mode. So Open marks a store that is not. On PostgreSQL every store has a mark, which holds the id
// of the transaction that wrote it. pg_restore writes the row again, in a transaction with another id.
const (
	insertMark = `INSERT INTO gitdoor_format (version_id, is_applied) VALUES (-1, false)`
	deleteMark = `DELETE FROM gitdoor_format WHERE version_id < 0`
	ownMark    = `-CAST(CAST(xmin AS TEXT) AS BIGINT)`
)

// TakeRestoreMark reports whether the store was restored from a backup since the last call.
func (tx *Tx) TakeRestoreMark() (bool, error) {
	if tx.dialect == sqliteDialect {
		return tx.write(deleteMark)
	}
	restored, err := tx.write(deleteMark + ` AND version_id <> ` + ownMark)
	if err != nil {
		return false, err
	}
	for _, statement := range []string{
		deleteMark, insertMark, `UPDATE gitdoor_format SET version_id = ` + ownMark + ` WHERE version_id < 0`,
	} {
		if err := tx.exec(statement); err != nil {
			return false, err
		}
	}
	return restored, nil
}

// isUnusedBackup reports whether a SQLite file holds a store on which no door has started.
func (s session) isUnusedBackup() (bool, error) {
	_, err := s.formatVersion()
	if errors.Is(err, ErrNoStore) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	mode, err := one(s, plainColumn[string], `PRAGMA journal_mode`)
	return mode != "wal", err
}

// markIfBackup must run before a SQLite file is given its write-ahead log.
func (s *Store) markIfBackup(ctx context.Context) error {
	isBackup, err := s.read(ctx).isUnusedBackup()
	if err != nil {
		return err
	}
	if isBackup {
		_, err = s.writers.db.ExecContext(ctx, insertMark)
	}
	return err
}

// copyRestoreMark keeps a backup one when it is copied to PostgreSQL before any door has started on it.
func copyRestoreMark(from, to session) error {
	isBackup, err := from.isUnusedBackup()
	if err != nil {
		return err
	}
	marks, err := from.count(`gitdoor_format WHERE version_id < 0`)
	if err != nil {
		return err
	}
	if isBackup || marks > 0 {
		_, err = to.execCount(insertMark)
	}
	return err
}
