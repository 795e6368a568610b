package store_test

import (
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// hostile is text that breaks a careless query, or one database and not the other.
const hostile = "a\x00b\xff\xfe'; DROP TABLE audit; --%_\\u0000\n\u2028"

var commit = storetest.Commit

var databases = map[string]func(testing.TB) store.Options{
	"sqlite":   func(t testing.TB) store.Options { return store.Options{DataDir: t.TempDir()} },
	"postgres": func(t testing.TB) store.Options { return store.Options{DatabaseURL: storetest.PostgresURL(t)} },
}

// onBoth runs a test on an empty database of each kind.
func onBoth(t *testing.T, test func(*testing.T, store.Options)) {
	t.Parallel()
	for name, options := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := options(t)
			opts.Timeout = time.Minute // for a busy machine
			test(t, opts)
		})
	}
}

func withStore(t *testing.T, test func(*testing.T, *store.Store)) {
	onBoth(t, func(t *testing.T, opts store.Options) { test(t, storetest.Open(t, opts)) })
}

// rawDB goes past the store, as someone with the database's password can.
func rawDB(t *testing.T, opts store.Options) *sql.DB {
	driver, source := "pgx", opts.DatabaseURL
	if source == "" {
		driver, source = "sqlite", filepath.Join(opts.DataDir, store.FileName)
	}
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execute(t *testing.T, db *sql.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement, args...)
	require.NoError(t, err, statement)
}

// must(call())(t) is the call's result, and fails the test on its error.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

func update(t testing.TB, s *store.Store, fn func(*store.Tx) error) {
	t.Helper()
	require.NoError(t, s.Update(t.Context(), fn))
}

func settle(t testing.TB, s *store.Store, seq api.Seq, outcome api.Outcome, reason string) {
	t.Helper()
	update(t, s, func(tx *store.Tx) error { return tx.SetOutcome(seq, outcome, reason) })
}

func create(t testing.TB, s *store.Store, run *store.Run) *store.Run {
	t.Helper()
	update(t, s, func(tx *store.Tx) error { return tx.CreateRun(run, policy.StartState{}) })
	return run
}

func newRun(n int) *store.Run { return storetest.Run(n, time.Now()) }

func verified(t testing.TB, s *store.Store) audit.Head {
	t.Helper()
	return must(verify.Log(t.Context(), s.DB, verify.Options{}))(t)
}

// allRecords follows a filter's cursors to the end.
func allRecords(t testing.TB, s *store.Store, filter api.AuditFilter) (records []api.Record) {
	t.Helper()
	for {
		page := must(s.Audit(t.Context(), filter))(t)
		records = append(records, page.Records...)
		if filter.Cursor = page.NextCursor; filter.Cursor == "" {
			return records
		}
	}
}

func seqsOf(records []api.Record) (seqs []api.Seq) {
	for _, r := range records {
		seqs = append(seqs, r.Seq)
	}
	return seqs
}

var raj = policy.Pair{Name: "Raj", Email: "Raj@example.com"}

// push returns the record of a push, still pending, of one commit by Raj.
func push(n int) api.Record {
	return api.Record{
		Kind: api.KindPush, Run: "run-1", Requester: "slack:UIVY", Repo: "acme/api", RepoID: 7, Branch: "fix",
		Verdict: policy.Recorded, Outcome: api.Unknown, Commits: []oid.ID{commit(n)},
		Refs:     []policy.Update{{Ref: "refs/heads/fix", New: commit(n)}},
		Findings: []policy.Finding{{Commit: commit(n), Field: policy.Author, Pair: raj}},
	}
}

func binding(principal policy.Principal, login string, id policy.UserID, aliases ...policy.Principal) api.Binding {
	return api.Binding{
		Principal: principal, Account: policy.Account{Login: login, ID: id}, Aliases: aliases,
		Source: api.FromAPI, UpdatedAt: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC),
	}
}
