package store_test

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func TestRunIsFoundByEachKey(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		run := newRun(1)
		run.IdempotencyKey, run.RequestHash, run.RequesterName = strings.Repeat(hostile, 500), sqldb.Hash{1}, "Ivy\x00"
		start := policy.StartState{Tip: commit(1), Boundary: []oid.ID{commit(2)}, Commits: []policy.Original{
			{ID: commit(1), Fingerprints: []policy.Digest{"ab"}, CoAuthors: []policy.Pair{raj}, Patch: "cd"},
		}}
		update(t, s, func(tx *store.Tx) error { return tx.CreateRun(run, start) })
		reader := newRun(2)
		reader.Access, reader.RepoID, reader.Branch, reader.Requester = api.Read, run.RepoID, run.Branch, "github:1"
		reader.TokenHash = sqldb.Hash{}
		create(t, s, reader)

		assert.Equal(t, []int64{1, 2}, []int64{run.Serial, reader.Serial})
		assert.Equal(t, run, must(s.Run(ctx, run.ID))(t))
		assert.Equal(t, reader, must(s.Run(ctx, reader.ID))(t))
		assert.Equal(t, run, must(s.RunByToken(ctx, run.TokenHash))(t))
		assert.Equal(t, run, must(s.RunByIdempotencyKey(ctx, run.IdempotencyKey))(t))
		assert.Equal(t, run, must(s.LatestWriteRun(ctx, run.RepoID, run.Branch))(t))
		assert.Equal(t, start, must(s.StartState(ctx, run.ID))(t))
		assert.Equal(t, []policy.Surface{"github", "slack"}, must(s.Surfaces(ctx))(t))
		for _, err := range []error{
			errOf(s.Run(ctx, hostile)), errOf(s.RunByToken(ctx, sqldb.Hash{})), errOf(s.RunByIdempotencyKey(ctx, "")),
			errOf(s.LatestWriteRun(ctx, run.RepoID+1, run.Branch)), errOf(s.StartState(ctx, hostile)),
		} {
			assert.ErrorIs(t, err, store.ErrNotFound)
		}

		for name, spoil := range map[string]func(*store.Run){
			"same id":       func(r *store.Run) { r.ID = run.ID },
			"same token":    func(r *store.Run) { r.TokenHash = run.TokenHash },
			"same key":      func(r *store.Run) { r.IdempotencyKey = run.IdempotencyKey },
			"bad requester": func(r *store.Run) { r.Requester = "nobody" },
		} {
			other := newRun(3)
			spoil(other)
			assert.Error(t, s.Update(ctx, func(tx *store.Tx) error { return tx.CreateRun(other, start) }), name)
		}
		later := newRun(3)
		later.RepoID, later.Branch = run.RepoID, run.Branch
		create(t, s, later)
		assert.Equal(t, later, must(s.LatestWriteRun(ctx, run.RepoID, run.Branch))(t))
	})
}

func TestSaveRunKeepsWhatWasStamped(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		run := create(t, s, newRun(1))
		oldToken := run.TokenHash
		run.Base, run.Strict, run.TokenHash = "release", true, sqldb.Hash{9}
		run.Steerers = []policy.Person{{Principal: "slack:URAJ", Name: "Raj"}}
		run.ExpiresAt, run.EndedAt = run.ExpiresAt.Add(time.Hour), time.Now().UTC()
		forged := *run
		forged.Requester = "slack:URAJ"
		forged.Author = raj
		forged.Class = policy.Trusted
		forged.Branch = "main"
		forged.Serial = 5
		update(t, s, func(tx *store.Tx) error { return tx.SaveRun(&forged) })

		assert.Equal(t, run, must(s.RunByToken(t.Context(), sqldb.Hash{9}))(t))
		assert.ErrorIs(t, errOf(s.RunByToken(t.Context(), oldToken)), store.ErrNotFound)
		assert.ErrorIs(t, s.Update(t.Context(), func(tx *store.Tx) error {
			return tx.SaveRun(newRun(2))
		}), store.ErrNotFound)
	})
}

