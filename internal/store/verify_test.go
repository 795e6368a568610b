package store_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// shortChain holds three pushes, the outcome of the first, and a run.
func shortChain(t *testing.T, opts store.Options) *store.Store {
	s := storetest.Open(t, opts)
	update(t, s, func(tx *store.Tx) error {
		return errors.Join(errOf(tx.Append(push(1))), errOf(tx.Append(push(2))), errOf(tx.Append(push(3))),
			tx.SetOutcome(1, api.Applied, ""), errOf(tx.Append(api.Record{Kind: api.KindRun})))
	})
	return s
}

func dropTriggers(t *testing.T, opts store.Options) {
	statement := `DROP TRIGGER audit_no_update; DROP TRIGGER audit_no_delete; DROP TRIGGER audit_no_replace`
	if opts.DatabaseURL != "" {
		statement = `DROP TRIGGER audit_append_only ON audit; DROP TRIGGER audit_no_delete ON audit`
	}
	execute(t, rawDB(t, opts), statement)
}

func requireBroken(t *testing.T, err error, text string) {
	t.Helper()
	_, ok := errors.AsType[*verify.BrokenError](err)
	require.True(t, ok, "want %q, got %v", text, err)
	assert.ErrorContains(t, err, text)
}

func TestDatabaseRefusesToChangeTheLog(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s, db := shortChain(t, opts), rawDB(t, opts)
		other := `INSERT OR REPLACE INTO audit SELECT * FROM audit`
		if opts.DatabaseURL != "" {
			other = `TRUNCATE audit`
		}
		for _, statement := range []string{`UPDATE audit SET body = ''`, `DELETE FROM audit`, other} {
			assert.ErrorContains(t, errOf(db.ExecContext(t.Context(), statement)), "append-only")
		}
		verified(t, s)
	})
}

func TestVerifyNamesTheFirstFault(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s, db := shortChain(t, opts), rawDB(t, opts)
		dropTriggers(t, opts)
		var restore string
		for _, table := range []string{
			"audit", "audit_head", "audit_index", "audit_pending", "audit_repos", "audit_hours", "audit_identities",
		} {
			execute(t, db, "CREATE TABLE kept_"+table+" AS SELECT * FROM "+table)
			restore += strings.ReplaceAll("DELETE FROM @; INSERT INTO @ SELECT * FROM kept_@;", "@", table)
		}
		for _, c := range []struct{ tampering, want string }{
			{`UPDATE audit SET body = replace(body, 'Raj', 'Ivy') WHERE seq > 1`, "record 2 was changed"},
			{`UPDATE audit SET body = body || ' ' WHERE seq = 3`, "record 3 was changed"},
			{`UPDATE audit SET body = 'x' WHERE seq = 3`, "record 3 was changed"},
			{`UPDATE audit SET body = replace(body, 'applied', 'not-forwarded')`, "record 4 was changed"},
			{`UPDATE audit SET hash = substr(hash, 2) WHERE seq = 5`, "record 5 was changed"},
			{`DELETE FROM audit WHERE seq = 1`, "record 1 was removed"},
			{`DELETE FROM audit WHERE seq = 3`, "record 3 was removed"},
			{`DELETE FROM audit WHERE seq > 3`, "record 4 was removed with all after it"},
			{`DELETE FROM audit`, "record 1 was removed with all after it"},
			{`UPDATE audit SET body = (SELECT body FROM kept_audit k WHERE k.seq = 5 - audit.seq) WHERE seq IN (2, 3)`,
				"record 2 was reordered"},
			{`UPDATE audit SET seq = 9000000000000000000 WHERE seq = 5`, "record 5 was removed"},
			{`INSERT INTO audit SELECT 0, 2, hash, body FROM audit WHERE seq = 4`, "before its first record"},
			{`UPDATE audit SET settles = 2 WHERE seq = 4`, "record 4 was changed: its settles column"},
			{`UPDATE audit SET settles = NULL`, "record 4 was changed: its settles column"},
			{`UPDATE audit SET settles = 0 WHERE seq = 2`, "record 2 was changed: its settles column"},
			{`UPDATE audit_head SET seq = 3, hash = (SELECT hash FROM audit WHERE seq = 3)`,
				"record 4 lies past the stored head"},
			{`UPDATE audit_head SET last_at = last_at + 1`, "record 5 does not match the stored head"},
			{`DELETE FROM audit_head`, "0 heads"},
			{`DELETE FROM audit_index WHERE bits = 4`, "record 2 has wrong entries in audit_index"},
			{`UPDATE audit_index SET bits = 6 WHERE bits = 14`, "record 3 has wrong entries in audit_index"},
			{`UPDATE audit_index SET bits = 34 WHERE bits = 2`, "record 5 has wrong entries in audit_index"},
			{`UPDATE audit_index SET word = 256 WHERE bits = 8`, "record 3 has wrong entries in audit_index"},
			{`UPDATE audit_index SET part = 1 WHERE bits = 8`, "record 3 has wrong entries in audit_index"},
			{`INSERT INTO audit_index SELECT 0, term, 3, 1 FROM audit_index WHERE bits = 2`,
				"record 192 has wrong entries in audit_index"},
			{`DELETE FROM audit_pending WHERE seq = 3`, "record 3 is missing or misreported in audit_pending"},
			{`UPDATE audit_pending SET branch = 'other'`, "record 2 is missing or misreported in audit_pending"},
			{`INSERT INTO audit_pending VALUES (1, 7, 'fix')`, "audit_pending has a row that no record accounts for"},
			{`UPDATE audit_repos SET repo_id = 8`, "misreported in audit_repos"},
			{`UPDATE audit_hours SET verdict = 'accepted'`, "misreported in audit_hours"},
			{`UPDATE audit_hours SET pushes = 1`, "misreported in audit_hours"},
			{`UPDATE audit_identities SET commits = 1`, "misreported in audit_identities"},
			{`UPDATE audit_identities SET last_at = 1`, "misreported in audit_identities"},
			{`UPDATE audit_identities SET body = replace(body, 'Raj', 'Ivy')`, "misreported in audit_identities"},
		} {
			execute(t, db, c.tampering)
			requireBroken(t, errOf(verify.Log(t.Context(), s.DB, verify.Options{})), c.want)
			execute(t, db, restore)
			verified(t, s)
		}
	})
}

