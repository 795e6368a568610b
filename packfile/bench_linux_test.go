package packfile_test

import (
	"bytes"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

// BenchmarkFiftyBombs resolves 50 copies of a bomb at once under the default
// limits. Some are past a limit; the others are within all, and must be
// resolved in full. rss-MiB is the process's peak resident size, which Linux
// keeps, and includes one copy of the bomb.
//
//	go test ./packfile -run '^$' -bench FiftyBombs -benchtime 1x
func BenchmarkFiftyBombs(b *testing.B) {
	for limit, pack := range refusedBombs() {
		b.Run("refused/"+string(limit), func(b *testing.B) { fiftyAtOnce(b, pack, assert.Error) })
	}
	for name, bomb := range map[string]func() []byte{
		"deflate":        func() []byte { return DeflateBomb(64 << 20) },
		"delta":          func() []byte { return DeltaBomb(16, 4<<20) },
		"chain":          func() []byte { return Chain(4095, 16<<10) },
		"waiting-bases":  func() []byte { pack, _ := comb(16, 2<<20); return pack },
		"100000-objects": func() []byte { return ManyObjects(100_000) },
	} {
		b.Run("resolved/"+name, func(b *testing.B) { fiftyAtOnce(b, bomb(), assert.NoError) })
	}
}

func fiftyAtOnce(b *testing.B, pack []byte, expect assert.ErrorAssertionFunc) {
	debug.FreeOSMemory()
	const resetPeak = "5"
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
	for b.Loop() {
		var running sync.WaitGroup
		for range 50 {
			o := packfile.Options{Dir: b.TempDir()}
			running.Go(func() {
				p, err := packfile.Resolve(b.Context(), bytes.NewReader(pack), o)
				if expect(b, err); err == nil {
					assert.NoError(b, p.Close())
				}
			})
		}
		running.Wait()
	}
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	b.ReportMetric(kib/1024, "rss-MiB")
}