func TestStateAt(t *testing.T) {
	t.Parallel()
	run := newRun(1)
	assert.Equal(t, api.Live, run.StateAt(run.ExpiresAt.Add(-1)))
	assert.Equal(t, api.Expired, run.StateAt(run.ExpiresAt))
	run.EndedAt = run.CreatedAt
	assert.Equal(t, api.Ended, run.StateAt(run.CreatedAt))
}

func requireBadRequest(t *testing.T, err error, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*api.Error](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, http.StatusBadRequest, refusal.Status)
	assert.Contains(t, refusal.Message, text)
}

func TestRunsFilterAndPage(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		for n := 1; n <= 6; n++ {
			run := newRun(n)
			switch n {
			case 2:
				run.EndedAt, run.Repo = time.Now(), "Acme/Repo-0"
			case 3:
				run.ExpiresAt = time.Now().Add(-time.Second)
			}
			create(t, s, run)
		}
		for filter, want := range map[api.RunFilter][]int64{
			{}:                                       {6, 5, 4, 3, 2, 1},
			{Repo: "ACME/repo-0"}:                    {6, 4, 2},
			{Branch: "work-5"}:                       {5},
			{Requester: "slack:U0"}:                  {5, 3, 1},
			{Requester: "slack:U0", State: api.Live}: {5, 1},
			{State: api.Expired}:                     {3},
			{State: api.Ended}:                       {2},
			{Repo: hostile, Branch: hostile, Requester: hostile}: nil,
		} {
			var got []int64
			for filter.Limit = 2; ; {
				runs, next, err := s.Runs(t.Context(), filter)
				require.NoError(t, err)
				require.LessOrEqual(t, len(runs), 2)
				for _, run := range runs {
					got = append(got, run.Serial)
				}
				if filter.Cursor = next; next == "" {
					break
				}
			}
			assert.Equal(t, want, got, "%+v", filter)
		}
		for text, filter := range map[string]api.RunFilter{
			"cursor": {Cursor: "x"}, "state": {State: "gone"}, "limit": {Limit: -1},
		} {
			_, _, err := s.Runs(t.Context(), filter)
			requireBadRequest(t, err, text)
		}
	})
}

func TestTipsAndApprovals(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx, id := t.Context(), create(t, s, newRun(1)).ID
		approval := api.Approval{Approver: "slack:UIVY", Class: policy.Trusted, Tip: commit(2)}
		update(t, s, func(tx *store.Tx) error {
			return errors.Join(
				tx.AddTip(id, store.BaseTip, commit(1)), tx.AddTip(id, store.BaseTip, commit(1)),
				tx.AddTip(id, store.BranchTip, commit(2)),
				tx.VoidApproval(id, oid.ID{}), tx.SetApproval(id, api.Approval{Approver: "slack:URAJ"}),
				tx.SetApproval(id, approval))
		})
		assert.Equal(t, []oid.ID{commit(1)}, must(s.Tips(ctx, id, store.BaseTip))(t))
		assert.True(t, must(s.HasTip(ctx, id, store.BranchTip, commit(2)))(t))
		assert.False(t, must(s.HasTip(ctx, id, store.BaseTip, commit(2)))(t))
		assert.Equal(t, approval, must(s.Approval(ctx, id))(t))

		update(t, s, func(tx *store.Tx) error { return tx.VoidApproval(id, oid.ID{}) })
		assert.ErrorIs(t, errOf(s.Approval(ctx, id)), store.ErrNotFound)
	})
}

