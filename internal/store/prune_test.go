package store_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func daysAgo(n int) time.Time { return time.Now().AddDate(0, 0, -n) }

func pruneLog(t *testing.T, s *store.Store, dir string, before time.Time) prune.Result {
	t.Helper()
	pruned := must(prune.Run(t.Context(), s, prune.Options{Before: before, Archives: dir}))(t)
	must(verify.Log(t.Context(), s.DB, verify.Options{Archives: dir}))(t)
	return pruned
}

// pruneAndStop stops a prune after its first step of removal.
func pruneAndStop(t *testing.T, s *store.Store, dir string, before time.Time) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := prune.Run(ctx, s, prune.Options{Before: before, Archives: dir,
		Progress: func(stage prune.Stage, _, _ int64) {
			if stage == prune.Removing {
				stop()
			}
		}})
	require.ErrorIs(t, err, context.Canceled)
}

func archivesIn(t *testing.T, dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "*.jsonl.gz")))(t)
}

func unzip(t *testing.T, path string) string {
	zip := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path))(t))))(t)
	return string(must(io.ReadAll(zip))(t))
}

// archivedSeqs returns the records in a directory's archives, without the outcome entries.
func archivedSeqs(t *testing.T, dir string) (seqs []api.Seq) {
	for _, path := range archivesIn(t, dir) {
		_, entries, _ := strings.Cut(unzip(t, path), "\n")
		for line := range strings.Lines(entries) {
			entry := must(audit.Decode([]byte(line)))(t)
			if entry.Settles == 0 {
				seqs = append(seqs, entry.Seq)
			}
		}
	}
	return seqs
}

func TestPruneStoppedMidwayLosesNothing(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx, dir, before := t.Context(), t.TempDir(), daysAgo(9)
		storetest.Seed(t, s, 700)
		update(t, s, func(tx *store.Tx) error { return tx.AddRecorded(newRun(3), []oid.ID{commit(61)}) })
		all := allRecords(t, s, api.AuditFilter{})
		head := verified(t, s)
		unrewritten := must(s.Unrewritten(ctx))(t)
		require.Len(t, unrewritten, 1)
		isOld := func(r api.Record) bool { return r.Time.Before(before) }
		isRemoved := func(r api.Record) bool { return isOld(r) && r.Run != unrewritten[0].Run }
		remaining := slices.DeleteFunc(slices.Clone(all), isRemoved)

		dry := must(prune.Run(ctx, s, prune.Options{Before: before, DryRun: true}))(t)
		assert.EqualValues(t, len(all)-len(remaining), dry.Removed)
		assert.EqualValues(t, storetest.RecordsPerRun, dry.Kept)
		assert.Equal(t, head, verified(t, s))

		pruneAndStop(t, s, dir, before)
		assert.Greater(t, len(allRecords(t, s, api.AuditFilter{})), len(remaining)+1)
		must(verify.Log(ctx, s.DB, verify.Options{Head: &head, Archives: dir}))(t)

		pruned := pruneLog(t, s, dir, before)
		assert.Equal(t, archivesIn(t, dir), pruned.Archives)
		assert.Equal(t, dry.Runs, pruned.Runs)
		left := allRecords(t, s, api.AuditFilter{})
		assert.Equal(t, api.KindPrune, left[0].Kind)
		assert.Contains(t, left[0].Reason, filepath.Base(pruned.Archives[0]))
		assert.Equal(t, remaining, left[1:])
		old := slices.DeleteFunc(slices.Clone(all), func(r api.Record) bool { return !isOld(r) })
		assert.ElementsMatch(t, seqsOf(old), archivedSeqs(t, dir))
		assert.Equal(t, slices.DeleteFunc(remaining, func(r api.Record) bool { return r.Repo != "acme/repo-0" }),
			allRecords(t, s, api.AuditFilter{Repo: "acme/repo-0"}))

		head = verified(t, s)
		assert.Zero(t, pruneLog(t, s, dir, before).Removed)
		assert.Equal(t, head, verified(t, s), "a prune that finds nothing leaves no record")

		// Once the run is rewritten, its records go too. The first archive has them.
		update(t, s, func(tx *store.Tx) error { return tx.ClearRecorded(unrewritten[0].Run) })
		assert.Equal(t, prune.Result{Archives: []string{}, Removed: storetest.RecordsPerRun, Runs: 1},
			pruneLog(t, s, dir, before))
		pruneLog(t, s, dir, time.Now())
		assert.Subset(t, archivedSeqs(t, dir), seqsOf(all))
		assert.Empty(t, must(rollup.ForeignIdentities(s.DB.Read(ctx), 10))(t))
		assert.Empty(t, must(rollup.ActivitySince(s.DB.Read(ctx), time.Time{}))(t))
	})
}

