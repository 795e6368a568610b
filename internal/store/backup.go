package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Backup is [Store.Backup] for a store that is not open. It takes any format, and leaves the store as it is.
func Backup(ctx context.Context, opts Options, path string) error {
	s, err := open(ctx, opts, func(s *Store, ctx context.Context) error {
		_, err := s.existingFormat(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(s.Backup(ctx, path), s.Close())
}

// keepCopy backs a SQLite store up before it is migrated. The copy is named after the head of
// the chain, so a migration that keeps failing leaves one copy, and a later upgrade replaces none.
func (s *Store) keepCopy(ctx context.Context, version int) error {
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	path := filepath.Join(s.opts.DataDir, fmt.Sprintf("format-%d-%d-%x.db", version, head.Seq, head.Hash[:4]))
	err = s.Backup(ctx, path)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	if err != nil {
		return fmt.Errorf("the store stays in format %d, since no copy could be kept first: %w", version, err)
	}
	s.opts.Log.Info("kept a copy of the store before migrating it", "format", version, "path", path)
	return nil
}

// Backup writes a snapshot of a SQLite store to a new file, while doors go on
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
	defer func() {
		_ = temp.Close()
		_ = os.Remove(temp.Name())
	}()
	if err := s.DB.VacuumInto(ctx, temp.Name()); err != nil {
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
