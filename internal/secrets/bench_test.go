package secrets

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

func goSource(b *testing.B) (files []string) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	read := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		content, err := os.ReadFile(path)
		files = append(files, string(content))
		return err
	}
	require.NoError(b, filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), "src", "net"), read))
	return files
}

// BenchmarkScan shows what the keyword index and the rules' windows pay for.
func BenchmarkScan(b *testing.B) {
	s := newScanner(b, config.Config{})
	c, err := loadCatalog()
	require.NoError(b, err)
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	inputs := map[string][]string{
		"source": goSource(b),
		"log":    {string(secrettest.Log(rand.New(rand.NewPCG(1, 1)), 4<<20))},
		"binary": {string(noise)},
	}
	scanners := map[string]func(string){
		"door":              func(text string) { _, _ = s.IDsIn(b.Context(), text) },
		"betterleaks-alone": func(text string) { c.detector.DetectString(text) },
	}
	for input, files := range inputs {
		for scanner, scan := range scanners {
			b.Run(input+"/"+scanner, func(b *testing.B) {
				b.SetBytes(int64(len(strings.Join(files, ""))))
				for b.Loop() {
					for _, file := range files {
						scan(file)
					}
				}
			})
		}
	}
}

// BenchmarkLargeLog scans 200 MB of log as a push's file and as an LFS upload do. It reports
// the speed in CPU time, with inflating, and by how much the heap's peak is above its start.
func BenchmarkLargeLog(b *testing.B) {
	const size = 200e6
	s := newScanner(b, config.Config{})
	finders, err := s.findersFor(b.Context())
	require.NoError(b, err)
	dir := b.TempDir()
	path := filepath.Join(dir, "build.log")
	require.NoError(b, os.WriteFile(path, secrettest.Log(rand.New(rand.NewPCG(1, 1)), size), 0o600))
	git := exec.Command("sh", "-c", "git init -q && git hash-object -w build.log | git pack-objects -q --stdout")
	git.Dir = dir
	packed, err := git.Output()
	require.NoError(b, err)
	pack, err := packfile.Resolve(b.Context(), bytes.NewReader(packed), packfile.Options{Dir: dir})
	require.NoError(b, err)
	defer pack.Close()

	b.Run("file", func(b *testing.B) {
		measure(b, size, func() {
			file := &stream{ctx: b.Context(), finder: finders.all}
			require.NoError(b, pack.Copy(b.Context(), file, slices.Collect(pack.Objects())[0].ID))
			require.NoError(b, file.Close())
		})
	})
	b.Run("LFS", func(b *testing.B) {
		measure(b, size, func() {
			file, err := os.Open(path)
			require.NoError(b, err)
			defer file.Close()
			upload, err := s.NewUpload(b.Context(), Policy{}, file, size)
			require.NoError(b, err)
			_, err = io.Copy(io.Discard, upload)
			require.NoError(b, err)
		})
	})
}

func measure(b *testing.B, size float64, scan func()) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	cpu := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	runtime.GC()
	startHeap, startCPU := heap(), cpu()
	peak := startHeap
	watching, stop := context.WithCancel(b.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; watching.Err() == nil; time.Sleep(5 * time.Millisecond) {
			peak = max(peak, heap())
		}
	})
	for b.Loop() {
		scan()
	}
	stop()
	watcher.Wait()
	b.ReportMetric(size*float64(b.N)/1e6/(cpu()-startCPU), "MB/CPU-s")
	b.ReportMetric((peak-startHeap)/(1<<20), "peak-MiB")
}
