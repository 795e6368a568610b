package store_test

import (
	"crypto/sha256"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// format1Head is the head of testdata/format-1.sql, a dump that never changes:
// every release must open what the first one wrote.
const format1Head = "5:dd51c65bc936cb24f26eec05ed1b2cba254d6ff626392526c37c4cf5015dd18c"

func loadFormat1(t *testing.T) store.Options {
	opts := databases["sqlite"](t)
	execute(t, rawDB(t, opts), string(must(os.ReadFile("testdata/format-1.sql"))(t)))
	return opts
}

// assertFormat1 reads something from every table, and then writes.
func assertFormat1(t *testing.T, s *store.Store) {
	ctx := t.Context()
	assert.Equal(t, format1Head, verified(t, s).String())

	run := must(s.RunByToken(ctx, sha256.Sum256([]byte("run-000001"))))(t)
	want := storetest.Run(1, noon)
	want.Serial, want.Strict, want.IdempotencyKey, want.RequestHash = 1, true, "bot/1", sqldb.Hash{1}
	assert.Equal(t, want, run)
	assert.Equal(t, want, must(s.RunByIdempotencyKey(ctx, "bot/1"))(t))
	assert.Empty(t, must(s.Run(ctx, "run-000002"))(t).IdempotencyKey)
	assert.Equal(t, policy.StartState{Tip: commit(9), Boundary: []oid.ID{commit(8)}, Commits: []policy.Original{
		{ID: commit(9), Fingerprints: []policy.Digest{"ab"}, CoAuthors: []policy.Pair{raj}, Patch: "cd"},
	}}, must(s.StartState(ctx, run.ID))(t))
	assert.Equal(t, []policy.Surface{"slack"}, must(s.Surfaces(ctx))(t))
	assert.Equal(t, []oid.ID{commit(8)}, must(s.Tips(ctx, run.ID, store.BaseTip))(t))
	assert.Equal(t, commit(2), must(s.Approval(ctx, run.ID))(t).Tip)
	assert.Equal(t, run.ID, must(s.RecordedAmong(ctx, run.RepoID, []oid.ID{commit(1)}))(t)[0].Run)
	assert.Len(t, must(s.Unrewritten(ctx))(t), 1)
	assert.Equal(t, binding("slack:UIVY", "ivy-dev", 4242, "github:4242"), must(s.Binding(ctx, "github:4242"))(t))
	assert.EqualValues(t, 77, must(s.PinnedLogin(ctx, "slack:URAJ", "raj"))(t))

	assert.Len(t, allRecords(t, s, api.AuditFilter{Key: "identity-admin"}), 1)

	pushes := allRecords(t, s, api.AuditFilter{Repo: "acme/api", Email: raj.Email})
	require.Len(t, pushes, 2)
	assert.Equal(t, []api.Outcome{api.Unknown, api.Applied}, []api.Outcome{pushes[0].Outcome, pushes[1].Outcome})
	settle(t, s, pushes[0].Seq, api.NotForwarded, "")
	assert.EqualValues(t, 3, create(t, s, newRun(3)).Serial)
	verified(t, s)
}

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	assertFormat1(t, storetest.Open(t, loadFormat1(t)))
}

func TestMigrationMovesWhatIsNoTip(t *testing.T) {
	t.Parallel()
	opts, ctx := loadFormat1(t), t.Context()
	for kind, id := range map[string]oid.ID{"forwarded": commit(1), "by-bot": commit(2)} {
		execute(t, rawDB(t, opts), `INSERT INTO tips VALUES ('run-000001', $1, $2)`, kind, id[:])
	}
	s := storetest.Open(t, opts)
	assert.Equal(t, []oid.ID{commit(1)}, must(s.Forwarded(ctx, "run-000001"))(t))
	assert.Equal(t, []oid.ID{commit(2)}, must(s.PushedByBot(ctx, "run-000001"))(t))
	assert.Empty(t, must(s.Tips(ctx, "run-000001", "forwarded"))(t))
}

func TestAPrunedLogVerifiesOnceItsIndexIsRebuilt(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		oldRuns(t, s)
		must(s.Append(t.Context(), push(1)))(t) // It is pending, and so is kept.
		require.Positive(t, pruneLog(t, s, t.TempDir(), time.Now()).Kept)
		must(s.Append(t.Context(), push(2)))(t)
		require.NoError(t, s.RebuildIndex(t.Context()))
		verified(t, s)
	})
}

