package fetchcache

import (
	"context"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-billy/v5/util"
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
	const large = "far too large"
	for _, key := range []string{"aaaa", "bbbb", "aaaa", "cccc", "aaaa", "bbbb", large, large, "cccc", "bbbb", "bbbb"} {
		got = append(got, shared(key))
	}
	assert.Equal(t, []bool{false, false, true, false, true, false, false, false, false, false, true}, got)
	files, err := cache.files.ReadDir(cache.dir)
	require.NoError(t, err)
	assert.Len(t, files, 2)
	require.NoError(t, util.RemoveAll(cache.files, cache.dir))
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
	assert.Equal(t, []string{"kept"}, cache.complete.Keys())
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

// disk is a file system that can be made to refuse writes to new files.
type disk struct {
	billy.Filesystem
	full bool
}

func (d *disk) TempFile(dir, prefix string) (billy.File, error) {
	file, err := d.Filesystem.TempFile(dir, prefix)
	if d.full {
		return unwritable{file}, err
	}
	return file, err
}

type unwritable struct{ billy.File }

func (unwritable) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func fetch(t *testing.T, cache *Cache[string], key string) (string, error) {
	answer, err := cache.Open(key, func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, key)
		return err
	})
	if err != nil {
		return "", err
	}
	defer cache.Wait()
	return read(t, answer)
}

func TestFullDiskEmptiesAndPausesTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := &disk{Filesystem: memfs.New()}
		require.NoError(t, util.WriteFile(files, "answers/from-the-last-start", nil, 0o600))
		cache, err := newIn[string](files, "answers", 100, prometheus.NewGauge(prometheus.GaugeOpts{Name: "bytes"}))
		require.NoError(t, err)
		_, err = fetch(t, cache, "first")
		require.NoError(t, err)

		files.full = true
		_, err = fetch(t, cache, "second")
		require.ErrorIs(t, err, syscall.ENOSPC)
		left, err := files.ReadDir("answers")
		require.NoError(t, err)
		assert.Empty(t, left)

		files.full = false
		_, err = fetch(t, cache, "second")
		require.ErrorIs(t, err, ErrFull)
		time.Sleep(time.Minute)
		text, err := fetch(t, cache, "second")
		require.NoError(t, err)
		assert.Equal(t, "second", text)
	})
}

func TestTruncatedAnswerIsComputedAgain(t *testing.T) {
	t.Parallel()
	cache := newCache(t, 100)
	_, err := fetch(t, cache, "whole")
	require.NoError(t, err)
	require.NoError(t, util.WriteFile(cache.files, cache.complete.Values()[0].path, []byte("wh"), 0o600))
	text, err := fetch(t, cache, "whole")
	require.NoError(t, err)
	assert.Equal(t, "whole", text)
}
