package githubapp

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// source counts its loads. Each takes a second and is good for a minute.
type source struct {
	loads   atomic.Int64
	failure atomic.Pointer[error]
	inUse   atomic.Bool
	cache   *cache[string, int64]
}

func (s *source) get(ctx context.Context) (int64, error) {
	return s.cache.get(ctx, "key", func(context.Context) (int64, time.Duration, error) {
		time.Sleep(time.Second)
		n := s.loads.Add(1)
		if err := s.failure.Load(); err != nil {
			return 0, 0, *err
		}
		return n, time.Minute, nil
	})
}

func withSource(t *testing.T, test func(*testing.T, *source)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		s := &source{cache: newRefreshingCache[string, int64](ctx, notFoundTTL)}
		s.inUse.Store(true)
		s.cache.keepWarm = func(string) bool { return s.inUse.Load() }
		test(t, s)
		stop()
		time.Sleep(2 * time.Second)
		loads := s.loads.Load()
		time.Sleep(time.Hour)
		assert.Equal(t, loads, s.loads.Load(), "closing ends the refreshes")
	})
}

func TestCacheRefreshesWhileInUse(t *testing.T) {
	withSource(t, func(t *testing.T, s *source) {
		last, _ := s.get(t.Context())
		for range 5 {
			time.Sleep(9 * time.Minute)
			asked := time.Now()
			value, err := s.get(t.Context())
			require.NoError(t, err)
			assert.Equal(t, asked, time.Now(), "a warm call never waits")
			assert.Greater(t, value, last)
			last = value
		}
		s.inUse.Store(false)
		time.Sleep(2 * time.Second)
		loads := s.loads.Load()
		time.Sleep(time.Hour)
		assert.Equal(t, loads, s.loads.Load(), "an idle value is let go")
	})
}

func TestCacheRefreshesOnUseAlone(t *testing.T) {
	withSource(t, func(t *testing.T, s *source) {
		s.inUse.Store(false)
		_, _ = s.get(t.Context())
		time.Sleep(45 * time.Second)
		assert.EqualValues(t, 1, s.loads.Load(), "nobody has used it")
		value, _ := s.get(t.Context())
		assert.EqualValues(t, 1, value, "the caller does not wait for the refresh")
		time.Sleep(time.Hour)
		assert.EqualValues(t, 2, s.loads.Load())
	})
}

func TestCacheOutlastsAFailureUntilExpiry(t *testing.T) {
	withSource(t, func(t *testing.T, s *source) {
		_, _ = s.get(t.Context())
		down := errors.New("down")
		s.failure.Store(&down)
		time.Sleep(59 * time.Second)
		value, err := s.get(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, value)
		assert.Less(t, s.loads.Load(), int64(10))

		time.Sleep(2 * time.Second)
		_, err = s.get(t.Context())
		assert.Equal(t, down, err)
		s.failure.Store(nil)
		_, err = s.get(t.Context())
		assert.NoError(t, err, "a failure is not remembered")
	})
}

func TestCacheRemembersNotFoundBriefly(t *testing.T) {
	withSource(t, func(t *testing.T, s *source) {
		_, _ = s.get(t.Context())
		s.failure.Store(&ErrNotFound)
		time.Sleep(32 * time.Second)
		s.failure.Store(nil)
		_, err := s.get(t.Context())
		assert.ErrorIs(t, err, ErrNotFound)
		time.Sleep(notFoundTTL)
		_, err = s.get(t.Context())
		assert.NoError(t, err)
	})
}

func TestCacheLoadOutlivesItsFirstCaller(t *testing.T) {
	withSource(t, func(t *testing.T, s *source) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := s.get(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		value, err := s.get(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, value)
	})
}
