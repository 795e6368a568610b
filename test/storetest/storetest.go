// Package storetest gives tests a store of their own, on either database, and
// fills one for benchmarks.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
)

// EnvPostgres names the variable that holds the URL of a PostgreSQL for tests.
const EnvPostgres = "GITDOOR_TEST_POSTGRES"

// PostgresURL returns the URL of an empty schema that is dropped after the test.
// It skips the test if EnvPostgres is not set.
func PostgresURL(t testing.TB) string {
	t.Helper()
	server := os.Getenv(EnvPostgres)
	if server == "" {
		t.Skip("set " + EnvPostgres + " to a postgres:// URL to run this test")
	}
	run := func(statement string) {
		ctx := context.Background()
		conn, err := pgx.Connect(ctx, server)
		require.NoError(t, err)
		defer func() { _ = conn.Close(ctx) }()
		_, err = conn.Exec(ctx, statement)
		require.NoError(t, err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	run("CREATE SCHEMA " + schema)
	t.Cleanup(func() { run("DROP SCHEMA " + schema + " CASCADE") })

	address, err := url.Parse(server)
	require.NoError(t, err)
	query := address.Query()
	query.Set("search_path", schema)
	address.RawQuery = query.Encode()
	return address.String()
}

// Open opens a store that is closed after the test. Options that name no
// database get a new SQLite file.
func Open(t testing.TB, opts store.Options) *store.Store {
	t.Helper()
	if opts.DataDir == "" && opts.DatabaseURL == "" {
		opts.DataDir = t.TempDir()
	}
	s, err := store.Open(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}
