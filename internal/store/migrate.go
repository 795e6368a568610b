package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"os"

	"github.com/pressly/goose/v3"
)

// FormatVersion is the format that this release reads and writes.
const FormatVersion = 1

// Version N is NNN.sql, for both databases, and then NNN.sqlite.sql or
// NNN.postgres.sql. A file that was released never changes.
//
//go:embed migrations
var migrations embed.FS

// ErrNoStore is OpenExisting's answer where no door has run yet.
var ErrNoStore = errors.New("there is no store: a door creates it when it first starts")

func (s *Store) migrate(ctx context.Context) (err error) {
	var release func()
	dialect, flavor := goose.DialectSQLite3, "sqlite"
	if s.onPostgres() {
		dialect, flavor = goose.DialectPostgres, "postgres"
		ctx, release, err = s.Lock(ctx, 0, "the format") // no branch has this name
	} else {
		release, err = s.createFile(ctx)
	}
	if err != nil {
		return err
	}
	defer release()

	var steps []*goose.Migration
	for version := int64(1); version <= FormatVersion; version++ {
		up := s.runFiles(fmt.Sprintf("%03d.sql", version), fmt.Sprintf("%03d.%s.sql", version, flavor))
		steps = append(steps, goose.NewGoMigration(version, up, nil))
	}
	provider, err := goose.NewProvider(dialect, s.writers.db, nil,
		goose.WithGoMigrations(steps...), goose.WithDisableGlobalRegistry(true), goose.WithTableName("gitdoor_format"))
	if err != nil {
		return err
	}
	version, err := provider.GetDBVersion(ctx)
	if err == nil && version < FormatVersion {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return s.requireCurrent(ctx)
}

func (s *Store) runFiles(names ...string) *goose.GoFunc {
	return &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
		for _, name := range names {
			script, err := migrations.ReadFile("migrations/" + name)
			if err == nil {
				_, err = tx.ExecContext(ctx, s.writers.dialect.Replace(string(script)))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	}}
}

func (s *Store) requireCurrent(ctx context.Context) error {
	findTable := `SELECT 1 FROM sqlite_schema WHERE name = 'gitdoor_format'`
	if s.onPostgres() {
		findTable = `SELECT 1 WHERE to_regclass('gitdoor_format') IS NOT NULL`
	} else if _, err := os.Stat(s.path()); errors.Is(err, os.ErrNotExist) {
		return ErrNoStore
	}
	version, err := one(s.read(ctx), plainColumn[int], findTable)
	if err == nil {
		version, err = one(s.read(ctx), plainColumn[int], `SELECT COALESCE(MAX(version_id), 0) FROM gitdoor_format`)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return ErrNoStore
	case err != nil:
		return err
	case version > FormatVersion:
		return fmt.Errorf("a newer gitdoor wrote it, in format %d; this one knows formats up to %d: upgrade gitdoor", version, FormatVersion)
	case version < FormatVersion:
		return fmt.Errorf("it is in format %d: start a door once to bring it to format %d", version, FormatVersion)
	}
	return nil
}
