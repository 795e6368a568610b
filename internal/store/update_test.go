package store_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// Each Update adds a second to a run. Whichever share a commit, and however some
// fail, the run and the log must hold exactly those that reported success.
func TestConcurrentUpdatesStandOrFallAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		doors := []*store.Store{storetest.Open(t, opts), storetest.Open(t, opts)}
		run := create(t, doors[0], newRun(1))
		endings := []func(*store.Tx) error{
			func(*store.Tx) error { return nil },
			func(*store.Tx) error { return assert.AnError },
			func(*store.Tx) error { panic("a bug") },
			func(tx *store.Tx) error { return tx.CreateRun(newRun(1), policy.StartState{}) },
			func(tx *store.Tx) error { _ = tx.CreateRun(newRun(1), policy.StartState{}); return nil },
		}
		const updates = 100
		var group sync.WaitGroup
		for n := range updates {
			group.Go(func() {
				ending := n % len(endings)
				defer func() { assert.Equal(t, ending == 2, recover() != nil) }()
				err := doors[n%2].Update(t.Context(), func(tx *store.Tx) error {
					stored, err := tx.Run(run.ID)
					if err != nil {
						return err
					}
					stored.ExpiresAt = stored.ExpiresAt.Add(time.Second)
					return errors.Join(tx.SaveRun(stored), errOf(tx.Append(api.Record{Action: fmt.Sprint(ending)})),
						endings[ending](tx))
				})
				assert.Equal(t, ending == 0, err == nil, "ending %d: %v", ending, err)
			})
		}
		verified(t, doors[1]) // while they write
		group.Wait()

		kept := updates / len(endings)
		assert.Equal(t, time.Duration(kept)*time.Second,
			must(doors[0].Run(t.Context(), run.ID))(t).ExpiresAt.Sub(run.ExpiresAt))
		assert.EqualValues(t, kept, verified(t, doors[0]).Seq)
		for _, r := range allRecords(t, doors[0], api.AuditFilter{}) {
			assert.Equal(t, "0", r.Action)
		}
	})
}

func TestOneOfManyWritesOfALoginWins(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		doors := []*store.Store{storetest.Open(t, opts), storetest.Open(t, opts)}
		var (
			group sync.WaitGroup
			won   atomic.Int32
		)
		for n := range 10 {
			group.Go(func() {
				b := binding(policy.Principal(fmt.Sprint("slack:U", n)), "ivy", 4242)
				if doors[n%2].Update(t.Context(), func(tx *store.Tx) error { return tx.PutBinding(b) }) == nil {
					won.Add(1)
				}
			})
		}
		group.Wait()
		assert.EqualValues(t, 1, won.Load())
		assert.Len(t, must(doors[0].Bindings(t.Context()))(t), 1)
	})
}

func TestCancellingNeverLeavesAnUpdateInDoubt(t *testing.T) {
	withStore(t, func(t *testing.T, s *store.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		require.NoError(t, s.Update(ctx, func(tx *store.Tx) error {
			cancel()
			return errOf(tx.Append(push(1)))
		}))
		assert.ErrorIs(t, errOf(s.Append(ctx, push(2))), context.Canceled)
		assert.EqualValues(t, 1, verified(t, s).Seq)
	})
}

func TestPingFailsWhileTheFileCannotBeWritten(t *testing.T) {
	t.Parallel()
	opts := databases["sqlite"](t)
	opts.Timeout = time.Second
	s := storetest.Open(t, opts)
	other := must(rawDB(t, opts).BeginTx(t.Context(), nil))(t)
	must(other.ExecContext(t.Context(), `UPDATE audit_head SET pings = 9`))(t)
	assert.ErrorContains(t, s.Ping(t.Context()), "locked")
	require.NoError(t, other.Rollback())
	assert.NoError(t, s.Ping(t.Context()))
}
