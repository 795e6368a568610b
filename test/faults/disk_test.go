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
func startOnSmallDisk(t *testing.T, dir string) (c *cluster, fill func(leave int64) (free func())) {
	disk := t.TempDir()
	mounted := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m") == nil
	if mounted {
		t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	}
	c = newCluster(t, options{process: true, config: doortest.RecordAll + "\ncache_dir: ./cache"})
	n := c.nodes[0]
	n.CacheDir = filepath.Join(filepath.Dir(n.Config), "cache")
	require.NoError(t, os.Symlink(disk, filepath.Join(filepath.Dir(n.Config), dir)))
	n.start()
	return c, func(leave int64) func() {
		if !mounted {
			pid, before := n.current.Load().process.Pid, new(unix.Rlimit)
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
	n.cluster.eventually("the mirror is repacked", func() bool { return n.metrics()["gitdoor_mirror_repack_seconds_count"] > 0 })
	n.awaitCleanCache()
	n.awaitNoDescendants()
}

func (c *cluster) cloneMain() *doortest.Sandbox {
	c.T.Helper()
	s := c.EmptySandbox(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: stage.Ivy})
	s.Git("clone", "-q", s.RemoteURL, ".")
	require.Equal(c.T, c.Tip("main"), s.Head())
	return s
}

func TestCacheDiskFull(t *testing.T) {
	t.Parallel()
	c, fill := startOnSmallDisk(t, "cache")
	n, s := c.nodes[0], c.Sandbox("w")
	first := s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	s.CommitFile("big.bin", randomBytes(1, 2<<20), "Add a big file")
	n.awaitIdle()

	free := fill(1 << 20)
	tryPush(s).requireUnavailable(t, "the door's disk is full")
	n.awaitCleanCache()
	// The mirror cannot take this in, so upstream serves the clone.
	c.Maya.CommitFile("big.bin", randomBytes(2, 2<<20), "Add a big file")
	c.Maya.Git("push", "-q", "origin", "main")
	c.cloneMain()
	_, err := c.rewrite(s)
	requireUnavailable(t, err)
	n.awaitCleanCache() // or a fetch that failed would keep the disk full
	free()

	free = fill(0)
	assert.False(t, n.ready())
	tryPush(s).requireUnavailable(t, "full")
	assert.Equal(t, first, c.Tip("w"))
	free()

	assert.True(t, n.ready())
	s.Push()
	_, err = c.rewrite(s)
	require.NoError(t, err)
	c.cloneMain()
}

// The mirror has it all, and there is no room for the answer's copy.
func TestCacheDiskFullDuringAClone(t *testing.T) {
	t.Parallel()
	c, fill := startOnSmallDisk(t, "cache")
	c.Maya.CommitFile("big.bin", randomBytes(1, 2<<20), "Add a big file")
	c.Maya.Git("push", "-q", "origin", "main")
	s := c.EmptySandbox(ivyOn("w"))
	c.nodes[0].awaitIdle()

	defer fill(1 << 20)()
	// An answer that has begun cannot be taken back, so the first clone may fail.
	if _, err := s.Try("clone", "-q", s.RemoteURL, "."); err == nil {
		s.Git("fsck")
	}
	c.cloneMain().Git("fsck")
}

func TestDataDiskFull(t *testing.T) {
	t.Parallel()
	c, fill := startOnSmallDisk(t, "data")
	n, s := c.nodes[0], c.Sandbox("w")
	first := s.Commit("Foreign", doortest.AsRaj)
	s.Push()
	s.Commit("Work")
	n.awaitIdle()

	free := fill(0)
	c.eventually("the database has no room left", func() bool { return !n.ready() })
	tryPush(s).requireUnavailable(t, "full")
	_, err := c.rewrite(s)
	requireUnavailable(t, err)
	assert.Equal(t, first, c.Tip("w"))
	assert.Equal(t, 1, c.Count(fakegithub.Push), "something went upstream with no stored verdict")
	free()

	assert.True(t, n.ready())
	s.Push()
	_, err = c.rewrite(s)
	require.NoError(t, err)
}
