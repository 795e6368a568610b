package packfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/packfile"
)

// BenchmarkBesideGit resolves a pack and has the git on PATH index the same
// pack against the same bases, by turns, so that both meet the same load:
//
//	go test ./packfile -run '^$' -bench BesideGit -benchtime 5x
//
// The thin packs hold commits that each edit one to three files of Go's own
// source, packed as a push packs them. The blob is 200 MB of random bytes. Both
// sides read the pack from a file, git with fsync off, and each round opens the
// store afresh, so nothing is cached. Times are medians over the rounds.
//
//	ns/op            Resolve
//	git-cpu-ms       git index-pack --stdin --fix-thin, in CPU time
//	x-git            Resolve over git, in wall time: what a push waits for
//	x-git-cpu        the same in CPU time
//	x-git-installed  the same with Install, since git also completes the pack and writes an index
//	read-ms          reading every commit and tree after Resolve
//	pack-MiB         the pack as sent
//	heap-MiB         the most that the heap grew, garbage included, sampled each millisecond
func BenchmarkBesideGit(b *testing.B) {
	for _, commits := range []int{1, 300, 5000} {
		b.Run(fmt.Sprint(commits, "-commits"), func(b *testing.B) {
			source := editedSource(b, commits)
			// Git seeks deltas afresh for new commits; fast-import's own are unlike those.
			flags := []string{"--thin", "--delta-base-offset", "--no-reuse-delta"}
			besideGit(b, newRepo(b, source.pack("base", flags...)), source.pack("work\n^base", flags...))
		})
	}
	b.Run("200MB-blob", func(b *testing.B) {
		r := newRepo(b)
		id := r.git(noise(200_000_000), "hash-object", "-w", "--stdin")
		besideGit(b, newRepo(b), r.git(id, "pack-objects", "--stdout", "-q"))
	})
}

// editedSource returns a repository with some of Go's source on base, and commits on work.
func editedSource(b *testing.B, commits int) repo {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	src := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))
	texts := map[string][]byte{}
	var paths []string
	for _, dir := range []string{"net", "go", "encoding", "os"} {
		require.NoError(b, fs.WalkDir(src, dir, func(path string, file fs.DirEntry, err error) error {
			if err == nil && !file.IsDir() && strings.HasSuffix(path, ".go") {
				paths = append(paths, path)
				texts[path], err = fs.ReadFile(src, path)
			}
			return err
		}))
	}
	var s script
	rng := rand.New(rand.NewPCG(1, 0))
	tip := s.commit(1_700_000_000, nil, texts)
	s.branch("base", tip)
	for n := range commits {
		change := map[string][]byte{}
		for range 1 + rng.IntN(3) {
			path := paths[rng.IntN(len(paths))]
			texts[path] = edit(rng, texts[path])
			change[path] = texts[path]
		}
		tip = s.commit(1_700_000_060+60*n, []int{tip}, change)
	}
	r := newRepo(b)
	r.git(s.Bytes(), "fast-import", "--quiet")
	return r
}

func besideGit(b *testing.B, mirror repo, pack []byte) {
	path := filepath.Join(b.TempDir(), "push.pack")
	require.NoError(b, os.WriteFile(path, pack, 0o600))
	before := mirror.files("*")
	samples := map[string][]float64{}
	var heap uint64
	for b.Loop() {
		file, err := os.Open(path)
		require.NoError(b, err)
		git, gitCPU := timed(syscall.RUSAGE_CHILDREN, func() {
			require.NoError(b, gitcmd.Command{
				Dir: mirror.dir, Args: []string{"index-pack", "--stdin", "--fix-thin"}, Stdin: file,
				Config: []gitcmd.Setting{{Key: "core.fsync", Value: "none"}},
			}.Run(b.Context()))
		})
		for _, added := range mirror.files("*") {
			if !slices.Contains(before, added) {
				require.NoError(b, os.Remove(added))
			}
		}
		_, err = file.Seek(0, 0)
		require.NoError(b, err)

		o, target := packfile.Options{Dir: b.TempDir(), Bases: mirror.store()}, b.TempDir()
		var p *packfile.Pack
		grown := watchHeap()
		ours, ourCPU := timed(syscall.RUSAGE_SELF, func() { p, err = packfile.Resolve(b.Context(), file, o) })
		require.NoError(b, err)
		read, _ := timed(syscall.RUSAGE_SELF, func() {
			for object := range p.Objects() {
				if object.Type != blob && err == nil {
					_, _, err = p.Read(object.ID)
				}
			}
		})
		require.NoError(b, err)
		_, installCPU := timed(syscall.RUSAGE_SELF, func() { require.NoError(b, p.Install(target)) })
		heap = max(heap, grown())
		require.NoError(b, errors.Join(p.Close(), file.Close(), os.RemoveAll(target)))

		for unit, value := range map[string]float64{
			"ns/op": ours, "git-cpu-ms": gitCPU / 1e6, "read-ms": read / 1e6,
			"x-git": ours / git, "x-git-cpu": ourCPU / gitCPU, "x-git-installed": (ourCPU + installCPU) / gitCPU,
		} {
			samples[unit] = append(samples[unit], value)
		}
	}
	for unit, values := range samples {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(float64(len(pack))/(1<<20), "pack-MiB")
	b.ReportMetric(float64(heap)/(1<<20), "heap-MiB")
}

// timed returns the nanoseconds that work took, of wall time and of who's CPU time.
func timed(who int, work func()) (wall, cpu float64) {
	used := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before, start := used(), time.Now()
	work()
	return float64(time.Since(start)), float64(used() - before)
}

// watchHeap returns a function that says how far the heap has grown at most since.
func watchHeap() (grown func() uint64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	size := func() uint64 { metrics.Read(sample); return sample[0].Value.Uint64() }
	runtime.GC()
	start := size()
	peak, done := start, make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-tick:
				peak = max(peak, size())
			case <-done:
				return
			}
		}
	})
	return func() uint64 {
		close(done)
		running.Wait()
		return max(peak, size()) - start
	}
}
