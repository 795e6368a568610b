package packfile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

// stored is the one blob that the store holds in these tests.
const stored = GoldenBase

// These are too large to be golden packs.
func TestLargePacksResolveAndInstallAsGitWould(t *testing.T) {
	t.Parallel()
	const large = 9 << 20 // more than any buffer
	largeBlob := strings.Repeat("0123456789abcdef", large/16)
	for name, pack := range map[string][]byte{
		"a copy of length 0 is 64 KiB": Build(func(b *Builder) {
			b.OfsDelta(b.Blob([]byte(largeBlob[:1<<17])), Delta(1<<17, 1<<16, []byte{0x81, 1}))
		}),
		"large results": DeltaBomb(2, 4<<20),
		"many objects": Build(func(b *Builder) { // more than the journal keeps in memory
			for i := range 4100 {
				content := fmt.Sprint(i, ":")
				b.RefDelta(BlobID(content), Append(len(content), "x"))
				b.OfsDelta(b.Blob([]byte(content)), Append(len(content), "y"))
			}
		}),
		"large bases": Build(func(b *Builder) {
			base := b.Blob([]byte(largeBlob))
			b.RefDelta(BlobID(largeBlob+"a"), Delta(large+1, 3, Copy(large-2, 3)))
			b.OfsDelta(base, Append(large, "a"))
			b.OfsDelta(base, Delta(large, 5, Copy(77, 5)))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireResolvesAsGitDoes(t, pack)
		})
	}
}

// requireResolvesAsGitDoes resolves and installs a pack, and has git check the objects and the installed files.
func requireResolvesAsGitDoes(t *testing.T, pack []byte) *packfile.Pack {
	mirror := newRepo(t, Blobs(stored))
	p := mustResolve(t, pack, mirror.store())
	want, err := newRepo(t, Blobs(stored)).index(pack)
	require.NoError(t, err)
	require.Equal(t, int(pack[10])<<8|int(pack[11]), p.Len())
	want = want[:p.Len()]
	require.Equal(t, want, slices.Collect(p.Objects()))

	require.NoError(t, p.Install(mirror.packDir()))
	mirror.verify()
	last := want[max(len(want)-100, 0):]
	requireObjects(t, p, last)
	requireObjects(t, mirror.store(), last)
	assert.EqualValues(t, len(pack), p.Size())
	if len(pack) < 1000 { // the check reads a byte at a time
		assert.NoError(t, iotest.TestReader(p.Raw(), pack))
	}
	return p
}

// Which base is tried first goes by id, so several pairs cover both orders.
func TestBaseThatIsStoredAndAlsoSentAsAThinDeltaIsInstalledOnce(t *testing.T) {
	t.Parallel()
	var contents []string
	var b Builder
	for _, base := range strings.Split("abcdefgh", "") {
		contents = append(contents, base, base+"1")
		b.RefDelta(BlobID(base+"1"), Append(2, "2"))
		b.RefDelta(BlobID(base), Append(1, "1"))
	}
	p := mustResolve(t, b.Bytes(), newRepo(t, Blobs(contents...)).store())
	target := newRepo(t)
	require.NoError(t, p.Install(target.packDir()))
	target.verify()
	assert.Len(t, target.objects(), 24)
	requireObjects(t, p, slices.Collect(p.Objects()))
}