func TestPruneArchivesAgainIfAStoppedOnesFileIsGone(t *testing.T) {
	t.Parallel()
	s, first, second, before := storetest.Open(t, store.Options{}), t.TempDir(), t.TempDir(), daysAgo(1)
	storetest.Seed(t, s, 400)
	pruneAndStop(t, s, first, before)
	notYetRemoved := seqsOf(allRecords(t, s, api.AuditFilter{}))
	must(prune.Run(t.Context(), s, prune.Options{Before: before, Archives: second}))(t)
	left := seqsOf(allRecords(t, s, api.AuditFilter{}))
	require.Less(t, len(left), len(notYetRemoved))
	assert.Subset(t, append(archivedSeqs(t, second), left...), notYetRemoved)
	requireBroken(t, errOf(verify.Log(t.Context(), s.DB, verify.Options{Archives: second})), "is in no archive")
}

// oldRuns stores runs 1 to 5, of long ago, each with a start state, a tip and a settled push.
// The push of run n is record 2n-1.
func oldRuns(t *testing.T, s *store.Store) (runs [6]*store.Run) {
	start := policy.StartState{Tip: commit(9), Boundary: []oid.ID{commit(8)},
		Commits: []policy.Original{{ID: commit(9), Patch: "cd"}}, Kept: []policy.Original{{ID: commit(7), Patch: "ef"}}}
	for n := 1; n < len(runs); n++ {
		run := storetest.Run(n, noon)
		runs[n] = run
		record := push(n)
		record.Run = run.ID
		update(t, s, func(tx *store.Tx) error {
			tx.Now = noon
			return errors.Join(tx.CreateRun(run, start), tx.AddTip(run.ID, store.BaseTip, commit(8)),
				tx.AddRecorded(run, record.Commits), tx.AddCopyKeys(run.ID, []policy.Digest{"ab"}),
				tx.ClearRecorded(run.ID), errOf(tx.Append(record)), tx.SetOutcome(api.Seq(2*n-1), api.Applied, ""))
		})
	}
	return runs
}

func TestPruneKeepsWhatIsStillNeeded(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx, dir := t.Context(), t.TempDir()
		runs := oldRuns(t, s)
		done, live, unrewritten, escaped, unsettled := runs[1], runs[2], runs[3], runs[4], runs[5]
		live.ExpiresAt = time.Now().Add(time.Hour)
		pending := push(11)
		pending.Run = unsettled.ID
		update(t, s, func(tx *store.Tx) error {
			tx.Now = noon
			return errors.Join(tx.SaveRun(live), tx.AddRecorded(unrewritten, []oid.ID{commit(3)}),
				errOf(tx.AddEscaped(escaped.ID, commit(4), "main")), errOf(tx.Append(pending)),
				errOf(tx.Append(push(12))), tx.SetOutcome(12, api.Unknown, "the repository is gone"),
				errOf(tx.Append(push(14))))
		})
		settle(t, s, 14, api.Applied, "") // This outcome is newer than the prune's date.

		pruned := pruneLog(t, s, dir, noon.AddDate(0, 0, 2))
		assert.Equal(t, prune.Result{Archives: archivesIn(t, dir), Removed: 2, Kept: 6, Runs: 1}, pruned)
		assert.Equal(t, []api.Seq{12, 11, 9, 7, 5, 3}, seqsOf(allRecords(t, s, api.AuditFilter{Email: raj.Email})))
		assert.Equal(t, api.Applied, allRecords(t, s, api.AuditFilter{Run: escaped.ID})[0].Outcome)
		assert.Equal(t, []api.Seq{12}, seqsOf(must(s.Unsettleable(ctx, 10))(t)))
		settle(t, s, 11, api.Applied, "")
		verified(t, s)

		for _, run := range runs[2:] {
			assert.NoError(t, s.CheckNotPruned(ctx, run.ID))
			assert.Len(t, must(s.Tips(ctx, run.ID, store.BaseTip))(t), 1)
		}
		assert.Equal(t, policy.RunEnded, api.CodeOf(s.CheckNotPruned(ctx, done.ID)))
		assert.Empty(t, must(s.Tips(ctx, done.ID, store.BaseTip))(t))
		assert.Equal(t, policy.StartState{
			Tip: commit(9), Commits: []policy.Original{{ID: commit(9)}}, Kept: []policy.Original{{ID: commit(7)}},
		}, must(s.StartState(ctx, done.ID))(t))
		recorded := must(s.RecordedOn(ctx, done.RepoID, done.Branch))(t)
		assert.Equal(t, done.ID, recorded.Commits[commit(1)])
		assert.Equal(t, done.ID, recorded.CopyKeys["ab"])
	})
}

