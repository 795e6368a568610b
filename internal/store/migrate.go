package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// migrations[n-1] holds the steps that bring a store from format n-1 to format n.
// All that a store needs run in order, in one transaction. A file that was released never changes.
//
// To add a format, add a line. A new table also goes in the list in copy.go.
var migrations = [...][]migrationStep{
	{sqlFile("001.sql"), sqlFileOn(sqldb.SQLite, "001.sqlite.sql"), sqlFileOn(sqldb.Postgres, "001.postgres.sql")},
	{
		sqlFile("002.sql"), sqlFile("actions.sql"), sqlFile("control.sql"), fillParents,
		sqlFile("prune.sql"), sqlFileOn(sqldb.SQLite, "prune.sqlite.sql"),
		sqlFileOn(sqldb.Postgres, "prune.postgres.sql"),
	},
	{sqlFile("003.sql"), chain.Rebuild},
}

// FormatVersion is the format that this release reads and writes.
const FormatVersion = len(migrations)

// migrationStep is a SQL file or any Go function. PostgreSQL cannot write while it
// is still sending a query's rows, so a step reads a batch with List and then writes.
type migrationStep func(sqldb.Session) error

//go:embed migrations
var migrationFiles embed.FS

// sqlFile runs a file on both databases. Its column types are SQLite's, in capitals.
func sqlFile(name string) migrationStep {
	return func(db sqldb.Session) error {
		script, err := migrationFiles.ReadFile("migrations/" + name)
		if err != nil {
			return err
		}
		if err := db.Exec(db.Dialect.SchemaWords.Replace(string(script))); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
}

// sqlFileOn runs a file on one of the two databases.
func sqlFileOn(only *sqldb.Dialect, name string) migrationStep {
	return func(db sqldb.Session) error {
		if db.Dialect != only {
			return nil
		}
		return sqlFile(name)(db)
	}
}

// ErrNoStore is what OpenExisting returns where no door has run yet.
var ErrNoStore = errors.New("there is no store: a door creates it when it first starts")

// migrate creates the store or brings it to FormatVersion.
func (s *Store) migrate(ctx context.Context) error {
	ctx, unlock, err := s.lockForMigration(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	version, err := s.read(ctx).formatVersion()
	if errors.Is(err, ErrNoStore) {
		err = s.migrateTo(ctx, 0, sqlFile("000.sql"))
	}
	if err != nil {
		return err
	}
	isOlder := version > 0 && version < FormatVersion
	if isOlder && !s.onPostgres() {
		// A door of the earlier release would write on, past the copy and in the wrong format.
		if err := s.lockDataDir(); err != nil {
			return err
		}
		defer func() { _ = s.dataDirLock.Unlock() }()
		if err := s.keepCopy(ctx, version); err != nil {
			return err
		}
	}
	if version < FormatVersion {
		return s.migrateTo(ctx, FormatVersion, slices.Concat(migrations[version:]...)...)
	}
	return checkFormat(version)
}

// lockForMigration makes doors that start together take turns.
func (s *Store) lockForMigration(ctx context.Context) (held context.Context, unlock func(), err error) {
	if s.onPostgres() {
		return s.Lock(ctx, 0, "the format") // No branch's name has a space.
	}
	unlock, err = s.createAndLockFile(ctx)
	return ctx, unlock, err
}

// migrateTo runs the steps and stores the new version, all or nothing.
func (s *Store) migrateTo(ctx context.Context, version int, steps ...migrationStep) error {
	tx, err := s.writers.BeginTx(ctx, nil)
	if err != nil {
		return sqldb.Failed(err)
	}
	defer func() { _ = tx.Rollback() }()
	db := s.DB.Bulk(ctx, tx)
	for _, step := range steps {
		if err := step(db); err != nil {
			return fmt.Errorf("migrate to format %d: %w", version, err)
		}
	}
	err = db.Exec(`INSERT INTO gitdoor_format (version_id, is_applied) VALUES ($1, true)`, version)
	if err != nil {
		return err
	}
	return sqldb.Failed(tx.Commit())
}

// requireCurrentFormat fails unless the store exists and needs no migration.
func (s *Store) requireCurrentFormat(ctx context.Context) error {
	version, err := s.existingFormat(ctx)
	if err != nil {
		return err
	}
	return checkFormat(version)
}

// existingFormat is formatVersion for a store whose file may not exist.
func (s *Store) existingFormat(ctx context.Context) (int, error) {
	if !s.onPostgres() {
		if _, err := os.Stat(s.path()); errors.Is(err, os.ErrNotExist) {
			return 0, ErrNoStore
		}
	}
	return s.read(ctx).formatVersion()
}

// formatVersion returns the stored format, or ErrNoStore.
func (s session) formatVersion() (int, error) {
	_, err := sqldb.One(s, sqldb.Plain[int], s.Dialect.FindFormatTable)
	if errors.Is(err, ErrNotFound) {
		return 0, ErrNoStore
	}
	if err != nil {
		return 0, err
	}
	return sqldb.One(s, sqldb.Plain[int], `SELECT COALESCE(MAX(version_id), 0) FROM gitdoor_format WHERE version_id >= 0`)
}

func checkFormat(version int) error {
	switch {
	case version > FormatVersion:
		return fmt.Errorf("a newer gitdoor wrote it, in format %d; this one knows formats up to %d: upgrade gitdoor",
			version, FormatVersion)
	case version < FormatVersion:
		return fmt.Errorf("it is in format %d: start a door once to bring it to format %d", version, FormatVersion)
	}
	return nil
}
