package packfile_test

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

func TestEachLimitOnBothSides(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1000)
	store := newRepo(t, Blobs(stored, long)).store()
	refChain := func(b *Builder, content string) {
		for range 5 {
			b.RefDelta(BlobID(content), Append(len(content), "+"))
			content += "+"
		}
	}
	for name, c := range map[string]struct {
		pack  []byte
		limit packfile.Limit
		needs int
	}{
		"pack bytes":       {Chain(3, 10), "max_pack_bytes", len(Chain(3, 10))},
		"objects":          {ManyObjects(7), "max_objects", 7},
		"a plain object":   {DeflateBomb(1000), "max_object_bytes", 1000},
		"a delta's result": {DeltaBomb(1, 100_000), "max_object_bytes", 100_000},
		"plain objects":    {Blobs("abc", "defg"), "max_inflated_bytes", 7},
		"deltas' results":  {DeltaBomb(3, 100_000), "max_inflated_bytes", 64<<10 + 300_000},
		"instructions": {Build(func(b *Builder) {
			b.OfsDelta(b.Blob([]byte("a")), Delta(1, 10, bytes.Repeat(Copy(0, 1), 10)))
		}), "max_inflated_bytes", 82},
		"stored bases": {Build(func(b *Builder) {
			b.RefDelta(BlobID(long), Delta(1000, 1, Copy(0, 1)))
		}), "max_inflated_bytes", 1000},
		"an OFS chain": {Chain(5, 10), "max_delta_depth", 5},
		"a REF chain":  {Build(func(b *Builder) { b.Blob([]byte("a")); refChain(b, "a") }), "max_delta_depth", 5},
		"a thin chain": {Build(func(b *Builder) { refChain(b, stored) }), "max_delta_depth", 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			try := func(n int) error {
				limits := map[packfile.Limit]packfile.Limits{
					packfile.LimitPackBytes:     {PackBytes: int64(n)},
					packfile.LimitInflatedBytes: {InflatedBytes: int64(n)},
					packfile.LimitObjectBytes:   {ObjectBytes: int64(n)},
					packfile.LimitObjects:       {Objects: n},
					packfile.LimitDeltaDepth:    {DeltaDepth: n},
				}
				_, err := resolve(t, c.pack, packfile.Options{Bases: store, Limits: limits[c.limit]})
				return err
			}
			require.NoError(t, try(c.needs))
			err := try(c.needs - 1)
			var got *packfile.LimitError
			require.ErrorAs(t, err, &got)
			assert.Equal(t, packfile.LimitError{Limit: c.limit, Max: int64(c.needs - 1)}, *got)
			assert.NotErrorIs(t, err, packfile.ErrMalformed)
		})
	}
}

func TestDeepestChainByDefault(t *testing.T) {
	t.Parallel()
	p := mustResolve(t, Chain(4095, 1), nil)
	requireObjects(t, p, slices.Collect(p.Objects())[4095:])
}

// refusedBombs are past the default limits.
func refusedBombs() map[packfile.Limit][]byte {
	return map[packfile.Limit][]byte{
		packfile.LimitObjectBytes:   Build(func(b *Builder) { b.Raw(blob, 257<<20, Deflate(make([]byte, 1<<20))) }),
		packfile.LimitInflatedBytes: DeltaBomb(129, 256<<20),
		packfile.LimitDeltaDepth:    Chain(4096, 1<<20),
		packfile.LimitObjects:       append(Header(2, 4_000_001), ManyObjects(100)[12:]...),
	}
}

// The tests that count allocated bytes cannot run beside others.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFiftyBombsAtOnce(t *testing.T) {
	bombs, small := refusedBombs(), Blobs("a")
	assert.Less(t, allocatedBy(func() {
		var running sync.WaitGroup
		for range 13 {
			for limit, pack := range bombs {
				running.Go(func() {
					_, err := resolve(t, pack, packfile.Options{})
					var got *packfile.LimitError
					if assert.ErrorAs(t, err, &got) {
						assert.Equal(t, limit, got.Limit)
					}
				})
			}
		}
		mustResolve(t, small, nil)
		running.Wait()
	}), uint64(128<<20))
}

func TestMemoryFollowsNeitherClaimsNorSizes(t *testing.T) {
	const size = 16 << 20
	store := newRepo(t, DeflateBomb(size)).store()
	for name, c := range map[string]struct {
		pack []byte
		want error
	}{
		"claimed size":   {goldenPack(t, "claims-200-mib"), packfile.ErrMalformed},
		"claimed result": {goldenPack(t, "delta-result-overstated"), packfile.ErrMalformed},
		"claimed count":  {goldenPack(t, "count-overstated"), packfile.ErrMalformed},
		"large result":   {DeltaBomb(1, size), nil},
		"large base":     {Chain(1, size), nil},
		"large stored base": {Build(func(b *Builder) {
			b.RefDelta(oid.Sum(plumbing.BlobObject, make([]byte, size)), Delta(size, 1, Copy(0, 1)))
		}), nil},
	} {
		assert.Less(t, allocatedBy(func() {
			_, err := resolve(t, c.pack, packfile.Options{Bases: store})
			require.ErrorIs(t, err, c.want, name)
		}), uint64(8<<20), name)
	}
}

// comb returns a chain of REF_DELTAs with a leaf left to do at every level, so
// that every base must wait, and the objects at its far end.
func comb(depth, size int) ([]byte, oid.ID) {
	var b Builder
	content := make([]byte, size)
	b.Blob(content)
	for range depth {
		id := oid.Sum(blob, content)
		b.RefDelta(id, Append(len(content), "x"))
		leaf := b.RefDelta(id, Delta(len(content), 40, Insert(id.String())))
		b.OfsDelta(leaf, Append(40, "x")) // makes the leaf look like the heavier branch
		content = append(content, 'x')
	}
	return b.Bytes(), oid.Sum(blob, content)
}

func TestWaitingBasesSpillToDisk(t *testing.T) {
	pack, last := comb(30, 2<<20) // in buffers, 120 MiB
	assert.Less(t, allocatedBy(func() {
		_, ok := mustResolve(t, pack, nil).Lookup(last)
		assert.True(t, ok)
	}), uint64(96<<20))
}

func TestStalledUploadKeepsNobodyWaiting(t *testing.T) {
	t.Parallel()
	pack := ManyObjects(5000)
	var running sync.WaitGroup
	defer running.Wait()
	for _, claimed := range []uint32{128 << 10, 128 << 10, 128 << 10, 128 << 10, 4_000_000} {
		r, w := io.Pipe()
		defer w.Close()
		running.Go(func() {
			_, err := packfile.Resolve(t.Context(), r, packfile.Options{Dir: t.TempDir()})
			assert.ErrorIs(t, err, packfile.ErrMalformed)
		})
		_, err := w.Write(append(Header(2, claimed), Unseal(pack)[12:]...))
		require.NoError(t, err)
	}
	assert.Equal(t, 5000, mustResolve(t, pack, nil).Len())
}