func TestMissingBase(t *testing.T) {
	t.Parallel()
	thin := Build(func(b *Builder) {
		b.RefDelta(BlobID(stored), Append(6, "1"))
		b.RefDelta(BlobID("late"), Append(4, "1"))
		b.RefDelta(BlobID("late1"), Append(5, "2"))
	})
	requireMissing := func(t *testing.T, err error, content string) {
		var missing *packfile.MissingBaseError
		require.ErrorAs(t, err, &missing)
		assert.Equal(t, BlobID(content), missing.ID)
	}
	refreshing := func(t *testing.T, pack []byte, fetch func(repo) error) (p *packfile.Pack, calls int, err error) {
		mirror := newRepo(t, Blobs(stored))
		store := mirror.store()
		p, err = resolve(t, pack, packfile.Options{Bases: store, Refresh: func(context.Context) error {
			calls++
			return errors.Join(fetch(mirror), store.Reload())
		}})
		return p, calls, err
	}
	t.Run("no store", func(t *testing.T) {
		_, err := resolve(t, thin, packfile.Options{})
		requireMissing(t, err, stored)
	})
	t.Run("a refresh brings it", func(t *testing.T) {
		p, calls, err := refreshing(t, thin, func(r repo) error { _, err := r.index(Blobs("late")); return err })
		require.NoError(t, err)
		assert.Equal(t, 1, calls)
		got, ok := p.Lookup(BlobID("late12"))
		assert.True(t, ok)
		assert.Equal(t, packfile.Object{ID: BlobID("late12"), Type: blob, Size: 6}, got)
		_, ok = p.Lookup(BlobID("late"))
		assert.False(t, ok, "a base was not sent")
		_, _, err = p.Read(BlobID("late"))
		assert.ErrorIs(t, err, packfile.ErrNotFound)
	})
	t.Run("a refresh does not", func(t *testing.T) {
		_, calls, err := refreshing(t, thin, func(repo) error { return nil })
		requireMissing(t, err, "late")
		assert.Equal(t, 1, calls)
	})
	t.Run("a refresh fails", func(t *testing.T) {
		_, _, err := refreshing(t, thin, func(repo) error { return assert.AnError })
		assert.ErrorIs(t, err, assert.AnError)
	})
	t.Run("no refresh for a base that the pack gives", func(t *testing.T) {
		_, calls, err := refreshing(t, Build(func(b *Builder) {
			b.RefDelta(BlobID(stored+"1"), Append(7, "2"))
			b.RefDelta(BlobID(stored), Append(6, "1"))
		}), func(repo) error { return nil })
		require.NoError(t, err)
		assert.Zero(t, calls)
	})
}

func TestCutAtEveryByte(t *testing.T) {
	t.Parallel()
	pack := Build(func(b *Builder) {
		base := b.Object(plumbing.CommitObject, bytes.Repeat([]byte("some text "), 50))
		b.OfsDelta(base, Append(500, "more"))
		b.RefDelta(BlobID("a"), Append(1, "b"))
		b.Blob([]byte("a"))
	})
	o := packfile.Options{Dir: t.TempDir()}
	for n := range len(pack) + 1 {
		// A cut connection gives these errors. A retry may help, so they are not the pack's fault.
		for _, cut := range []error{io.ErrUnexpectedEOF, &fs.PathError{Op: "read", Err: io.EOF}} {
			_, err := packfile.Resolve(t.Context(), io.MultiReader(bytes.NewReader(pack[:n]), iotest.ErrReader(cut)), o)
			require.ErrorIs(t, err, cut, n)
			require.NotErrorIs(t, err, packfile.ErrMalformed, n)
		}

		byteByByte := iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(pack[:n])))
		p, err := packfile.Resolve(t.Context(), byteByByte, o)
		if n < len(pack) {
			require.ErrorIs(t, err, packfile.ErrMalformed, n)
		} else {
			require.NoError(t, err)
			require.NoError(t, p.Close())
		}
	}
}

func TestDiskFailureIsNobodysFault(t *testing.T) {
	t.Parallel()
	o := packfile.Options{Dir: filepath.Join(t.TempDir(), "gone")}
	_, err := packfile.Resolve(t.Context(), bytes.NewReader(Blobs()), o)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.NotErrorIs(t, err, packfile.ErrMalformed)
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestRefusalDoesNotDrain(t *testing.T) {
	t.Parallel()
	rest := noise(1 << 20)
	for name, size := range map[string]int{"limit": 1 << 40, "malformed": 1} {
		r := bytes.NewReader(Build(func(b *Builder) {
			b.Raw(blob, size, Deflate([]byte("abc")))
			b.Blob(rest)
		}))
		_, err := packfile.Resolve(t.Context(), r, packfile.Options{Dir: t.TempDir()})
		require.Error(t, err, name)
		assert.Greater(t, r.Len(), len(rest)/2, name)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// Each pack is 25 GiB of work, so only cancelling lets this test end.
func TestCancellationStopsTheWork(t *testing.T) {
	t.Parallel()
	for _, pack := range [][]byte{DeltaBomb(100, 250<<20), Chain(4000, 6<<20)} {
		ctx, cancel := context.WithCancelCause(t.Context())
		atEnd := readerFunc(func([]byte) (int, error) {
			time.AfterFunc(50*time.Millisecond, func() { cancel(assert.AnError) })
			return 0, io.EOF
		})
		dir := t.TempDir()
		_, err := packfile.Resolve(ctx, io.MultiReader(bytes.NewReader(pack), atEnd), packfile.Options{Dir: dir})
		require.ErrorIs(t, err, assert.AnError)
		left, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}
