package store_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/rollup"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestWindowsTotalsAndPagesAgreeWithAScan(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s := storetest.Open(t, opts)
		startChainAt(t, opts, 1<<14-100) // so that the records span two parts of the index
		storetest.Seed(t, s, 120)
		all := allRecords(t, s, api.AuditFilter{})
		random := rand.New(rand.NewPCG(5, 6))
		for range 40 {
			f := api.AuditFilter{Limit: 5 + random.IntN(30)}
			want := slices.Clone(all)
			sometimes := func(narrow func(like api.Record) (drop func(api.Record) bool)) {
				if random.IntN(3) == 0 {
					want = slices.DeleteFunc(want, narrow(all[random.IntN(len(all))]))
				}
			}
			sometimes(func(like api.Record) func(api.Record) bool {
				f.Since = like.Time
				return func(r api.Record) bool { return r.Time.Before(like.Time) }
			})
			sometimes(func(like api.Record) func(api.Record) bool {
				f.Until = like.Time
				return func(r api.Record) bool { return !r.Time.Before(like.Time) }
			})
			sometimes(func(like api.Record) func(api.Record) bool {
				f.Branch = like.Branch
				return func(r api.Record) bool { return r.Branch != like.Branch }
			})
			sometimes(func(like api.Record) func(api.Record) bool {
				f.After = &like.Seq
				return func(r api.Record) bool { return r.Seq <= like.Seq }
			})
			if f.After != nil {
				slices.Reverse(want)
			}
			require.Equal(t, seqsOf(want), seqsOf(allRecords(t, s, f)), "%+v", f)

			var seen []api.Record
			var previous string
			for {
				listing := must(s.Browse(t.Context(), f))(t)
				require.Len(t, want, listing.Total, "%+v", f)
				require.Len(t, seen, listing.Skipped, "%+v", f)
				require.Equal(t, previous, listing.PreviousCursor, "%+v", f)
				seen = append(seen, listing.Records...)
				if listing.NextCursor == "" {
					break
				}
				previous = f.Cursor
				f.Cursor = listing.NextCursor
			}
			require.Equal(t, seqsOf(want), seqsOf(seen), "%+v", f)
		}
	})
}

func TestSearchCrossesEmptyParts(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s := storetest.Open(t, opts)
		var want []api.Seq
		for _, head := range []int{0, 1<<14 - 1, 1 << 14, 9 << 14, 9<<14 + 1, 100 << 14} {
			startChainAt(t, opts, head)
			want = append(want, must(s.Append(t.Context(), api.Record{Kind: api.KindRun}))(t))
		}
		assert.Equal(t, want, seqsOf(allRecords(t, s, api.AuditFilter{After: new(api.Seq(0))})))
		slices.Reverse(want)
		assert.Equal(t, want, seqsOf(allRecords(t, s, api.AuditFilter{})))
	})
}

func TestTwoCommonFiltersReadWholeParts(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		s := storetest.Open(t, opts)
		for word := range 70 {
			startChainAt(t, opts, 64*word+62) // The first record has the word's highest bit.
			appendAt(t, s, noon,
				api.Record{Kind: api.KindPush, Verdict: policy.Refused}, api.Record{Verdict: policy.Refused})
		}
		filter := api.AuditFilter{Kind: api.KindPush, Verdict: policy.Refused}
		assert.Equal(t, 70, must(s.Browse(t.Context(), filter))(t).Total)
		assert.Equal(t, search.Tally{Refused: 70, Others: 70}, must(s.Tally(t.Context(), api.AuditFilter{}))(t))
	})
}

