package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Copy would lose a table that it does not list.
func TestEveryTableIsListedForCopy(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { _ = s.Close() }()
	created, err := list(s.read(t.Context()), plainColumn[string],
		`SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'gitdoor_format'`)
	require.NoError(t, err)
	assert.ElementsMatch(t, created, tables)
}

func TestMigrationIsAllOrNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, err := Open(ctx, Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { _ = s.Close() }()
	create := func(db session) error {
		_, err := db.execCount(`CREATE TABLE later AS SELECT 1`)
		return err
	}
	fail := func(session) error { return assert.AnError }

	require.ErrorIs(t, s.migrateTo(ctx, FormatVersion+1, create, fail), assert.AnError)
	require.NoError(t, s.requireCurrentFormat(ctx))

	require.NoError(t, s.migrateTo(ctx, FormatVersion+1, create), "the failed try must have left no table")
	assert.ErrorContains(t, s.requireCurrentFormat(ctx), "a newer gitdoor wrote it")
}