func TestVerifyProvesAPrunedLogAndItsArchives(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		ctx, dir := t.Context(), t.TempDir()
		s, db := storetest.Open(t, opts), rawDB(t, opts)
		runs := oldRuns(t, s)
		var early audit.Head
		require.NoError(t, db.QueryRowContext(ctx, `SELECT seq, hash FROM audit WHERE seq = 2`).Scan(&early.Seq, &early.Hash))
		update(t, s, func(tx *store.Tx) error { return tx.AddRecorded(runs[2], []oid.ID{commit(2)}) })
		must(s.Append(ctx, api.Record{Kind: api.KindRun}))(t)
		execute(t, db, `CREATE TABLE before_prune AS SELECT * FROM audit`)
		archive := pruneLog(t, s, dir, noon.AddDate(0, 0, 2)).Archives[0] // It keeps 3 and 4, and is record 12.
		assert.ErrorContains(t, errOf(db.ExecContext(ctx, `DELETE FROM audit WHERE seq = 11`)), "append-only")

		assert.ErrorContains(t, errOf(verify.Log(ctx, s.DB, verify.Options{Head: &early})), "add --archives")
		withArchives := verify.Options{Head: &early, Archives: dir}
		must(verify.Log(ctx, s.DB, withArchives))(t)
		early.Hash[0]++
		requireBroken(t, errOf(verify.Log(ctx, s.DB, withArchives)), "record 2 does not match the head that was given")
		early.Hash[0]--
		whole := unzip(t, archive)
		for _, changed := range []string{
			strings.Replace(whole, "Raj", "Ivy", 1), whole + "{}\n", whole[:strings.LastIndex(whole, `{"seq"`)],
		} {
			var zipped bytes.Buffer
			zip := gzip.NewWriter(&zipped)
			require.NoError(t, errors.Join(errOf(io.WriteString(zip, changed)), zip.Close()))
			require.NoError(t, os.WriteFile(archive, zipped.Bytes(), 0o600))
			requireBroken(t, errOf(verify.Log(ctx, s.DB, withArchives)), "was changed")
		}
		require.NoError(t, os.Truncate(archive, 40))
		requireBroken(t, errOf(verify.Log(ctx, s.DB, withArchives)), "cannot be read")
		require.NoError(t, os.Remove(archive))
		requireBroken(t, errOf(verify.Log(ctx, s.DB, withArchives)), "record 10 is in no archive")

		dropTriggers(t, opts)
		var restore string
		for _, table := range []string{"audit", "audit_start", "audit_prune", "audit_index"} {
			execute(t, db, "CREATE TABLE kept_"+table+" AS SELECT * FROM "+table)
			restore += strings.ReplaceAll("DELETE FROM @; INSERT INTO @ SELECT * FROM kept_@;", "@", table)
		}
		for _, c := range []struct{ tampering, want string }{
			{`UPDATE audit SET body = replace(body, 'Raj', 'Ivy') WHERE seq = 3`, "record 3 was changed"},
			{`UPDATE audit SET settles = NULL WHERE seq = 4`, "record 4 was changed"},
			{`DELETE FROM audit WHERE seq = 3`, "record 3 was removed"},
			{`DELETE FROM audit WHERE seq = 4`, "record 4 was removed"},
			{`DELETE FROM audit WHERE seq = 11`, "record 11 was removed"},
			{`DELETE FROM audit WHERE seq = 12`, "record 12 should account for the pruned records"},
			{`INSERT INTO audit SELECT * FROM before_prune WHERE seq = 5`, "record 5 was put among"},
			{`UPDATE audit_start SET seq = 11, hash = (SELECT hash FROM audit WHERE seq = 11)`, "no prune accounts"},
			{`UPDATE audit_start SET hash = NULL`, "record 10 does not match what record 12 archived"},
			{`UPDATE audit_prune SET kept = substr(kept, 42)`, "does not match the list of kept records"},
			{`DELETE FROM audit_prune`, "record 1 was removed"},
			{`DELETE FROM audit_index WHERE bits = 8`, "record 3 has wrong entries in audit_index"},
		} {
			execute(t, db, c.tampering)
			requireBroken(t, errOf(verify.Log(ctx, s.DB, verify.Options{})), c.want)
			requireBroken(t, errOf(prune.Run(ctx, s, prune.Options{Before: time.Now(), Archives: dir})), c.want)
			execute(t, db, restore)
			verified(t, s)
		}
		assert.Empty(t, archivesIn(t, dir))
	})
}

func TestOnlyOneOfTwoPrunesGoesOn(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		oldRuns(t, s)
		dir := t.TempDir()
		_, err := prune.Run(t.Context(), s, prune.Options{Before: time.Now(), Archives: dir,
			Progress: func(prune.Stage, int64, int64) {
				_, err := prune.Run(t.Context(), s, prune.Options{Before: time.Now(), Archives: dir})
				assert.ErrorContains(t, err, "another prune is running")
				assert.EqualValues(t, 5, pruneLog(t, s, t.TempDir(), time.Now()).Removed)
			}})
		assert.ErrorContains(t, err, "another prune is running")
		verified(t, s)
	})
}
