package packfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

func TestStoreFollowsItsDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "pack")
	s, id := openStore(t, dir), BlobID(stored)
	assert.Zero(t, s.Packs())
	assert.False(t, s.Has(id))
	_, _, err := s.Stat(id)
	assert.ErrorIs(t, err, packfile.ErrNotFound)

	require.NoError(t, os.Mkdir(dir, 0o700))
	for _, unfinished := range []string{"pack-a.pack", "pack-b.idx", ".tmp-1-pack-c.pack", ".tmp-1-pack-c.idx"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, unfinished), nil, 0o600))
	}
	require.NoError(t, mustResolve(t, Blobs(stored), nil).Install(dir))
	require.NoError(t, s.Reload())
	assert.Equal(t, 1, s.Packs())

	require.NoError(t, os.RemoveAll(dir))
	_, data, err := s.Read(id)
	require.NoError(t, err, "deleted packs serve until the next reload")
	require.NoError(t, s.Reload())
	_, _, err = s.Read(id)
	assert.ErrorIs(t, err, packfile.ErrNotFound)

	require.NoError(t, s.Close())
	assert.Equal(t, stored, string(data))
	_, _, err = s.Read(id)
	assert.ErrorIs(t, err, fs.ErrClosed)
	assert.ErrorIs(t, s.Reload(), fs.ErrClosed)
}

// hammer repeats work on two goroutines until the returned function is called.
func hammer(work func(i int)) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	for range 2 {
		running.Go(func() {
			for i := 0; !stopped.Load(); i++ {
				work(i)
			}
		})
	}
	return func() { stopped.Store(true); running.Wait() }
}

func TestStoreMissesNothingDuringRepacks(t *testing.T) {
	t.Parallel()
	r := randomHistory(t, 1)
	s, objects := r.store(), r.objects()
	defer hammer(func(i int) {
		want := objects[i%len(objects)]
		kind, data, err := s.Read(want.ID)
		assert.NoError(t, err)
		assert.Equal(t, want.ID, oid.Sum(kind, data))
		assert.NoError(t, s.Reload())
	})()
	for i := range 8 {
		require.NoError(t, mustResolve(t, Blobs(fmt.Sprint(i)), nil).Install(r.packDir()))
		r.git(nil, "repack", "-adfkq", fmt.Sprint("--depth=", 1+i))
	}
	require.NoError(t, s.Reload())
	assert.Equal(t, 1, s.Packs())
}

func TestStoreClosesUnderReaders(t *testing.T) {
	t.Parallel()
	content := noise(1 << 20)
	dir, id := newRepo(t, Blobs(string(content))).packDir(), BlobID(string(content))
	for range 5 {
		s := openStore(t, dir)
		var reads atomic.Int64
		stop := hammer(func(int) {
			if reads.Add(1) == 3 {
				assert.NoError(t, s.Close())
			}
			if _, data, err := s.Read(id); !errors.Is(err, fs.ErrClosed) {
				assert.NoError(t, err)
				assert.True(t, bytes.Equal(content, data))
			}
		})
		for s.Has(id) {
			runtime.Gosched()
		}
		stop()
	}
}

func TestFileCutShortUnderTheStore(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.pack", "*.idx"} {
		r, id := newRepo(t, Blobs(stored)), BlobID(stored)
		s, path := r.store(), r.files(pattern)[0]
		whole := readFiles(t, []string{path})[0]
		require.NoError(t, os.Chmod(path, 0o600))
		require.NoError(t, os.Truncate(path, 0))

		_, _, err := s.Read(id)
		assert.ErrorIs(t, err, packfile.ErrCorrupt)
		_, _, err = s.Stat(id)
		assert.ErrorIs(t, err, packfile.ErrCorrupt)
		assert.Equal(t, pattern == "*.pack", s.Has(id))
		_, err = resolve(t, Build(func(b *Builder) { b.RefDelta(id, Append(6, "x")) }), packfile.Options{Bases: s})
		assert.ErrorIs(t, err, packfile.ErrCorrupt)
		assert.NotErrorIs(t, err, packfile.ErrMalformed)
		assert.ErrorIs(t, s.Reload(), packfile.ErrCorrupt)

		// A mirror that is fetched again may get a pack of the same name.
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.WriteFile(path, whole, 0o600))
		require.NoError(t, s.Reload())
		_, _, err = s.Read(id)
		assert.NoError(t, err)
	}
}

// smallStore returns the files of a pack with each kind of entry, and its objects.
func smallStore(t testing.TB) (pack, index []byte, objects []packfile.Object) {
	r := newRepo(t, Build(func(b *Builder) {
		b.OfsDelta(b.Blob([]byte("a")), Append(1, "b"))
		b.RefDelta(BlobID("ab"), Append(2, "c"))
	}))
	return readFiles(t, r.files("*.pack"))[0], readFiles(t, r.files("*.idx"))[0], r.objects()
}

func storeOf(t testing.TB, dir string, pack, index []byte) (*packfile.Store, error) {
	for name, content := range map[string][]byte{"pack-1.pack": pack, "pack-1.idx": index} {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, name))) // overwriting would wait for the disk
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return packfile.OpenStore(dir)
}

// requireTruthOrError checks that whatever its files hold, a store gives no wrong bytes.
func requireTruthOrError(t testing.TB, dir string, pack, index []byte, objects []packfile.Object) {
	s, err := storeOf(t, dir, pack, index)
	if err != nil {
		require.ErrorIs(t, err, packfile.ErrCorrupt)
		return
	}
	defer s.Close()
	for _, o := range objects {
		_, _, statErr := s.Stat(o.ID)
		kind, data, err := s.Read(o.ID)
		switch {
		case !s.Has(o.ID):
			require.ErrorIs(t, err, packfile.ErrNotFound)
		case err != nil:
			require.ErrorIs(t, err, packfile.ErrCorrupt)
		default:
			require.NoError(t, statErr)
			require.Equal(t, o.ID, oid.Sum(kind, data))
		}
	}
}

func TestDamageAtEveryByte(t *testing.T) {
	t.Parallel()
	pack, index, objects := smallStore(t)
	dir := t.TempDir()
	for _, file := range [][]byte{pack, index} {
		for i := range file {
			if i > 200 && i < 1000 { // the middle of the index's counts
				continue
			}
			flip := byte(1 << (i % 8))
			file[i] ^= flip
			requireTruthOrError(t, dir, pack, index, objects)
			file[i] ^= flip
		}
	}
}

func TestStoredDeltaOnItself(t *testing.T) {
	t.Parallel()
	pack, index, _ := smallStore(t)
	base, own := BlobID("ab"), BlobID("abc")
	s, err := storeOf(t, t.TempDir(), bytes.Replace(pack, base[:], own[:], 1), index)
	require.NoError(t, err)
	defer s.Close()
	_, _, err = s.Read(own)
	assert.ErrorIs(t, err, packfile.ErrCorrupt)
	assert.ErrorContains(t, err, "circular")
}

func TestStoreReadsWideOffsets(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.git(Chain(5, 10), "index-pack", "--stdin", "--index-version=2,12") // all but the first go in the wide column
	objects := slices.Collect(mustResolve(t, Chain(5, 10), nil).Objects())
	requireObjects(t, r.store(), objects)
}
