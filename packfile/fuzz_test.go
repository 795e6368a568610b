package packfile_test

import (
	"crypto/sha1"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

// requireNoLooserThanGit resolves a pack. If that succeeds, git must take the
// pack too and find the same objects.
func requireNoLooserThanGit(t *testing.T, pack []byte, bases *packfile.Store) {
	p, err := resolve(t, pack, packfile.Options{Bases: bases, Limits: packfile.Limits{InflatedBytes: 1 << 20}})
	if err != nil {
		_, limit := errors.AsType[*packfile.LimitError](err)
		_, missing := errors.AsType[*packfile.MissingBaseError](err)
		require.True(t, limit || missing || errors.Is(err, packfile.ErrMalformed), err)
		return
	}
	want, err := newRepo(t, Blobs(stored)).index(pack)
	require.NoError(t, err)
	require.Equal(t, want[:p.Len()], slices.Collect(p.Objects()))
	requireObjects(t, p, want[:p.Len()])
}

// FuzzPack adds the checksum itself, or no mutation would get past it.
func FuzzPack(f *testing.F) {
	for _, golden := range goldenPacks(f) {
		f.Add(golden.Pack[:max(len(golden.Pack)-sha1.Size, 0)])
	}
	store := newRepo(f, Blobs(stored)).store()
	f.Fuzz(func(t *testing.T, body []byte) { requireNoLooserThanGit(t, Seal(body), store) })
}

// FuzzDelta compresses the delta itself, so that mutations reach its instructions.
func FuzzDelta(f *testing.F) {
	for _, golden := range GoldenPacks() {
		if golden.Delta != nil {
			f.Add([]byte("base"), golden.Delta)
		}
	}
	f.Add([]byte("base"), Delta(4, 3, []byte{0x91, 1, 2}, Insert("x")))
	f.Add([]byte("base"), Delta(4, 1<<16, []byte{0x80}))
	f.Add([]byte("base"), Delta(4, 4, Copy(1<<32-1, 4)))
	f.Add([]byte{}, Delta(0, 1, Insert("x")))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		requireNoLooserThanGit(t, Build(func(b *Builder) { b.OfsDelta(b.Blob(base), delta) }), nil)
	})
}

// FuzzIndex damages a store's index and its pack.
func FuzzIndex(f *testing.F) {
	pack, index, objects := smallStore(f)
	f.Add(pack, index)
	f.Add(pack, index[:len(index)-8])
	f.Add(pack[:40], index)
	f.Add([]byte{}, []byte{})
	for _, golden := range goldenPacks(f) {
		f.Add(golden.Pack, index)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, pack, index []byte) { requireTruthOrError(t, dir, pack, index, objects) })
}
