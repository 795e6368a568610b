package store_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestOutcomeIsFoldedOnce(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		assert.Equal(t, api.AuditPage{Records: []api.Record{}}, must(s.Audit(ctx, api.AuditFilter{}))(t))
		elsewhere := push(2)
		elsewhere.Branch = "other"
		for _, r := range []api.Record{push(1), elsewhere, {Kind: api.KindRun}} {
			must(s.Append(ctx, r))(t)
		}
		assert.Equal(t, []api.Seq{1, 2}, seqsOf(must(s.Pending(ctx))(t)))
		assert.Equal(t, []api.Seq{1}, seqsOf(must(s.PendingOn(ctx, 7, "fix"))(t)))

		settle(t, s, 1, api.UpstreamRefused, "a ruleset")
		settle(t, s, 1, api.Applied, "too late")
		assert.ErrorIs(t, s.Update(ctx, func(tx *store.Tx) error {
			return tx.SetOutcome(3, api.Applied, "")
		}), store.ErrNotFound)
		assert.ErrorContains(t, s.Update(ctx, func(tx *store.Tx) error {
			return tx.SetOutcome(2, "", "")
		}), "not an outcome")

		records := allRecords(t, s, api.AuditFilter{})
		require.Equal(t, []api.Seq{3, 2, 1}, seqsOf(records))
		want := push(1)
		want.Seq, want.Time, want.Outcome, want.OutcomeReason = 1, records[2].Time, api.UpstreamRefused, "a ruleset"
		assert.Equal(t, want, records[2])
		assert.Equal(t, []api.Seq{2}, seqsOf(must(s.Pending(ctx))(t)))
		head := verified(t, s)
		assert.EqualValues(t, 4, head.Seq)
		assert.Equal(t, head, must(s.Head(ctx))(t))
		assert.Equal(t, head, must(audit.ParseHead(head.String()))(t))
	})
}

func TestParseHeadRefuses(t *testing.T) {
	t.Parallel()
	hash := strings.Repeat("ab", 32)
	for _, text := range []string{
		"", "5", hash, "-1:" + hash, "5:" + hash[2:], "5:" + hash + "00", "5:" + hash[1:] + "x",
	} {
		assert.ErrorContains(t, errOf(audit.ParseHead(text)), "SEQ:HASH", text)
	}
}

func appendAt(t *testing.T, s *store.Store, at time.Time, records ...api.Record) {
	t.Helper()
	update(t, s, func(tx *store.Tx) (err error) {
		tx.Now = at
		for _, r := range records {
			err = errors.Join(err, errOf(tx.Append(r)))
		}
		return err
	})
}

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestAClockThatIsALittleBehindUsesTheLastTime(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		appendAt(t, s, noon, push(1))
		appendAt(t, s, noon.Add(-time.Minute), push(2))
		assert.Equal(t, noon, allRecords(t, s, api.AuditFilter{})[0].Time)
	})
}

func TestTimesRecoverFromAClockThatWasAhead(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		nextYear := noon.AddDate(1, 0, 0)
		appendAt(t, s, noon, push(1))
		appendAt(t, s, nextYear, push(2))
		appendAt(t, s, noon.Add(time.Hour), push(3))
		appendAt(t, s, noon.Add(3*time.Hour), push(4))
		timesSince := func(since time.Time) (times []time.Time) {
			for _, record := range allRecords(t, s, api.AuditFilter{Kind: api.KindPush, Since: since, Limit: 1}) {
				times = append(times, record.Time)
			}
			return times
		}
		assert.Equal(t, []time.Time{noon.Add(3 * time.Hour), noon.Add(time.Hour), nextYear, noon}, timesSince(noon))
		assert.Equal(t, []time.Time{noon.Add(3 * time.Hour), nextYear}, timesSince(noon.Add(2*time.Hour)))
		steps := allRecords(t, s, api.AuditFilter{Kind: api.KindClock})
		require.Len(t, steps, 1)
		assert.Contains(t, steps[0].Reason, "2027-03-01T12:00:00Z")
		_, err := verify.Log(t.Context(), s.DB, verify.Options{})
		assert.NoError(t, err)
	})
}

