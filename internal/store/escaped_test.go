package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestEscapedCommitIsListedAnewWhereItMoves(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		run := storetest.Run(1, time.Now())
		update(t, s, func(tx *store.Tx) error {
			return errors.Join(tx.CreateRun(run, policy.StartState{}), tx.AddRecorded(run, []oid.ID{commit(1)}),
				tx.AddCopyKeys(run.ID, []policy.Digest{"ab"}), errOf(tx.AddEscaped(run.ID, commit(1), "develop")),
				errOf(tx.AcknowledgeEscaped(run.ID)), tx.SaveAction(store.Action{Action: api.Action{ID: "act_a", Run: run.ID}}))
		})
		assert.Equal(t, []policy.Repo{run.Repository()}, must(s.RecordingRepos(ctx))(t))
		assert.Equal(t, map[policy.Digest]api.RunID{"ab": run.ID}, must(s.CopyKeysIn(ctx, run.RepoID))(t))
		assert.Equal(t, run.ID, must(s.RunOfAction(ctx, "act_a"))(t))
		assert.Equal(t, []string{"work-1"}, must(s.Spellings(ctx, "branch", 5))(t))

		for _, move := range []struct {
			to           policy.Branch
			acknowledged int
		}{{"develop", 1}, {"main", 0}} {
			update(t, s, func(tx *store.Tx) error { return errOf(tx.MoveEscaped(run.ID, commit(1), move.to)) })
			assert.Equal(t, move.acknowledged, must(s.CountAcknowledged(ctx))(t))
			assert.Equal(t, move.to, must(s.EverEscaped(ctx))(t)[0].Branch)
		}
	})
}
