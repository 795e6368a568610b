package store_test

import (
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func wasRestored(t *testing.T, s *store.Store) (restored bool) {
	t.Helper()
	update(t, s, func(tx *store.Tx) (err error) {
		restored, err = tx.TakeRestoreMark()
		return err
	})
	return restored
}

func TestAStoreKnowsThatItCameFromADump(t *testing.T) {
	t.Parallel()
	opts := store.Options{DatabaseURL: storetest.PostgresURL(t)}
	s := storetest.Open(t, opts)
	assert.False(t, wasRestored(t, s))
	execute(t, rawDB(t, opts), `VACUUM (FULL, FREEZE) restore_mark`)
	assert.False(t, wasRestored(t, s))
	require.NoError(t, s.Close())

	server := must(url.Parse(opts.DatabaseURL))(t)
	query := server.Query()
	schema := query.Get("search_path")
	query.Del("search_path")
	server.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	const restore = `pg_dump --format=custom --schema="$2" --file="$3" "$1" &&
		pg_restore --single-transaction --clean --no-owner --dbname="$1" "$3"`
	out, err := exec.Command("sh", "-c", restore, "sh", server.String(), schema, filepath.Join(t.TempDir(), "dump")).CombinedOutput()
	require.NoError(t, err, string(out))
	s = storetest.Open(t, opts)
	assert.True(t, wasRestored(t, s))
	assert.False(t, wasRestored(t, s))
}

func TestABackupIsStillOneAfterACopyToPostgreSQL(t *testing.T) {
	t.Parallel()
	live := storetest.Open(t, store.Options{})
	backup := store.Options{DataDir: t.TempDir()}
	require.NoError(t, live.Backup(t.Context(), filepath.Join(backup.DataDir, store.FileName)))
	for from, want := range map[*store.Store]bool{live: false, openExisting(t, backup): true} {
		to := storetest.Open(t, store.Options{DatabaseURL: storetest.PostgresURL(t)})
		require.NoError(t, store.Copy(t.Context(), from, to, nil))
		assert.Equal(t, want, wasRestored(t, to))
	}
}
