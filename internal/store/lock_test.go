package store_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func lock(t *testing.T, s *store.Store, branch policy.Branch) (context.Context, func()) {
	t.Helper()
	held, unlock, err := s.Lock(t.Context(), 7, branch)
	require.NoError(t, err)
	t.Cleanup(unlock)
	return held, unlock
}

// twoDoors returns two stores that share locks, which on SQLite means one.
func twoDoors(t *testing.T, opts store.Options) [2]*store.Store {
	s := storetest.Open(t, opts)
	if opts.DatabaseURL == "" {
		return [2]*store.Store{s, s}
	}
	return [2]*store.Store{s, storetest.Open(t, opts)}
}

func TestLockExcludes(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		doors := twoDoors(t, opts)
		var (
			group  sync.WaitGroup
			inside [7]atomic.Int32
		)
		for n := range 200 {
			group.Go(func() {
				branch := n % len(inside)
				held, unlock, err := doors[n%2].Lock(t.Context(), 7, policy.Branch(fmt.Sprint(branch)))
				if assert.NoError(t, err) {
					assert.EqualValues(t, 1, inside[branch].Add(1))
					time.Sleep(time.Millisecond)
					assert.NoError(t, held.Err())
					inside[branch].Add(-1)
					unlock()
					assert.Error(t, held.Err())
				}
			})
		}
		group.Wait()
	})
}

func TestWaiterWhoGivesUpLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, opts store.Options) {
		doors := twoDoors(t, opts)
		_, unlock := lock(t, doors[0], "fix")
		other, _ := lock(t, doors[1], "other")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, _, err := doors[1].Lock(ctx, 7, "fix")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NoError(t, other.Err())

		_, unlockElsewhere, err := doors[1].Lock(t.Context(), 8, "fix")
		require.NoError(t, err)
		unlockElsewhere()
		unlock()
		lock(t, doors[0], "fix")
	})
}

func TestWaitersAreServedInOrder(t *testing.T) {
	t.Parallel()
	s := storetest.Open(t, store.Options{})
	synctest.Test(t, func(t *testing.T) {
		_, unlock := lock(t, s, "fix")
		var order []int
		for n := range 5 {
			go func() {
				if _, unlock, err := s.Lock(t.Context(), 7, "fix"); assert.NoError(t, err) {
					order = append(order, n)
					unlock()
				}
			}()
			synctest.Wait()
		}
		unlock()
		lock(t, s, "fix")
		assert.Equal(t, []int{0, 1, 2, 3, 4}, order)
	})
}

func TestBusyDoorCannotPassOneThatWaits(t *testing.T) {
	t.Parallel()
	opts := databases["postgres"](t)
	opts.DatabaseURL += "&application_name=" + t.Name()
	doors, db := twoDoors(t, opts), rawDB(t, opts)
	_, unlock := lock(t, doors[0], "fix")
	var served atomic.Bool
	go func() {
		if _, unlock, err := doors[1].Lock(t.Context(), 7, "fix"); assert.NoError(t, err) {
			served.Store(true)
			unlock()
		}
	}()
	require.Eventually(t, func() bool {
		var locks int
		err := db.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE locktype = 'advisory' AND application_name = $1`, t.Name()).Scan(&locks)
		return err == nil && locks == 2
	}, time.Minute, 5*time.Millisecond)
	unlock()
	lock(t, doors[0], "fix")
	assert.True(t, served.Load())
}
