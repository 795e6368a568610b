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
const stored = "stored"

func unsealed(pack []byte) []byte { return slices.Clone(pack[:len(pack)-20]) }

func validPacks() map[string][]byte {
	const large = 9 << 20 // more than any buffer
	largeBlob := strings.Repeat("0123456789abcdef", large/16)
	return map[string][]byte{
		"empty":      blobs(),
		"empty blob": blobs(""),
		"version 3":  Seal(append(Header(3, 1), unsealed(blobs("a"))[12:]...)),
		"thin": build(func(b *Builder) {
			b.OfsDelta(b.RefDelta(blobID(stored), Append(6, "1")), Append(7, "2"))
			b.RefDelta(blobID(stored), Append(6, "3"))
		}),
		"OFS chain": Chain(20, 10),
		"REF chain in order": build(func(b *Builder) {
			b.Blob([]byte("a"))
			b.RefDelta(blobID("a"), Append(1, "b"))
			b.RefDelta(blobID("ab"), Append(2, "c"))
		}),
		"plain base later": build(func(b *Builder) {
			b.RefDelta(blobID("a"), Append(1, "b"))
			b.Blob([]byte("a"))
		}),
		"base is a later delta": build(func(b *Builder) {
			b.RefDelta(blobID("ab"), Append(2, "c"))
			b.RefDelta(blobID("a"), Append(1, "b"))
			b.Blob([]byte("a"))
		}),
		"base is a later thin delta": build(func(b *Builder) {
			b.RefDelta(blobID(stored+"1"), Append(7, "2"))
			b.RefDelta(blobID(stored), Append(6, "1"))
		}),
		"base is sent and stored": build(func(b *Builder) {
			b.RefDelta(blobID(stored), Append(6, "1"))
			b.Blob([]byte(stored))
		}),
		"a delta takes its base's type": build(func(b *Builder) {
			for _, kind := range []plumbing.ObjectType{plumbing.CommitObject, plumbing.TreeObject, plumbing.TagObject} {
				b.OfsDelta(b.Object(kind, []byte("a")), Append(1, "b"))
			}
		}),
		"a copy of length 0 is 64 KiB": build(func(b *Builder) {
			b.OfsDelta(b.Blob([]byte(largeBlob[:1<<17])), Delta(1<<17, 1<<16, []byte{0x81, 1}))
		}),
		"tiny pack that expands": DeltaBomb(2, 4<<20),
		"many objects": build(func(b *Builder) { // more than the journal and the heap keep
			for i := range 4100 {
				content := fmt.Sprint(i, ":")
				b.RefDelta(blobID(content), Append(len(content), "x"))
				b.OfsDelta(b.Blob([]byte(content)), Append(len(content), "y"))
			}
		}),
		"large bases": build(func(b *Builder) {
			base := b.Blob([]byte(largeBlob))
			b.RefDelta(blobID(largeBlob+"a"), Delta(large+1, 3, Copy(large-2, 3)))
			b.OfsDelta(base, Append(large, "a"))
			b.OfsDelta(base, Delta(large, 5, Copy(77, 5)))
		}),
	}
}

func TestValidPacksResolveAndInstallAsGitWould(t *testing.T) {
	t.Parallel()
	for name, pack := range validPacks() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mirror := newRepo(t, blobs(stored))
			p := mustResolve(t, pack, mirror.store())
			want, err := newRepo(t, blobs(stored)).index(pack)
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
		})
	}
}

type malformedPack struct {
	pack     []byte
	cause    string
	gitTakes bool // where the resolver is the stricter
}

