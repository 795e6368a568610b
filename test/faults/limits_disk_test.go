//go:build linux

package faults

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func diskUsed(dir string) (total int64) {
	for _, size := range files(dir) {
		total += size
	}
	return total
}

func proveMaxCache(t *testing.T, c *cluster, _ string) {
	const bound, cached = 250 << 10, `gitdoor_fetches_total{result="cached"}`
	n := c.nodes[0]
	c.EmptySandbox(ivyOn("w")) // has the mirror filled
	n.awaitIdle()
	// Each state of main is one answer, of 100 KiB more than the last.
	for i, fits := range []bool{true, true, false} {
		c.Maya.CommitFile(fmt.Sprint(i), randomBytes(byte(i), 100<<10), "Add a file")
		c.Maya.Git("push", "-q", "origin", "main")
		before := c.Metric(cached)
		for range 2 {
			c.cloneMain()
			c.eventually("the cache is within its bound", func() bool { return diskUsed(filepath.Join(n.CacheDir, "answers")) <= bound })
		}
		assert.Equal(t, fits, c.Metric(cached) > before, "answer %d was kept", i)
		assert.LessOrEqual(t, c.Metric("gitdoor_cache_bytes"), float64(bound))
	}
}

func proveMaxMirror(t *testing.T, c *cluster, name string) {
	const bound, evicted = 250 << 10, `gitdoor_mirror_discards_total{reason="evicted"}`
	n := c.nodes[0]
	runOn := func(repo policy.RepoName, size int) *doortest.Sandbox {
		maya := c.addRepo(repo)
		maya.CommitFile("data", randomBytes(1, size), "Add a file")
		maya.Git("push", "-q", "origin", "main")
		s := c.SandboxFor(api.CreateRun{Repo: repo, Branch: "w", Requester: stage.Ivy})
		s.Commit("Work")
		return s
	}
	requireApplied := func(s *doortest.Sandbox, repacks float64) {
		s.Push()
		c.eventually("the mirror is idle", func() bool { return c.Metric("gitdoor_mirror_repack_seconds_count") >= repacks })
		n.awaitCleanCache()
	}
	oldest := runOn("acme/one", 100<<10)
	requireApplied(oldest, 1)
	requireApplied(runOn("acme/two", 100<<10), 2)
	assert.Zero(t, c.Metric(evicted))

	requireApplied(runOn("acme/three", 100<<10), 3)
	assert.Equal(t, 1.0, c.Metric(evicted))
	c.eventually("the mirrors are within their bound", func() bool { return diskUsed(filepath.Join(n.CacheDir, "mirrors")) <= bound })
	kept, _ := filepath.Glob(filepath.Join(n.CacheDir, "mirrors", fmt.Sprint(oldest.RepoID, "-*")))
	assert.Empty(t, kept, "the one used longest ago goes first")
	oldest.Commit("More")
	requireApplied(oldest, 4)

	// A repository that could never fit can be cloned, and not pushed to.
	a := tryPush(runOn("acme/large", 300<<10))
	require.Error(t, a.err)
	assert.Contains(t, a.out, "limit-exceeded: this is past the door's "+name)
	c.eventually("the mirrors are within their bound", func() bool { return diskUsed(filepath.Join(n.CacheDir, "mirrors")) <= bound })
}