func TestAuditFilters(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		appendAt(t, s, noon,
			api.Record{Repo: "acme/old", RepoID: 7, Commits: []oid.ID{commit(1)}},
			api.Record{Repo: "Acme/New", RepoID: 7, Refs: []policy.Update{{Old: commit(1), New: commit(2)}, {}}},
			api.Record{Repo: "acme/new", Carried: []policy.Carried{{Commit: commit(3), Original: commit(4)}}})
		appendAt(t, s, noon.Add(time.Hour),
			api.Record{Repo: "acme/web", RepoID: 8, Rewritten: []api.Move{{Old: commit(1), New: commit(5)}}},
			api.Record{Findings: []policy.Finding{{Commit: commit(6), Pair: raj},
				{Pair: policy.Pair{Email: policy.Escape("a\tb")}}}})
		for filter, want := range map[api.AuditFilter][]api.Seq{
			{Repo: "ACME/new"}:                                {3, 2, 1},
			{Repo: "acme/old"}:                                {2, 1},
			{Commit: commit(1).String()}:                      {4, 1},
			{Commit: commit(1).String(), Repo: "acme/web"}:    {4},
			{Commit: commit(2).String()[:7]}:                  {2},
			{Commit: strings.ToUpper(commit(3).Short())}:      {3},
			{Commit: commit(4).Short()}:                       {3},
			{Commit: commit(5).Short()}:                       {4},
			{Commit: commit(6).Short()}:                       {5},
			{Commit: "0000000"}:                               nil,
			{Email: "rAJ@EXAMPLE.com"}:                        {5},
			{Email: "a\tb"}:                                   {5},
			{Email: `a\tb`}:                                   {5},
			{Since: noon.Add(time.Hour), Limit: 1}:            {5, 4},
			{Since: noon.Add(time.Hour + time.Nanosecond)}:    nil,
			{Cursor: "9223372036854775807", Repo: "acme/web"}: {4},
		} {
			assert.Equal(t, want, seqsOf(allRecords(t, s, filter)), "%+v", filter)
		}
		for _, text := range []string{"abcdef", "abcdefg", commit(1).String() + "0", hostile} {
			requireBadRequest(t, errOf(s.Audit(t.Context(), api.AuditFilter{Commit: text})), "not a commit")
		}
		for _, text := range []string{"0", "-1", hostile} {
			requireBadRequest(t, errOf(s.Audit(t.Context(), api.AuditFilter{Cursor: text})), "not a cursor")
		}
	})
}

// startChainAt makes the next record the one after seq. Nothing verifies afterwards.
func startChainAt(t *testing.T, opts store.Options, seq int) {
	execute(t, rawDB(t, opts), `UPDATE audit_head SET seq = $1`, seq)
}

func TestFiltersAgreeWithAScan(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s := storetest.Open(t, opts)
		startChainAt(t, opts, 1<<14-100) // so that the records span two parts of the index
		storetest.Seed(t, s, 120)
		all := allRecords(t, s, api.AuditFilter{})
		require.Len(t, all, 120)

		random := rand.New(rand.NewPCG(3, 4))
		for range 40 {
			f, want := api.AuditFilter{Limit: 5 + random.IntN(30)}, slices.Clone(all)
			narrow := func(set func(like api.Record) (keep func(api.Record) bool)) {
				if like := all[random.IntN(len(all))]; random.IntN(3) == 0 {
					keep := set(like)
					want = slices.DeleteFunc(want, func(r api.Record) bool { return !keep(r) })
				}
			}
			type test = func(api.Record) bool
			narrow(func(l api.Record) test { f.Run = l.Run; return func(r api.Record) bool { return r.Run == l.Run } })
			narrow(func(l api.Record) test {
				f.Repo = l.Repo
				return func(r api.Record) bool { return r.Repo == l.Repo }
			})
			narrow(func(l api.Record) test {
				f.Kind = l.Kind
				return func(r api.Record) bool { return r.Kind == l.Kind }
			})
			narrow(func(l api.Record) test {
				f.Requester = l.Requester
				return func(r api.Record) bool { return r.Requester == l.Requester }
			})
			narrow(func(l api.Record) test {
				f.Verdict = l.Verdict
				return func(r api.Record) bool { return l.Verdict == "" || r.Verdict == l.Verdict }
			})
			narrow(func(l api.Record) test {
				f.Since = l.Time
				return func(r api.Record) bool { return !r.Time.Before(l.Time) }
			})
			require.Equal(t, seqsOf(want), seqsOf(allRecords(t, s, f)), "%+v", f)
		}
	})
}