func malformedPacks() map[string]malformedPack {
	good := blobs("a")
	entry := func(kind plumbing.ObjectType, size int, rest ...[]byte) []byte {
		return build(func(b *Builder) { b.Raw(kind, size, rest...) })
	}
	delta := func(delta []byte) []byte {
		return build(func(b *Builder) { b.OfsDelta(b.Blob([]byte("base")), delta) })
	}
	deltaAt := func(base func(own int) int) []byte {
		return build(func(b *Builder) {
			b.Blob([]byte("base"))
			b.OfsDelta(base(b.Next()), Append(4, "x"))
		})
	}
	abc := Deflate([]byte("abc"))
	return map[string]malformedPack{
		"nothing":              {pack: nil, cause: "ends early"},
		"wrong magic":          {pack: Seal([]byte("KCAP\x00\x00\x00\x02\x00\x00\x00\x00")), cause: "starts with"},
		"version 4":            {pack: Seal(Header(4, 0)), cause: "version 4"},
		"count overstated":     {pack: append(Header(2, 4_000_000), unsealed(good)[12:]...), cause: "ends early"},
		"count understated":    {pack: Seal(append(Header(2, 0), unsealed(good)[12:]...)), cause: "follow the checksum"},
		"checksum absent":      {pack: unsealed(good), cause: "checksum: the data ends early"},
		"checksum wrong":       {pack: append(unsealed(good), make([]byte, 20)...), cause: "checksum is wrong"},
		"junk after":           {pack: append(slices.Clone(good), 0), cause: "follow the checksum", gitTakes: true},
		"second pack":          {pack: slices.Concat(good, good), cause: "follow the checksum", gitTakes: true},
		"second checksum":      {pack: Seal(good), cause: "follow the checksum", gitTakes: true},
		"duplicate":            {pack: blobs("a", "b", "a"), cause: "appears twice", gitTakes: true},
		"duplicate by a delta": {pack: delta(Delta(4, 4, Copy(0, 4))), cause: "appears twice", gitTakes: true},
		"type 0":               {pack: entry(0, 3, abc), cause: "type 0"},
		"type 5":               {pack: entry(5, 3, abc), cause: "type 5"},
		"size understated":     {pack: entry(blob, 2, abc), cause: "longer than"},
		"size overstated":      {pack: entry(blob, 4, abc), cause: "shorter than"},
		"claims 200 MiB":       {pack: entry(plumbing.CommitObject, 200<<20, abc), cause: "shorter than"},
		"size of 62 bits":      {pack: entry(blob, 1<<62, abc), cause: "too long"},
		"not zlib":             {pack: entry(blob, 3, []byte("abc")), cause: "not a zlib"},
		"preset dictionary":    {pack: entry(blob, 3, []byte{0x78, 0x20, 0, 0, 0, 1}, abc[2:]), cause: "not a zlib"},
		"bad deflate":          {pack: entry(blob, 3, []byte{0x78, 0x01, 0xff}), cause: "corrupt input"},
		"zlib checksum":        {pack: entry(blob, 3, abc[:len(abc)-4], make([]byte, 4)), cause: "zlib checksum"},
		"base is itself":       {pack: deltaAt(func(own int) int { return own }), cause: "not an earlier entry"},
		"base in the header":   {pack: deltaAt(func(int) int { return 11 }), cause: "not an earlier entry"},
		"base inside an entry": {pack: deltaAt(func(int) int { return 13 }), cause: "no entry starts at byte 13"},
		"base size wrong":      {pack: delta(Append(3, "x")), cause: "base of 3 bytes"},
		"result understated":   {pack: delta(Delta(4, 3, Copy(0, 4))), cause: "more than its declared"},
		"result overstated":    {pack: delta(Delta(4, 200<<20, Copy(0, 4))), cause: "ends early"},
		"copy past the base":   {pack: delta(Delta(4, 4, Copy(1, 4))), cause: "beyond its base"},
		"insert cut short":     {pack: delta(Delta(4, 4, Insert("abcd")[:3])), cause: "ends early"},
		"instruction 0":        {pack: delta(Delta(4, 1, []byte{0}, Insert("a"))), cause: "instruction 0"},
		"delta of sizes alone": {pack: delta(Delta(4, 0)), cause: "cannot give"},
		"empty result":         {pack: delta([]byte{0x84, 0, 0x80, 0}), cause: "cannot give 0", gitTakes: true},
		"delta far too long":   {pack: delta(Delta(4, 1, make([]byte, 100))), cause: "cannot give"},
	}
}

