package fetchcache

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newCache(t *testing.T, maxBytes int64) *Cache[string] {
	cache, err := New[string](t.TempDir(), maxBytes, prometheus.NewGauge(prometheus.GaugeOpts{Name: "bytes"}))
	require.NoError(t, err)
	t.Cleanup(cache.Wait)
	return cache
}

func read(t *testing.T, answer *Answer) (string, error) {
	defer answer.Close()
	var out strings.Builder
	err := answer.Send(t.Context(), &out, func() error { return nil })
	return out.String(), err
}

func TestLeastRecentlyUsedAnswersGo(t *testing.T) {
	t.Parallel()
	cache := newCache(t, 10)
	shared := func(key string) bool {
		answer, err := cache.Open(key, func(_ context.Context, w io.Writer) error {
			_, err := io.WriteString(w, key)
			return err
		})
		require.NoError(t, err)
		text, err := read(t, answer)
		require.NoError(t, err)
		require.Equal(t, key, text)
		return answer.Shared
	}
	var got []bool
	for _, key := range []string{"aaaa", "bbbb", "aaaa", "cccc", "aaaa", "bbbb", "far too large", "far too large", "cccc", "bbbb", "bbbb"} {
		got = append(got, shared(key))
	}
	assert.Equal(t, []bool{false, false, true, false, true, false, false, false, false, false, true}, got)
	files, err := os.ReadDir(cache.dir)
	require.NoError(t, err)
	assert.Len(t, files, 2)
	require.NoError(t, os.RemoveAll(cache.dir))
	assert.False(t, shared("bbbb"))
}

func TestComputationOutlivesItsFirstReaderButNotItsLast(t *testing.T) {
	t.Parallel()
	cache, more := newCache(t, 100), make(chan error)
	open := func(key string) *Answer {
		answer, err := cache.Open(key, func(ctx context.Context, w io.Writer) error {
			_, _ = io.WriteString(w, "start")
			select {
			case err := <-more:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		require.NoError(t, err)
		return answer
	}
	first, second := open("kept"), open("kept")
	first.Close()
	more <- nil
	text, err := read(t, second)
	require.NoError(t, err)
	assert.Equal(t, "start", text)

	failing := open("failed")
	more <- io.ErrClosedPipe
	assert.ErrorIs(t, failing.Ready(t.Context()), io.ErrClosedPipe)
	failing.Close()
	abandoned := open("failed")
	assert.False(t, abandoned.Shared, "a failure is not cached")
	abandoned.Close()
	cache.Wait()
	assert.Equal(t, []string{"kept"}, cache.whole.Keys())
}

func TestAnswersInUseCountAgainstTheLimit(t *testing.T) {
	t.Parallel()
	cache := newCache(t, 4)
	write := func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, "large")
		return err
	}
	slow, err := cache.Open("first", write)
	require.NoError(t, err)
	require.NoError(t, slow.Ready(t.Context()))
	_, err = cache.Open("second", write)
	require.ErrorIs(t, err, ErrFull)
	slow.Close()
	next, err := cache.Open("second", write)
	require.NoError(t, err)
	next.Close()
}
