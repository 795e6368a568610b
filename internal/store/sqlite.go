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
	"strings"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // the driver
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
	// mode=rw creates no file: createFile does, with the right permissions.
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"mode":    {"rw"},
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", s.opts.Timeout.Milliseconds()),
			"synchronous(FULL)", "fullfsync(ON)", "foreign_keys(ON)", "journal_size_limit(67108864)",
		},
	}.Encode()}
	connect := func(size int) (*pool, error) {
		db, err := sql.Open("sqlite", source.String())
		if err != nil {
			return nil, err
		}
		return newPool(db, size, strings.NewReplacer(" FOR UPDATE", "")), nil
	}
	if s.readers, err = connect(readerConns); err == nil {
		s.writers, err = connect(writerConns)
	}
	return err
}

// createFile makes sure of the file, and keeps other processes from setting it
// up until release is called.
func (s *Store) createFile(ctx context.Context) (release func(), err error) {
	if err := os.MkdirAll(s.opts.DataDir, 0o700); err != nil {
		return nil, err
	}
	lock, err := flock(s.path()+".lock", os.O_CREATE, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	// A file that is there is never opened here: closing it would drop the POSIX
	// locks that SQLite holds on it in this process.
	if err = createEmpty(s.path()); err == nil || errors.Is(err, fs.ErrExist) {
		_, err = s.writers.db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

func createEmpty(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func flock(path string, flag, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

// Claim makes this the only door on a SQLite file until Close, since its branch
// locks hold within one process only. On PostgreSQL there is nothing to claim.
func (s *Store) Claim() (err error) {
	s.claimMu.Lock()
	defer s.claimMu.Unlock()
	if s.onPostgres() || s.claim != nil {
		return nil
	}
	s.claim, err = flock(s.opts.DataDir, os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("another door is running on %s: stop it first (several doors need database_url)", s.path())
	}
	return err
}

// Backup writes one moment of a SQLite store to a new file, while doors go on
// writing. The file appears whole or not at all.
func (s *Store) Backup(ctx context.Context, path string) error {
	if s.onPostgres() {
		return errors.New("this store is in PostgreSQL: back it up with pg_dump")
	}
	if err := s.backup(ctx, path); err != nil {
		return fmt.Errorf("back up to %s: %w", path, err)
	}
	return nil
}

func (s *Store) backup(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".gitdoor-backup-*")
	if err != nil {
		return err
	}
	defer func() { _, _ = temp.Close(), os.Remove(temp.Name()) }()
	if _, err := s.readers.db.ExecContext(ctx, `VACUUM INTO $1`, temp.Name()); err != nil {
		return err
	}
	if err := temp.Sync(); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