func TestMalformedPacks(t *testing.T) {
	t.Parallel()
	for name, c := range malformedPacks() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := resolve(t, c.pack, packfile.Options{})
			require.ErrorIs(t, err, packfile.ErrMalformed)
			assert.ErrorContains(t, err, c.cause)
			_, err = newRepo(t).try(c.pack, "index-pack", "--stdin")
			assert.Equal(t, c.gitTakes, err == nil, "git: %v", err)
		})
	}
}

// The store lets each of these resolve, but once installed they would rest on each other.
func TestCircleThroughTheStoreIsMalformed(t *testing.T) {
	t.Parallel()
	_, err := resolve(t, build(func(b *Builder) {
		b.OfsDelta(b.RefDelta(blobID(stored), Append(6, "1")), Delta(7, 6, Copy(0, 6)))
	}), packfile.Options{Bases: newRepo(t, blobs(stored)).store()})
	require.ErrorIs(t, err, packfile.ErrMalformed)
	assert.ErrorContains(t, err, "a delta on itself")
}

// Which base is tried first goes by id, so several pairs cover both orders.
func TestBaseThatIsStoredAndAlsoSentAsAThinDeltaIsInstalledOnce(t *testing.T) {
	t.Parallel()
	var contents []string
	var b Builder
	for _, base := range strings.Split("abcdefgh", "") {
		contents = append(contents, base, base+"1")
		b.RefDelta(blobID(base+"1"), Append(2, "2"))
		b.RefDelta(blobID(base), Append(1, "1"))
	}
	p := mustResolve(t, b.Bytes(), newRepo(t, blobs(contents...)).store())
	target := newRepo(t)
	require.NoError(t, p.Install(target.packDir()))
	target.verify()
	assert.Len(t, target.objects(), 24)
	requireObjects(t, p, slices.Collect(p.Objects()))
}

func TestMissingBase(t *testing.T) {
	t.Parallel()
	thin := build(func(b *Builder) {
		b.RefDelta(blobID(stored), Append(6, "1"))
		b.RefDelta(blobID("late"), Append(4, "1"))
		b.RefDelta(blobID("late1"), Append(5, "2"))
	})
	requireMissing := func(t *testing.T, err error, content string) {
		var missing *packfile.MissingBaseError
		require.ErrorAs(t, err, &missing)
		assert.Equal(t, blobID(content), missing.ID)
	}
	refreshing := func(t *testing.T, pack []byte, fetch func(repo) error) (p *packfile.Pack, calls int, err error) {
		mirror := newRepo(t, blobs(stored))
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
		p, calls, err := refreshing(t, thin, func(r repo) error { _, err := r.index(blobs("late")); return err })
		require.NoError(t, err)
		assert.Equal(t, 1, calls)
		got, ok := p.Lookup(blobID("late12"))
		assert.True(t, ok)
		assert.Equal(t, packfile.Object{ID: blobID("late12"), Type: blob, Size: 6}, got)
		_, ok = p.Lookup(blobID("late"))
		assert.False(t, ok, "a base was not sent")
		_, _, err = p.Read(blobID("late"))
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
		_, calls, err := refreshing(t, build(func(b *Builder) {
			b.RefDelta(blobID(stored+"1"), Append(7, "2"))
			b.RefDelta(blobID(stored), Append(6, "1"))
		}), func(repo) error { return nil })
		require.NoError(t, err)
		assert.Zero(t, calls)
	})
}

func TestCutAtEveryByte(t *testing.T) {
	t.Parallel()
	pack := build(func(b *Builder) {
		base := b.Object(plumbing.CommitObject, bytes.Repeat([]byte("some text "), 50))
		b.OfsDelta(base, Append(500, "more"))
		b.RefDelta(blobID("a"), Append(1, "b"))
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

		p, err := packfile.Resolve(t.Context(), iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(pack[:n]))), o)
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
	_, err := packfile.Resolve(t.Context(), bytes.NewReader(blobs()), packfile.Options{Dir: filepath.Join(t.TempDir(), "gone")})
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
		r := bytes.NewReader(build(func(b *Builder) {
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
