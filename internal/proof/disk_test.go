//go:build linux

package proof

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/doortest"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/stage"
	"github.com/gitdoor/gitdoor/policy"
)

// startOnSmallDisk starts a door with one of its directories on a tmpfs. fill
// leaves about so many bytes free there. Where the test may not mount, fill
// bounds the size of the door's files instead, which hits both directories.
func startOnSmallDisk(t *testing.T, dir string) (r *rig, fill func(leave int64) (free func())) {
	disk := t.TempDir()
	mounted := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m") == nil
	if mounted {
		t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	}
	r = prepare(t, setup{process: true, config: doortest.RecordAll + "\ncache_dir: ./cache"})
	n := r.nodes[0]
	n.CacheDir = filepath.Join(filepath.Dir(n.Config), "cache")
	require.NoError(t, os.Symlink(disk, filepath.Join(filepath.Dir(n.Config), dir)))
	n.start()
	return r, func(leave int64) func() {
		if !mounted {
			pid, before := n.life.Load().process.Pid, new(unix.Rlimit)
			require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, before))
			require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(leave), Max: before.Max}, nil))
			return func() { require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, before, nil)) }
		}
		ballast := filepath.Join(disk, "ballast")
		require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 32<<20), 0o600), syscall.ENOSPC)
		require.NoError(t, os.Truncate(ballast, files(disk)[ballast]-leave))
		return func() { require.NoError(t, os.Remove(ballast)) }
	}
}

// awaitIdle waits until the door has filled and repacked its mirror, and runs no git.
func (n *node) awaitIdle() {
	n.rig.eventually("the mirror is repacked", func() bool { return n.metrics()["gitdoor_mirror_repack_seconds_count"] > 0 })
	n.awaitTidy()
	n.awaitNoDescendants()
}

func (r *rig) cloneMain() *doortest.Sandbox {
	r.T.Helper()
	s := r.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	s.Git("clone", "-q", s.RemoteURL, ".")
	require.Equal(r.T, r.Tip("main"), s.Head())
	return s
}

func TestCacheDiskFull(t *testing.T) {
	t.Parallel()
	r, fill := startOnSmallDisk(t, "cache")
	n, s := r.nodes[0], r.Sandbox("w")
	first := s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	s.CommitFile("big.bin", noise(1, 2<<20), "Add a big file")
	n.awaitIdle()

	free := fill(1 << 20)
	tryPush(s).requireUnavailable(t, "the door's disk is full")
	n.awaitTidy()
	// The mirror cannot take this in, so upstream serves the clone.
	r.Maya.CommitFile("big.bin", noise(2, 2<<20), "Add a big file")
	r.Maya.Git("push", "-q", "origin", "main")
	r.cloneMain()
	_, err := r.rewrite(s)
	doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable)
	n.awaitTidy() // or a fetch that failed would keep the disk full
	free()

	free = fill(0)
	assert.False(t, n.ready())
	tryPush(s).requireUnavailable(t, "full")
	assert.Equal(t, first, r.Tip("w"))
	free()

	assert.True(t, n.ready())
	s.Push()
	_, err = r.rewrite(s)
	require.NoError(t, err)
	r.cloneMain()
}

// The mirror has it all, and there is no room for the answer's copy.
func TestCacheDiskFullDuringAClone(t *testing.T) {
	t.Parallel()
	r, fill := startOnSmallDisk(t, "cache")
	r.Maya.CommitFile("big.bin", noise(1, 2<<20), "Add a big file")
	r.Maya.Git("push", "-q", "origin", "main")
	s := r.EmptySandbox(ivyOn("w"))
	r.nodes[0].awaitIdle()

	defer fill(1 << 20)()
	// An answer that has begun cannot be taken back, so the first clone may fail.
	if _, err := s.Try("clone", "-q", s.RemoteURL, "."); err == nil {
		s.Git("fsck")
	}
	r.cloneMain().Git("fsck")
}

func TestDataDiskFull(t *testing.T) {
	t.Parallel()
	r, fill := startOnSmallDisk(t, "data")
	n, s := r.nodes[0], r.Sandbox("w")
	first := s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	s.Commit("Work")
	n.awaitIdle()

	free := fill(0)
	r.eventually("the database has no room left", func() bool { return !n.ready() })
	tryPush(s).requireUnavailable(t, "full")
	_, err := r.rewrite(s)
	doortest.RequireCode(t, err, http.StatusServiceUnavailable, policy.Unavailable)
	assert.Equal(t, first, r.Tip("w"))
	assert.Equal(t, 1, r.Count(fakegithub.Push), "something went upstream with no stored verdict")
	free()

	assert.True(t, n.ready())
	s.Push()
	_, err = r.rewrite(s)
	require.NoError(t, err)
}

