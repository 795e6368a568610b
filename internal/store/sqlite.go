package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// FileName is the name of the SQLite file in the data directory.
const FileName = "gitdoor.db"

func (s *Store) path() string { return filepath.Join(s.opts.DataDir, FileName) }

func (s *Store) connectSQLite(context.Context) error {
	if s.opts.DataDir == "" {
		return errors.New("neither a data directory nor a database URL is given")
	}
	path, err := filepath.Abs(s.path())
	if err != nil {
		return err
	}
	// mode=rw creates no file: createAndLockFile does, with the right permissions.
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"mode":    {"rw"},
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", s.opts.Timeout.Milliseconds()),
			"synchronous(FULL)", "fullfsync(ON)", "foreign_keys(ON)", "journal_size_limit(67108864)",
		},
	}.Encode()}
	s.dataDirLock = flock.New(s.opts.DataDir, flock.SetFlag(os.O_RDONLY))
	readers, err := sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	s.writers, err = sql.Open("sqlite", source.String())
	if err != nil {
		return err
	}
	s.DB = sqldb.New(sqldb.SQLite, readers, s.writers, s.opts.Timeout)
	return nil
}

// createAndLockFile creates the database file if it is missing, and keeps other
// processes from setting it up until unlock is called.
func (s *Store) createAndLockFile(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(s.opts.DataDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(s.path() + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if err := createIfMissing(s.path()); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err := s.markIfBackup(ctx); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if _, err := s.writers.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// createIfMissing never opens a file that exists, because closing it again would
// drop the POSIX locks that SQLite holds on it in this process.
func createIfMissing(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

// Claim makes this the only door on a SQLite file until Close, since its branch
// locks hold within one process only. On PostgreSQL there is nothing to claim.
func (s *Store) Claim() error {
	if s.onPostgres() {
		return nil
	}
	if err := s.lockDataDir(); err != nil {
		return err
	}
	files := map[string]fs.FileInfo{}
	for _, path := range []string{s.path(), s.path() + "-wal"} {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		files[path] = info
	}
	s.claimedFiles = files
	return nil
}

// lockDataDir keeps every door off the SQLite file until Close.
func (s *Store) lockDataDir() error {
	locked, err := s.dataDirLock.TryLock()
	if err != nil {
		return fmt.Errorf("lock %s: %w", s.opts.DataDir, err)
	}
	if !locked {
		return fmt.Errorf("another door is running on %s: stop it first (several doors need database_url)", s.path())
	}
	return nil
}

// checkFiles fails if a file of the database was deleted or replaced. SQLite would
// go on writing to the one that it has open, and all of that would be lost.
func (s *Store) checkFiles() error {
	for path, claimed := range s.claimedFiles {
		now, err := os.Stat(path)
		if err != nil || !os.SameFile(now, claimed) {
			return sqldb.Failed(fmt.Errorf(
				"%s was deleted or replaced under the door: stop it, restore a backup, and start it", path))
		}
	}
	return nil
}