func TestKeptHeadShowsACutOrRecomputedChain(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s := shortChain(t, opts)
		against := func(head audit.Head) error { return errOf(verify.Log(t.Context(), s.DB, verify.Options{Head: &head})) }
		old := verified(t, s)
		must(s.Append(t.Context(), push(6)))(t)
		assert.NoError(t, against(old))
		assert.NoError(t, against(audit.Head{}))

		forged := shortChain(t, databases["sqlite"](t))
		err := errOf(verify.Log(t.Context(), forged.DB, verify.Options{Head: &old}))
		requireBroken(t, err, "record 5 does not match the head that was given")
		requireBroken(t, against(audit.Head{Seq: 9, Hash: old.Hash}),
			"record 7 was removed with all after it: the chain once reached 9")
	})
}

func TestChainIsBuiltAsDocumented(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s, db := shortChain(t, opts), rawDB(t, opts)
		var hash [32]byte
		for seq := 1; seq <= 5; seq++ {
			var body []byte
			require.NoError(t,
				db.QueryRowContext(t.Context(), `SELECT body FROM audit WHERE seq = $1`, seq).Scan(&body))
			hash = sha256.Sum256(append(hash[:], body...))
		}
		var progress [][2]int64
		head := must(verify.Log(t.Context(), s.DB, verify.Options{Progress: func(done, total int64) {
			progress = append(progress, [2]int64{done, total})
		}}))(t)
		assert.Equal(t, audit.Head{Seq: 5, Hash: hash}, head)
		assert.Equal(t, [][2]int64{{5, 5}}, progress)
	})
}

func TestVerifySeesAnEditedSQLiteIndex(t *testing.T) {
	t.Parallel()
	opts := databases["sqlite"](t)
	require.NoError(t, shortChain(t, opts).Close())
	// An empty index that claims to list every outcome would show record 1 as unknown.
	execute(t, rawDB(t, opts), `DROP INDEX audit_by_settled;
		CREATE UNIQUE INDEX audit_by_settled ON audit (settles) WHERE settles < 0;
		PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = replace(sql, '< 0', 'IS NOT NULL') WHERE name = 'audit_by_settled'`)
	requireBroken(t, errOf(verify.Log(t.Context(), storetest.Open(t, opts).DB, verify.Options{})),
		"the SQLite file is damaged")
}

// The index is checked a part of 16,384 entries at a time. The chain here is padded
// past the first part with the least that verifies, as Append would be slow.
func TestVerifyCrossesPartsOfTheIndex(t *testing.T) {
	t.Parallel()
	const padding = 1<<14 - 2
	opts := databases["sqlite"](t)
	s, db := storetest.Open(t, opts), rawDB(t, opts)
	appendAt(t, s, noon, api.Record{Kind: api.KindRun})
	head := must(s.Head(t.Context()))(t)
	var hashes []byte
	const body = `{"seq":%d,"time":"2026-03-01T12:00:00Z","kind":"run"}`
	for seq := 2; seq <= padding; seq++ {
		head.Hash = sha256.Sum256(fmt.Appendf(head.Hash[:], body, seq))
		hashes = append(hashes, head.Hash[:]...)
	}
	dropTriggers(t, opts)
	execute(t, db, `WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO audit SELECT i, NULL, substr($2, 32 * (i - 2) + 1, 32),
			format($3, i) FROM n`, padding, hashes, body)
	execute(t, db, `WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 255)
		REPLACE INTO audit_index SELECT 0, term, i,
			CASE i WHEN 0 THEN ~1 WHEN 255 THEN ~(1 << 63) ELSE ~0 END FROM audit_index, n`)
	execute(t, db, `UPDATE audit_head SET seq = $1, hash = $2`, padding, head.Hash)
	appendAt(t, s, noon, push(1), push(2), push(3))

	assert.EqualValues(t, padding+3, verified(t, s).Seq)
	execute(t, db, `DELETE FROM audit_index WHERE part = 1 AND bits = 2`)
	requireBroken(t, errOf(verify.Log(t.Context(), s.DB, verify.Options{})), "record 16385 has wrong entries")
}
