package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Copy would lose a table that it does not list.
func TestEveryTableIsListedForCopy(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { _ = s.Close() }()
	created, err := sqldb.List(s.read(t.Context()), sqldb.Plain[string],
		`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('gitdoor_format', 'restore_mark')`)
	require.NoError(t, err)
	assert.ElementsMatch(t, created, tables)
}

func TestMigrationIsAllOrNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, err := Open(ctx, Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { _ = s.Close() }()
	create := func(db sqldb.Session) error {
		return db.Exec(`CREATE TABLE later AS SELECT 1`)
	}
	fail := func(sqldb.Session) error { return assert.AnError }

	require.ErrorIs(t, s.migrateTo(ctx, FormatVersion+1, create, fail), assert.AnError)
	require.NoError(t, s.requireCurrentFormat(ctx))

	require.NoError(t, s.migrateTo(ctx, FormatVersion+1, create), "the failed try must have left no table")
	assert.ErrorContains(t, s.requireCurrentFormat(ctx), "a newer gitdoor wrote it")
}
