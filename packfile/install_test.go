package packfile_test

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

func thinPack() []byte {
	return Build(func(b *Builder) { b.RefDelta(BlobID(stored), Append(6, "1")) })
}

func TestInstallCanBeRetriedAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	store, target := newRepo(t, Blobs(stored)).store(), newRepo(t)
	p := mustResolve(t, thinPack(), store)
	require.ErrorIs(t, p.Install(filepath.Join(target.dir, "gone")), fs.ErrNotExist)
	require.NoError(t, p.Install(target.packDir()))
	first, err := os.Stat(target.files("*.pack")[0])
	require.NoError(t, err)

	require.NoError(t, p.Install(target.packDir()))
	require.NoError(t, mustResolve(t, thinPack(), store).Install(target.packDir()))
	require.NoError(t, p.Close())
	require.Len(t, target.files("*"), 2)
	last, err := os.Stat(target.files("*.pack")[0])
	require.NoError(t, err)
	assert.True(t, os.SameFile(first, last))
	target.verify()
}

func TestInstallAddsNothingForAnEmptyPackOrALostBase(t *testing.T) {
	t.Parallel()
	mirror, target := newRepo(t, Blobs(stored)), newRepo(t)
	store := mirror.store()
	require.NoError(t, mustResolve(t, Blobs(), store).Install(target.packDir()))

	p := mustResolve(t, thinPack(), store)
	require.NoError(t, os.RemoveAll(mirror.packDir()))
	require.NoError(t, store.Reload())
	var missing *packfile.MissingBaseError
	assert.ErrorAs(t, p.Install(target.packDir()), &missing)
	assert.Empty(t, target.files("*"))
}

func TestGitReadsWhatWriteWrites(t *testing.T) {
	t.Parallel()
	var entries []packfile.Entry
	var want []packfile.Object
	for i, size := range []int{0, 15, 16, 2047, 2048, 300_000} {
		var pack bytes.Buffer
		require.NoError(t, packfile.Write(&pack, entries))
		got, err := newRepo(t).index(pack.Bytes())
		require.NoError(t, err)
		require.Equal(t, want, got)

		e := packfile.Entry{Type: plumbing.ObjectType(1 + i%4), Content: noise(size)}
		entries = append(entries, e)
		want = append(want, packfile.Object{ID: oid.Sum(e.Type, e.Content), Type: e.Type, Size: int64(size)})
	}
	delta := packfile.Entry{Type: plumbing.REFDeltaObject}
	assert.ErrorContains(t, packfile.Write(io.Discard, []packfile.Entry{delta}), "not a type of object")
	closed, w := io.Pipe()
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, packfile.Write(w, entries), io.ErrClosedPipe)
}
