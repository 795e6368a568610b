package store

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
)

// A store knows that it was restored by a mark: a row of gitdoor_format with a
// negative version, which every release passes over.
//
// On SQLite, Backup puts the mark into each backup. PostgreSQL's dumps are not ours to
// mark, so there every store has one, which holds the id of the transaction that wrote
// it. pg_restore writes the row again, in a transaction with another id.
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

// markAsBackup marks a SQLite file that nothing else has open.
func markAsBackup(ctx context.Context, path string) error {
	source := url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, insertMark)
	return errors.Join(err, db.Close())
}

// copyRestoreMark keeps a backup one when it is copied to PostgreSQL before any door has started on it.
func copyRestoreMark(from, to session) error {
	marks, err := from.count(`gitdoor_format WHERE version_id < 0`)
	if err != nil {
		return err
	}
	if marks == 0 {
		return nil
	}
	_, err = to.execCount(insertMark)
	return err
}