func TestPeopleBranchesAndCodesAreFound(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		update(t, s, func(tx *store.Tx) error {
			return tx.PutBinding(binding("slack:UIVY", "ivy-dev", 4242, "github:4242"))
		})
		const pull = "https://github.example/Acme/api/pull/12"
		appendAt(t, s, noon,
			api.Record{Requester: "slack:UIVY", Branch: "w", PullRequest: pull},
			api.Record{Requester: "github:4242", Branch: "w", Code: policy.DefaultBranch,
				Refs: []policy.Update{{Ref: "refs/heads/main"}, {Ref: "refs/tags/v1"}}},
			api.Record{Requester: "slack:URAJ", Steerers: []policy.Person{{Principal: "slack:UIVY"}}},
			api.Record{Sender: "github:4242"})
		for filter, want := range map[api.AuditFilter][]api.Seq{
			{Requester: "slack:UIVY"}:                 {2, 1},
			{Requester: "github:4242"}:                {2, 1},
			{Requester: "slack:uivy"}:                 nil,
			{Person: "slack:uivy"}:                    {4, 3, 2, 1},
			{Person: "slack:URAJ"}:                    {3},
			{Branch: "w"}:                             {2, 1},
			{Branch: "main"}:                          {2},
			{Branch: "v1"}:                            nil,
			{Code: policy.DefaultBranch}:              {2},
			{Until: noon}:                             nil,
			{Until: noon.Add(time.Nanosecond)}:        {4, 3, 2, 1},
			{After: new(api.Seq(2))}:                  {3, 4},
			{After: new(api.Seq(1<<63 - 1))}:          nil,
			{After: new(api.Seq(0)), Cursor: "99999"}: nil,
		} {
			assert.Equal(t, want, seqsOf(allRecords(t, s, filter)), "%+v", filter)
		}
		assert.EqualValues(t, 1, must(s.LastAbout(t.Context(), "acme/API/pull/12"))(t).Seq)
		assert.ErrorIs(t, errOf(s.LastAbout(t.Context(), "acme/api/pull/1")), store.ErrNotFound)

		for n, requester := range []policy.Principal{"slack:UIVY", "slack:URAJ", "github:4242"} {
			run := newRun(n)
			run.Requester = requester
			run.RequesterName = "Name of " + string(requester)
			create(t, s, run)
		}
		runs, _, err := s.Runs(t.Context(), api.RunFilter{Requester: "github:4242"})
		require.NoError(t, err)
		require.Len(t, runs, 2)
		names := must(s.RequesterNames(t.Context(), []api.RunID{runs[1].ID, "none"}))(t)
		assert.Equal(t, "Name of slack:UIVY", names[runs[1].ID])
		verified(t, s)
	})
}

func TestLetterCaseMakesNoSecondIdentity(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		loud := policy.Pair{Name: "RAJ", Email: "Raj@Example.com"}
		both := push(1)
		both.Findings = append(both.Findings, policy.Finding{Commit: commit(1), Field: policy.Committer, Pair: loud})
		again := push(2)
		again.Findings[0].Pair = loud
		appendAt(t, s, noon, both, again)
		assert.Equal(t, []rollup.ForeignIdentity{{Pair: raj, Count: 2, LastSeen: noon}},
			must(rollup.ForeignIdentities(s.DB.Read(t.Context()), 5))(t))
		verified(t, s)
	})
}

func TestFormat1IsFoundByTheNewFilters(t *testing.T) {
	t.Parallel()
	s := storetest.Open(t, loadFormat1(t))
	pushes := allRecords(t, s, api.AuditFilter{Kind: api.KindPush})
	require.Len(t, pushes, 2)
	filter := api.AuditFilter{Kind: api.KindPush, Branch: pushes[0].Branch, Person: pushes[0].Requester}
	require.NotEmpty(t, filter.Branch)
	assert.Equal(t, pushes, allRecords(t, s, filter))
	assert.Len(t, allRecords(t, s, api.AuditFilter{}), must(s.Browse(t.Context(), api.AuditFilter{}))(t).Total)
	assert.EqualValues(t, 2, must(rollup.ForeignIdentities(s.DB.Read(t.Context()), 1))(t)[0].Count)
	assert.Equal(t, format1Head, verified(t, s).String())
}