// damages are what can become of a mirror. Each is given the door's cache directory.
var damages = map[string]func(t *testing.T, cache string){
	"flipped bytes in the packs":   eachFile("objects/pack/*.pack", flipBytes),
	"flipped bytes in the indexes": eachFile("objects/pack/*.idx", flipBytes),
	"flipped bytes in the bitmap":  eachFile("objects/pack/*.bitmap", flipBytes),
	"flipped bytes in the graph":   eachFile("objects/info/commit-graph", flipBytes),
	"truncated packs":              eachFile("objects/pack/*.pack", func(path string) error { return os.Truncate(path, 40) }),
	"truncated indexes":            eachFile("objects/pack/*.idx", func(path string) error { return os.Truncate(path, 0) }),
	"deleted packs":                eachFile("objects/pack/*.pack", os.Remove),
	"the first pack deleted": eachFile("objects/pack/*.bitmap", func(path string) error {
		return os.Remove(strings.TrimSuffix(path, "bitmap") + "pack")
	}),
	"a ref to nothing":    eachFile("refs/heads/main", overwrite(strings.Repeat("1", 40)+"\n")),
	"a garbled ref":       eachFile("refs/heads/main", overwrite("garbage")),
	"a locked ref":        eachFile("refs/heads/main", func(path string) error { return overwrite("")(path + ".lock") }),
	"garbled packed-refs": eachFile("HEAD", func(path string) error { return overwrite("garbage")(filepath.Dir(path) + "/packed-refs") }),
	"the cache deleted":   func(t *testing.T, cache string) { require.NoError(t, os.RemoveAll(cache)) },
}

func eachFile(pattern string, damage func(path string) error) func(*testing.T, string) {
	return func(t *testing.T, cache string) {
		paths, _ := filepath.Glob(filepath.Join(cache, "mirrors", "*", pattern))
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			require.NoError(t, os.Chmod(path, 0o600))
			require.NoError(t, damage(path))
		}
	}
}

func overwrite(text string) func(string) error {
	return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
}

// flipBytes damages all of a file but its header and its checksum, in place.
func flipBytes(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for i := 16; i < len(data)-20; i += 13 {
		data[i] ^= 0x55
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(data)
	return err
}

func TestDamagedMirrorHeals(t *testing.T) {
	t.Parallel()
	uses := []string{"push", "clone", "rewrite"}
	for i, name := range slices.Sorted(maps.Keys(damages)) {
		// Whichever use meets the damage first must cope. The short form takes them in turn.
		for _, first := range form([]int{i % len(uses)}, []int{0, 1, 2}) {
			t.Run(fmt.Sprint(name, ", then a ", uses[first]), func(t *testing.T) { proveHealing(t, damages[name], first) })
		}
	}
}

func proveHealing(t *testing.T, damage func(*testing.T, string), first int) {
	// A process, since a mapped file that shrinks raises a signal.
	r := start(t, setup{process: true, config: doortest.RecordAll})
	text := strings.Repeat("A line that a delta can copy.\n", 100)
	r.Maya.CommitFile("notes.txt", text, "Add notes")
	r.Maya.Git("push", "-q", "origin", "main")
	n, pushed, rewritten := r.nodes[0], r.Sandbox("pushed"), r.Sandbox("rewritten")
	n.awaitIdle()
	rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	pushed.CommitFile("notes.txt", text+"One more.\n", "Work")
	n.awaitIdle()

	damage(t, n.CacheDir)
	r.moveMain()
	uses := []func(){
		// A pack that was being read cannot be sent for again, so a push may need a second try.
		func() { assert.LessOrEqual(t, r.pushAgain(pushed), 1) },
		func() { r.cloneMain().Git("fsck", "--strict") },
		func() {
			result, err := r.rewrite(rewritten)
			require.NoError(t, err)
			assert.Len(t, result.Rewritten, 1)
		},
	}
	for i := range uses {
		uses[(first+i)%len(uses)]()
	}

	// Healed is more than bypassed: the mirror serves clones again.
	const computed = `gitdoor_fetches_total{result="computed"}`
	before, clones := n.metrics()[computed], 0
	r.eventually("the mirror serves a clone", func() bool {
		clones++
		require.Less(t, clones, 20, "every clone is passed through")
		r.moveMain()
		r.cloneMain()
		return n.metrics()[computed] > before
	})
	assert.True(t, n.ready())
}