// fillLaterTables puts a row in each table that format 1 lacks, but for those that a prune fills.
func fillLaterTables(t *testing.T, s *store.Store) {
	must(s.SpendIDToken(t.Context(), sqldb.Hash{3}, time.Now()))(t)
	require.NoError(t, s.SetWebhooks(t.Context(), "chat"))
	update(t, s, func(tx *store.Tx) error {
		renewed := must(tx.Run("run-000002"))(t)
		renewed.TokenHash = sqldb.Hash{2}
		return errors.Join(
			errOf(tx.TakeRestoreMark()), // as a door's start does
			tx.SaveRun(renewed),
			tx.AddFetched("run-000001", "acme/api", []oid.ID{commit(1)}, 1),
			tx.AddForwarded("run-000001", commit(1)),
			tx.AddPushedByBot("run-000001", commit(1)),
			tx.AddChangedCopy("run-000001", commit(1), commit(2)),
			tx.AddCopyKeys("run-000001", []policy.Digest{"ab"}),
			tx.SaveAction(store.Action{Action: api.Action{ID: "act_1", Run: "run-000001", State: api.ActionParked}}),
			tx.AddFreeze(store.Freeze{Freeze: api.Freeze{ID: "freeze-1"}}),
			tx.AppendRead(api.Record{Kind: api.KindRead, Run: "run-000001", Repo: "acme/tools"}),
			errOf(tx.AddEscaped("run-000001", commit(1), "main")))
	})
}

func TestCopyOfFormat1Works(t *testing.T) {
	t.Parallel()
	target, source := databases["postgres"](t), loadFormat1(t)
	from, to := storetest.Open(t, source), storetest.Open(t, target)
	var done, total int64
	require.NoError(t, store.Copy(t.Context(), from, to, func(d, n int64) {
		assert.GreaterOrEqual(t, d, done)
		done, total = d, n
	}))
	assert.Positive(t, done)
	assert.Equal(t, total, done)

	assert.ErrorContains(t, store.Copy(t.Context(), from, to, nil), "not empty")
	assertFormat1(t, to)
}

func TestCopyBringsEveryTable(t *testing.T) {
	t.Parallel()
	target, source := databases["postgres"](t), loadFormat1(t)
	from, to := storetest.Open(t, source), storetest.Open(t, target)
	archives := t.TempDir()
	fillLaterTables(t, from)
	pruneLog(t, from, archives, time.Now())
	must(from.Append(t.Context(), push(9)))(t) // The prune has emptied the rollups.
	require.NoError(t, store.Copy(t.Context(), from, to, nil))
	must(verify.Log(t.Context(), to.DB, verify.Options{Archives: archives}))(t)

	sqlite, postgres := rawDB(t, source), rawDB(t, target)
	var tables string
	require.NoError(t, sqlite.QueryRowContext(t.Context(), `SELECT group_concat(name, ' ') FROM sqlite_schema
		WHERE type = 'table' AND name NOT LIKE 'sqlite%'`).Scan(&tables))
	for table := range strings.FieldsSeq(tables) {
		if table == "gitdoor_format" || table == "restore_mark" {
			continue
		}
		var want, got int
		require.NoError(t, sqlite.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM `+table).Scan(&want))
		require.NoError(t, postgres.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM `+table).Scan(&got))
		assert.Positive(t, want, table)
		assert.Equal(t, want, got, table)
	}
	assert.Equal(t, must(from.Escaped(t.Context()))(t), must(to.Escaped(t.Context()))(t))
}

func TestCopyIsAllOrNothing(t *testing.T) {
	t.Parallel()
	to, source := storetest.Open(t, databases["postgres"](t)), loadFormat1(t)
	door, from := storetest.Open(t, source), storetest.Open(t, source)
	require.NoError(t, door.Claim())
	assert.ErrorContains(t, store.Copy(t.Context(), from, to, nil), "another door is running")
	require.NoError(t, door.Close())
	assert.ErrorContains(t, store.Copy(t.Context(), to, from, nil), "from SQLite to PostgreSQL")
	assert.ErrorContains(t, to.Backup(t.Context(), t.TempDir()), "pg_dump")

	dropTriggers(t, source)
	execute(t, rawDB(t, source), `UPDATE audit SET body = body || ' ' WHERE seq = 2`)
	requireBroken(t, store.Copy(t.Context(), from, to, nil), "record 2 was changed")
	assert.Zero(t, verified(t, to))
	assert.Empty(t, must(to.Bindings(t.Context()))(t))

	require.NoError(t, store.Copy(t.Context(), storetest.Open(t, store.Options{}), to, nil))
	assert.NoError(t, to.Ping(t.Context()))
}
