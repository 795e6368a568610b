package packfile_test

import (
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
	want, err := newRepo(t, blobs(stored)).index(pack)
	require.NoError(t, err)
	require.Equal(t, want[:p.Len()], slices.Collect(p.Objects()))
	requireObjects(t, p, want[:p.Len()])
}

// FuzzPack adds the checksum itself, or no mutation would get past it.
func FuzzPack(f *testing.F) {
	for _, pack := range validPacks() {
		if len(pack) < 1000 {
			f.Add(unsealed(pack))
		}
	}
	for _, c := range malformedPacks() {
		f.Add(c.pack[:max(len(c.pack)-20, 0)])
	}
	store := newRepo(f, blobs(stored)).store()
	f.Fuzz(func(t *testing.T, body []byte) { requireNoLooserThanGit(t, Seal(body), store) })
}

// FuzzDelta compresses the delta itself, so that mutations reach its instructions.
func FuzzDelta(f *testing.F) {
	f.Add([]byte("base"), Append(4, "more"))
	f.Add([]byte("base"), Delta(4, 3, []byte{0x91, 1, 2}, Insert("x")))
	f.Add([]byte("base"), Delta(4, 1<<16, []byte{0x80}))
	f.Add([]byte("base"), Delta(4, 4, Copy(1<<32-1, 4)))
	f.Add([]byte("base"), []byte{0x84, 0x00, 0x80, 0x00})
	f.Add([]byte{}, Delta(0, 1, Insert("x")))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		requireNoLooserThanGit(t, build(func(b *Builder) { b.OfsDelta(b.Blob(base), delta) }), nil)
	})
}

// FuzzIndex damages a store's index and its pack.
func FuzzIndex(f *testing.F) {
	pack, index, objects := smallStore(f)
	f.Add(pack, index)
	f.Add(pack, index[:len(index)-8])
	f.Add(pack[:40], index)
	f.Add([]byte{}, []byte{})
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, pack, index []byte) { requireTruthOrError(t, dir, pack, index, objects) })
}
