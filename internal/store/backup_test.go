package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// usedFormat1 is a store of format 1 as its door left it.
func usedFormat1(t *testing.T) store.Options {
	opts := loadFormat1(t)
	execute(t, rawDB(t, opts), `PRAGMA journal_mode = WAL`)
	return opts
}

func requireFormat1(t *testing.T, opts store.Options) {
	t.Helper()
	require.ErrorContains(t, errOf(store.OpenExisting(t.Context(), opts)), "it is in format 1")
}

func keptCopies(t *testing.T, opts store.Options) []string {
	return must(filepath.Glob(filepath.Join(opts.DataDir, "format-*.db")))(t)
}

// assertBackupOfFormat1 restores a file, and starts on it twice.
func assertBackupOfFormat1(t *testing.T, path string) {
	t.Helper()
	assert.EqualValues(t, 0o600, must(os.Stat(path))(t).Mode())
	restored := store.Options{DataDir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(restored.DataDir, store.FileName), must(os.ReadFile(path))(t), 0o600))
	requireFormat1(t, restored)
	require.NoError(t, storetest.Open(t, restored).Close()) // a start that fails before it freezes
	s := storetest.Open(t, restored)
	assert.True(t, wasRestored(t, s))
	assertFormat1(t, s)
	assert.False(t, wasRestored(t, storetest.Open(t, restored)))
}

func TestBackupTakesAnEarlierFormat(t *testing.T) {
	t.Parallel()
	opts, path := usedFormat1(t), filepath.Join(t.TempDir(), "backup.db")
	require.NoError(t, store.Backup(t.Context(), opts, path))
	requireFormat1(t, opts)
	assertBackupOfFormat1(t, path)

	assert.ErrorIs(t, store.Backup(t.Context(), store.Options{DataDir: t.TempDir()}, path+"2"), store.ErrNoStore)
}

func TestMigrationKeepsACopyFirst(t *testing.T) {
	t.Parallel()
	opts := usedFormat1(t)
	s := storetest.Open(t, opts)
	assert.False(t, wasRestored(t, s))
	assertFormat1(t, s)
	require.NoError(t, storetest.Open(t, opts).Claim())
	copies := keptCopies(t, opts)
	require.Len(t, copies, 1)
	assertBackupOfFormat1(t, copies[0])

	fresh := store.Options{DataDir: t.TempDir()}
	assert.False(t, wasRestored(t, storetest.Open(t, fresh)))
	assert.Empty(t, keptCopies(t, fresh))
}

func TestMigrationThatKeepsFailingKeepsOneCopy(t *testing.T) {
	t.Parallel()
	opts := usedFormat1(t)
	execute(t, rawDB(t, opts), `CREATE TABLE freezes (in_the_way)`)
	for range 3 {
		assert.ErrorContains(t, errOf(store.Open(t.Context(), opts)), "migrate to format 3")
	}
	assert.Len(t, keptCopies(t, opts), 1)
}

func TestNoMigrationWithoutACopy(t *testing.T) {
	t.Parallel()
	opts := usedFormat1(t)
	// A table that cannot be read fails the copy, and would not fail the migration.
	execute(t, rawDB(t, opts), `CREATE TABLE damaged (x); PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = 'CREATE TABLE damaged (x CHECK (no_such_function(x)))' WHERE name = 'damaged'`)
	assert.ErrorContains(t, errOf(store.Open(t.Context(), opts)), "no copy could be kept")
	requireFormat1(t, opts)
	assert.Empty(t, keptCopies(t, opts))
}

func TestNoMigrationUnderARunningDoor(t *testing.T) {
	t.Parallel()
	opts := usedFormat1(t)
	door := flock.New(opts.DataDir, flock.SetFlag(os.O_RDONLY))
	require.NoError(t, door.Lock())
	assert.ErrorContains(t, errOf(store.Open(t.Context(), opts)), "another door is running")
	requireFormat1(t, opts)
	require.NoError(t, door.Close())
	assertFormat1(t, storetest.Open(t, opts))
}
