//go:build linux

package faults

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/test/doortest"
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
	requireUnavailable(t, err)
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
	requireUnavailable(t, err)
	assert.Equal(t, first, r.Tip("w"))
	assert.Equal(t, 1, r.Count(fakegithub.Push), "something went upstream with no stored verdict")
	free()

	assert.True(t, n.ready())
	s.Push()
	_, err = r.rewrite(s)
	require.NoError(t, err)
}
