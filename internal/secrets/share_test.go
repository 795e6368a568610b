package secrets

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// requestOf returns the context of a request of the run, which lasts as long as the test.
func requestOf(t *testing.T, door *quota.Door, run api.RunID) context.Context {
	ctx, done, err := door.Enter(t.Context(), quota.Owner{Run: run})
	require.NoError(t, err)
	t.Cleanup(done)
	return ctx
}

func newShares() *quota.Door {
	return quota.NewDoor(0, func(context.Context, quota.Owner) error { return nil })
}

func TestSlowScansUseUpOnlyTheirOwnRunsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScanner(t, config.Config{Limits: config.Limits{ScanTimeout: 30 * time.Second}})
		door := newShares()
		slow, other := requestOf(t, door, "slow"), requestOf(t, door, "other")
		scans := 0
		untilTimeout := func(ctx context.Context) error {
			scans++
			<-ctx.Done()
			return ctx.Err()
		}

		// A run has 120 s, and gets back half of the time that passes, so each of these costs it 15 s.
		const affordable = 8
		for range affordable {
			var refusal *policy.Refusal
			require.ErrorAs(t, s.Limit(slow, untilTimeout), &refusal)
			require.Equal(t, policy.LimitExceeded, refusal.Code)
		}
		var past *quota.Error
		require.ErrorAs(t, s.Limit(slow, untilTimeout), &past)
		assert.Equal(t, "this run has had its share of the door's processor time", past.Reason)
		assert.Equal(t, affordable, scans)

		_, err := s.CheckText(other, Policy{}, longText)
		assert.NoError(t, err)
		time.Sleep(past.RetryAfter)
		_, err = s.CheckText(slow, Policy{}, longText)
		assert.NoError(t, err)
	})
}

func TestARunScansOneLargeFileAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScanner(t, config.Config{Limits: config.Limits{ScanTimeout: 30 * time.Second}})
		door := newShares()
		slow, other := requestOf(t, door, "slow"), requestOf(t, door, "other")
		scanLargeFile := func(ctx context.Context) error {
			release, err := s.largeFiles.hold(ctx)
			if err == nil {
				release()
			}
			return err
		}
		release, err := s.largeFiles.hold(slow)
		require.NoError(t, err)

		var refusal *policy.Refusal
		require.ErrorAs(t, s.Limit(slow, scanLargeFile), &refusal)
		assert.Contains(t, refusal.Reason, "limits.scan_timeout")
		assert.NoError(t, s.Limit(other, scanLargeFile))
		release()
		assert.NoError(t, s.Limit(slow, scanLargeFile))
	})
}