func TestRecordedCommitsOutliveTheirClearing(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx, first, second := t.Context(), create(t, s, newRun(4)), create(t, s, newRun(2))
		record := func(run *store.Run, commits ...oid.ID) {
			update(t, s, func(tx *store.Tx) error { return tx.AddRecorded(run, commits) })
		}
		record(first)
		assert.Empty(t, must(s.Unrewritten(ctx))(t))
		record(first, commit(1), commit(2), commit(1))
		since := must(s.Unrewritten(ctx))(t)[0].Since
		record(second, commit(3))
		record(first, commit(2), commit(4))

		listed := must(s.Unrewritten(ctx))(t)
		require.Len(t, listed, 2)
		assert.WithinDuration(t, time.Now(), since, time.Minute)
		assert.Equal(t, store.Unrewritten{
			Run: first.ID, Repo: first.Repository(), Branch: first.Branch, Requester: first.Requester, Commits: 3,
			Since: since,
		}, listed[0])

		update(t, s, func(tx *store.Tx) error { return tx.ClearRecorded(first.ID) })
		assert.Equal(t, listed[1:], must(s.Unrewritten(ctx))(t))
		assert.ElementsMatch(t, []oid.ID{commit(1), commit(2), commit(4)}, slices.Collect(maps.Keys(must(s.RecordedOn(ctx, first.RepoID, first.Branch))(t).Commits)))
		among := []oid.ID{commit(9), commit(4)}
		assert.Equal(t, store.Recorded{Commit: commit(4), Run: first.ID, Branch: first.Branch},
			must(s.RecordedAmong(ctx, first.RepoID, among))(t)[0])
		assert.Equal(t, second.ID, must(s.RecordedAmong(ctx, first.RepoID, append(among, commit(3))))(t)[0].Run)
		assert.Empty(t, must(s.RecordedAmong(ctx, first.RepoID+1, among))(t))
		assert.Empty(t, must(s.RecordedAmong(ctx, first.RepoID, nil))(t))

		record(first, commit(1))
		back := must(s.Unrewritten(ctx))(t)[1]
		assert.Equal(t, first.ID, back.Run)
		assert.Equal(t, 1, back.Commits)
	})
}

func TestBindings(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		put := func(b api.Binding) error { return s.Update(ctx, func(tx *store.Tx) error { return tx.PutBinding(b) }) }
		remove := func(p policy.Principal) error {
			return s.Update(ctx, func(tx *store.Tx) error { return tx.DeleteBinding(p) })
		}
		ivy := binding("slack:UIVY", "Ivy-Dev", 4242, "email:ivy@example.com")
		require.NoError(t, put(binding("slack:UIVY", "ivy", 4242, "github:4242")))
		require.NoError(t, put(ivy))
		assert.Equal(t, ivy, must(s.Binding(ctx, "slack:UIVY"))(t))
		assert.Equal(t, ivy, must(s.Binding(ctx, "email:ivy@example.com"))(t))
		assert.ErrorIs(t, errOf(s.Binding(ctx, "github:4242")), store.ErrNotFound)

		for name, clash := range map[string]api.Binding{
			"login":              binding("slack:URAJ", "IVY-dev", 1),
			"account":            binding("slack:URAJ", "raj", 4242),
			"alias":              binding("slack:URAJ", "raj", 1, "email:ivy@example.com"),
			"principal as alias": binding("slack:URAJ", "raj", 1, "slack:UIVY"),
			"alias as principal": binding("email:ivy@example.com", "raj", 1),
		} {
			assert.Error(t, put(clash), name)
		}
		assert.Equal(t, []api.Binding{ivy}, must(s.Bindings(ctx))(t))

		assert.ErrorIs(t, remove("email:ivy@example.com"), store.ErrNotFound)
		require.NoError(t, remove("slack:UIVY"))
		assert.NoError(t, put(binding("email:ivy@example.com", "ivy-dev", 4242)))
	})
}

func TestFirstPinStands(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		update(t, s, func(tx *store.Tx) error {
			return errors.Join(tx.PinLogin("slack:UIVY", "Ivy-Dev", 4242), tx.PinLogin("slack:UIVY", "ivy-dev", 666))
		})
		assert.EqualValues(t, 4242, must(s.PinnedLogin(t.Context(), "slack:UIVY", "IVY-DEV"))(t))
		assert.ErrorIs(t, errOf(s.PinnedLogin(t.Context(), "slack:URAJ", "ivy-dev")), store.ErrNotFound)
	})
}