func TestAnyTextIsStoredFoundAndVerified(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		var noise strings.Builder // too long for an index entry, even compressed
		for n := range 300 {
			noise.WriteString(commit(n).String())
		}
		email, bound := hostile+noise.String(), binding(hostile, hostile, 1, "")
		must(s.Append(t.Context(), api.Record{
			Kind: api.KindPush, Run: hostile, Requester: hostile, Sender: hostile, Repo: hostile, RepoID: 1,
			Branch:  hostile,
			Verdict: hostile, Outcome: api.Unknown, Steerers: []policy.Person{{Name: hostile}}, Binding: &bound,
			Findings: []policy.Finding{{Pair: policy.Pair{Name: hostile, Email: email}}},
		}))(t)

		found := allRecords(t, s,
			api.AuditFilter{Run: hostile, Requester: hostile, Repo: hostile, Verdict: hostile, Email: email})
		require.Len(t, found, 1)
		assert.EqualValues(t, strings.ReplaceAll(hostile, "\xff\xfe", "\uFFFD\uFFFD"), found[0].Requester)
		assert.Equal(t, found, must(s.PendingOn(t.Context(), 1, hostile))(t))
		assert.Equal(t, found[0].Findings[0].Pair, must(rollup.ForeignIdentities(s.DB.Read(t.Context()), 1))(t)[0].Pair)
		verified(t, s)
	})
}

func TestRollups(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		twice, rewrite, refused := push(1), push(2), push(3)
		twice.Findings = append(twice.Findings, policy.Finding{Commit: commit(1), Field: policy.Committer, Pair: raj})
		rewrite.Kind = api.KindRewrite
		sam := policy.Pair{Name: "Sam", Email: raj.Email}
		refused.Verdict, refused.Findings[0].Pair = policy.Refused, sam
		clean := api.Record{Kind: api.KindPush, Verdict: policy.Accepted}
		later := noon.Add(150 * time.Minute)
		appendAt(t, s, noon.Add(time.Minute), twice, clean, clean)
		appendAt(t, s, later, push(4), refused, rewrite)

		hours := []rollup.Activity{
			{Hour: noon, Accepted: 2, Recorded: 1}, {Hour: noon.Add(2 * time.Hour), Recorded: 1, Refused: 1},
		}
		assert.Equal(t, hours, must(rollup.ActivitySince(s.DB.Read(t.Context()), noon.Add(59*time.Minute)))(t))
		assert.Equal(t, hours[1:], must(rollup.ActivitySince(s.DB.Read(t.Context()), noon.Add(time.Hour)))(t))
		seen := []rollup.ForeignIdentity{{Pair: raj, Count: 2, LastSeen: later}, {Pair: sam, Count: 1, LastSeen: later}}
		assert.Equal(t, seen, must(rollup.ForeignIdentities(s.DB.Read(t.Context()), 5))(t))
		assert.Equal(t, seen[:1], must(rollup.ForeignIdentities(s.DB.Read(t.Context()), 1))(t))
		verified(t, s)
	})
}

func TestOnlyDurableRecordsAreLogged(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		var (
			log    bytes.Buffer
			writes []error
		)
		opts.Log = slog.New(slog.NewJSONHandler(&log, nil))
		opts.OnAppend = func(err error) { writes = append(writes, err) }
		s := storetest.Open(t, opts)
		require.Error(t, s.Update(t.Context(), func(tx *store.Tx) error {
			return errors.Join(errOf(tx.Append(push(1))), assert.AnError)
		}))
		require.NoError(t, s.Ping(t.Context()))
		must(s.Append(t.Context(), push(2)))(t)

		var line struct {
			api.Record
			Msg, Hash string
		}
		require.NoError(t, json.Unmarshal(log.Bytes(), &line))
		assert.Equal(t, allRecords(t, s, api.AuditFilter{}), []api.Record{line.Record})
		assert.Equal(t, "audit", line.Msg)
		assert.Equal(t, verified(t, s).String(), fmt.Sprintf("%d:%s", line.Seq, line.Hash))
		assert.Equal(t, 1, strings.Count(log.String(), `"time"`))
		assert.Equal(t, []error{nil}, writes)

		execute(t, rawDB(t, opts), `DROP TABLE audit_pending`)
		err := errOf(s.Append(t.Context(), push(3)))
		require.Error(t, err)
		assert.Equal(t, []error{nil, err}, writes)
	})
}
