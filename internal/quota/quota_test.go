package quota

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

func run(i int) Owner { return Owner{Run: api.RunID(fmt.Sprint("run", i)), Repo: policy.RepoID(i % 3)} }

func TestGreedyRunsLeaveRoomInAFairPool(t *testing.T) {
	pool := &Pool{Total: 2048, Fair: true}
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		_ = pool.For(run(random.IntN(10))).Add(1)
	}
	assert.NoError(t, pool.For(run(11)).Add(150))
}

func TestAPoolKeepsItsLimitsAndGetsEverythingBack(t *testing.T) {
	pool := &Pool{Total: 100, PerRun: 20, PerRepo: 50}
	random := rand.New(rand.NewPCG(1, 2))
	var holds []*Hold
	for i := range 20 {
		holds = append(holds, pool.For(run(i%8)))
	}
	for range 5000 {
		hold := holds[random.IntN(len(holds))]
		if hold.Add(random.Int64N(8)) != nil {
			hold.Release()
		}
		require.LessOrEqual(t, pool.used, pool.Total)
		require.LessOrEqual(t, pool.byRun[hold.owner.Run], pool.PerRun)
		require.LessOrEqual(t, pool.byRepo[hold.owner.Repo], pool.PerRepo)
	}
	for _, hold := range holds {
		hold.Release()
	}
	assert.Zero(t, pool.used)
	assert.Empty(t, pool.byRun)
}

func TestTheRunThatHoldsLeastGoesFirstAndWaitingLendsASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := &Pool{Total: 2}
		first := pool.For(run(1))
		require.NoError(t, errors.Join(first.Add(1), pool.For(run(1)).Add(1)))
		served := make(chan int, 2)
		for _, i := range []int{1, 2} {
			go func() {
				if pool.For(run(i)).Wait(t.Context()) == nil {
					served <- i
				}
			}()
			synctest.Wait()
		}
		resume := Waiting(WithSlot(t.Context(), first))
		assert.Equal(t, 2, <-served)
		resume()
		assert.EqualValues(t, 3, pool.used)
		first.Release()
		synctest.Wait()
		assert.Empty(t, served)
	})
}

func TestARateSlowsThenRefusesThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := &Rate{Burst: 10, PerSecond: 1, MaxWait: 3 * time.Second}
		start := time.Now()
		for range 15 {
			require.NoError(t, rate.Wait(t.Context(), "noisy", 1))
		}
		assert.Equal(t, 5*time.Second, time.Since(start))
		require.NoError(t, rate.Wait(t.Context(), "noisy", 1000))
		refusal, refused := errors.AsType[*Error](rate.Wait(t.Context(), "noisy", 1))
		require.True(t, refused)
		assert.NoError(t, rate.Spend("quiet", 1))
		time.Sleep(refusal.RetryAfter)
		assert.NoError(t, rate.Spend("noisy", 1))
	})
}

func TestRequestsAreCutWithinASecondAndAnIdleDoorAsksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		frozen := errors.New("frozen")
		var asked atomic.Int64
		start := time.Now()
		door := NewDoor(0, func(_ context.Context, owner Owner) error {
			asked.Add(1)
			if owner == run(1) && time.Since(start) > time.Minute {
				return frozen
			}
			return nil
		})
		cut, doneCut, err := door.Enter(t.Context(), run(1))
		require.NoError(t, err)
		other, doneOther, err := door.Enter(t.Context(), run(2))
		require.NoError(t, err)
		<-cut.Done()
		assert.Equal(t, frozen, context.Cause(cut))
		assert.Less(t, time.Since(start), time.Minute+time.Second)
		assert.NoError(t, other.Err())
		synctest.Wait()
		doneCut()
		doneOther()
		asked.Store(0)
		time.Sleep(time.Hour)
		assert.Zero(t, asked.Load())
	})
}

func TestADayOfRefusalsIsCountedInLittleRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counted, bytes atomic.Int64
		log := NewLog(func(text string) string { return text }, func(summary api.Record) error {
			var count int64
			_, err := fmt.Sscanf(summary.Reason, "refused past the run's share of the log: %d run-ended", &count)
			counted.Add(count)
			bytes.Add(int64(sizeOf(summary)))
			return err
		})
		const tries = 24 * 60 * 30
		for range tries {
			refs := []policy.Update{{Ref: policy.Ref(strings.Repeat("n", 1000))}}
			record := api.Record{Run: "ended", Code: policy.RunEnded, Refs: refs}
			if log.ChargeRefusal("ended", &record) {
				counted.Add(1)
				bytes.Add(int64(sizeOf(record)))
			}
			time.Sleep(2 * time.Second)
		}
		synctest.Wait()
		log.Close()
		assert.EqualValues(t, tries, counted.Load())
		assert.Less(t, bytes.Load(), int64(200_000))
	})
}
