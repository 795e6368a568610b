//go:build linux

package faults

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/packtest"
)

// limit is a row of the table. Its proof gets a door on which the first setting is the one to show.
type limit struct {
	settings string
	prove    func(t *testing.T, c *cluster, name string)
}

// limits has a row for each field of config.Limits.
var limits = map[string]limit{
	"MaxPackBytes": {"max_pack_bytes: 8KiB", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		// Deflated sizes do not rise by ones, so this looks for content that fits exactly.
		for try := 0; ; try++ {
			*p = packBuilder{}
			if tip := p.commit(s, p.file(randomBytes(byte(try/400), 7700+try%400)), "", 0); len(p.Bytes()) == 8<<10+over {
				return tip
			}
		}
	})},
	"MaxInflatedBytes": {"max_inflated_bytes: 64KiB", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		const tree, commit = 34, 1000
		return p.commit(s, p.file(strings.Repeat("x", 64<<10-tree-commit+over)), "", commit)
	})},
	"MaxObjectBytes": {"max_object_bytes: 64KiB", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		return p.commit(s, p.file(strings.Repeat("x", 64<<10+over)), "", 0)
	})},
	"MaxObjects": {"max_objects: 10", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		return p.commit(s, p.nest(10-3+over, 1, p.file("x")), "", 0)
	})},
	"MaxDeltaDepth": {"max_delta_depth: 10", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) (tip string) {
		content := "x"
		base := p.Blob([]byte(content))
		for depth := 0; ; depth++ {
			tip = p.commit(s, p.tree(1, fileMode, plumbing.ComputeHash(plumbing.BlobObject, []byte(content))), tip, 0)
			if depth == 10+over {
				return tip
			}
			base, content = p.OfsDelta(base, packtest.Append(len(content), "x")), content+"x"
		}
	})},
	"MaxCommits": {"max_commits: 10", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) (tip string) {
		tree := p.file("x")
		for range 10 + over {
			tip = p.commit(s, tree, tip, 0)
		}
		return tip
	})},
	"MaxCommitBytes": {"max_commit_bytes: 1KiB", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		return p.commit(s, p.file("x"), "", 1<<10+over)
	})},
	"MaxTreeBytes": {"max_tree_bytes: 100", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		blob := p.add(plumbing.BlobObject, []byte("x"))
		name := strings.Repeat("n", 100-len(fileMode+" \x00")-len(blob)+over)
		return p.commit(s, p.add(plumbing.TreeObject, fmt.Appendf(nil, "%s %s\x00%s", fileMode, name, blob[:])), "", 0)
	})},
	"MaxTreeEntries": {"max_tree_entries: 10", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		return p.commit(s, p.tree(10+over, fileMode, p.add(plumbing.BlobObject, []byte("x"))), "", 0)
	})},
	"MaxTreeDepth": {"max_tree_depth: 10", provePackLimit(func(p *packBuilder, s *doortest.Sandbox, over int) string {
		return p.commit(s, p.nest(10-1+over, 1, p.file("x")), "", 0)
	})},
	"MaxCommands":          {"max_commands: 2", proveMaxCommands},
	"MaxReauthoredCommits": {"max_reauthored_commits: 2", proveMaxReauthored},
	"MaxBranchesPerRun":    {"max_branches_per_run: 2", proveMaxBranches},
	"APICallsPerHour":      {"api_calls_per_hour: 1", proveAPICalls},
	"MaxLFSObjectBytes":    {"max_lfs_object_bytes: 1KiB", proveMaxLFSObject},
	"MaxFetchRequestBytes": {"max_fetch_request_bytes: 1KiB", proveMaxFetchRequest},
	"MaxPushes":            {"max_pushes: 2, queue_timeout: 2s", proveMaxPushes},
	"MaxPushesPerRun":      {"max_pushes_per_run: 2", proveMaxPushesPerRun},
	"MaxQueuedPushes":      {"max_queued_pushes: 2, max_pushes: 1", proveMaxQueued},
	"QueueTimeout":         {fmt.Sprintf("queue_timeout: %s, max_pushes: 1", shortTimeout), proveQueueTimeout},
	"RequestTimeout":       {fmt.Sprint("request_timeout: ", shortTimeout), proveRequestTimeout},
	"StallTimeout":         {fmt.Sprint("stall_timeout: ", shortTimeout), proveStallTimeout},
	"MaxRunTTL":            {"max_run_ttl: 1h", proveMaxRunTTL},
	"MaxCacheBytes":        {"max_cache_bytes: 250KiB", proveMaxCache},
	"ScanTimeout":          {"scan_timeout: 1ns", proveScanTimeout},
	"MaxMirrorBytes":       {"max_mirror_bytes: 250KiB", proveMaxMirror},
}

func TestEachLimitOnBothSides(t *testing.T) {
	t.Parallel()
	waits := map[string]limit{}
	prove := func(t *testing.T, row limit) {
		name, _, _ := strings.Cut(row.settings, ":")
		row.prove(t, startCluster(t, options{config: doortest.RecordAll + "\nlimits: {" + row.settings + "}"}), "limits."+name)
	}
	for field := range reflect.TypeFor[config.Limits]().Fields() {
		row, ok := limits[field.Name]
		setting := strings.ToLower(field.Name) + ":"
		if !assert.True(t, ok && strings.HasPrefix(strings.ReplaceAll(row.settings, "_", ""), setting), "%s has no row", field.Name) {
			continue
		}
		if strings.HasSuffix(field.Name, "Timeout") {
			waits[field.Name] = row
		} else {
			t.Run(field.Name, func(t *testing.T) { prove(t, row) })
		}
	}
	runConcurrently(t, waits, prove)
}

// provePackLimit proves a limit with a pack that is one past it, and one that is exactly at it.
func provePackLimit(build func(p *packBuilder, s *doortest.Sandbox, over int) (tip string)) func(*testing.T, *cluster, string) {
	return func(t *testing.T, c *cluster, name string) {
		s := c.EmptySandbox(ivyOn("w"))
		push := func(over int) (tip, response string) {
			var p packBuilder
			tip = build(&p, s, over)
			return tip, s.RawPush(doortest.Zero, tip, p.Bytes())
		}
		s.LeavesNoTrace(policy.LimitExceeded, func() {
			_, response := push(1)
			assert.Contains(t, response, "ng refs/heads/w limit-exceeded: this is past the door's "+name+" of ")
		})
		tip, response := push(0)
		assert.Contains(t, response, okStatus(s))
		assert.Equal(t, tip, c.Tip("w"))
	}
}

// A run has one branch, so a push at the limit gets as far as the rule for refs.
func proveMaxCommands(t *testing.T, c *cluster, name string) {
	s := c.Sandbox("w")
	s.Commit("Work")
	assert.Contains(t, s.Refused(policy.LimitExceeded, "origin", "w", "w:refs/heads/a", "w:refs/heads/b"), name)
	s.Refused(policy.RefNotAllowed, "origin", "w", "w:refs/heads/a")
}

func proveMaxReauthored(t *testing.T, c *cluster, name string) {
	s := c.Sandbox("w")
	for _, message := range []string{"One", "Two", "Three"} {
		s.Commit(message, doortest.AsRaj)
	}
	s.Push()
	_, err := c.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
	assert.Equal(t, policy.LimitExceeded, api.CodeOf(err))
	assert.ErrorContains(t, err, name)
	s.Push("--force", "origin", "w^:w")
	result, err := c.rewrite(s)
	require.NoError(t, err)
	assert.Len(t, result.Rewritten, 2)
}

func proveMaxBranches(t *testing.T, c *cluster, name string) {
	request := ivyOn("")
	request.BranchPrefix = "agent/"
	s := c.EmptySandbox(request)
	s.Git("clone", "-q", s.RemoteURL, ".")
	s.Git("push", "origin", "HEAD:agent/one")
	s.Git("push", "origin", "HEAD:agent/two")
	out, err := s.Try("push", "origin", "HEAD:agent/three")
	assert.Error(t, err)
	assert.Contains(t, out, name)
}

func proveAPICalls(t *testing.T, c *cluster, _ string) {
	c.reconfigure("policy: {api: read}\nlimits: {api_calls_per_hour: 1}")
	s := c.Sandbox("w")
	for i, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
		request, err := http.NewRequest(http.MethodGet, fmt.Sprint(c.URL, "/api/v3/repos/acme/api/pulls?page=", i+1), nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "token "+s.Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, status, response.StatusCode)
	}
}

// useLFS has the sandbox keep its *.bin files in LFS.
func useLFS(t *testing.T, s *doortest.Sandbox) {
	if _, err := s.Try("lfs", "install", "--local"); err != nil {
		t.Skip("git-lfs is not installed")
	}
	s.CommitFile(".gitattributes", "*.bin filter=lfs -text\n", "Use LFS")
}

func proveMaxLFSObject(t *testing.T, c *cluster, name string) {
	s := c.Sandbox("w")
	useLFS(t, s)
	sum := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	at, past := randomBytes(1, 1<<10), randomBytes(2, 1<<10+1)
	s.CommitFile("at.bin", at, "Add a file")
	s.Push()
	assert.FileExists(t, c.Repo.LFSPath(sum(at)))

	s.CommitFile("past.bin", past, "Add another")
	a := tryPush(s)
	require.Error(t, a.err)
	assert.Contains(t, a.out, name)
	_, response := c.HTTP(http.MethodPut, fmt.Sprintf("%s/info/lfs/objects/%s/%d", s.RemoteURL, sum(past), len(past)), s.Token, []byte(past))
	assert.Contains(t, response, name, "without asking first")
	assert.NoFileExists(t, c.Repo.LFSPath(sum(past)))
}

func proveMaxFetchRequest(t *testing.T, c *cluster, name string) {
	s := c.EmptySandbox(ivyOn("w"))
	fetch := func(size int) (int, string) {
		request := fetchRequest(c.Tip("main"))
		padding := gitwire.Appendf(nil, "agent=%s\n", strings.Repeat("x", size-len(request)-len("0000agent=\n")))
		return s.Post(gitwire.UploadPack, bytes.Replace(request, []byte("\n0001"), fmt.Appendf(nil, "\n%s0001", padding), 1), "Git-Protocol", "version=2")
	}
	status, response := fetch(1 << 10)
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, response, "PACK")
	status, response = fetch(1<<10 + 1)
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)
	assert.Contains(t, response, name)
}

func proveMaxRunTTL(t *testing.T, c *cluster, name string) {
	request := ivyOn("w")
	request.TTLSeconds = 3601
	_, err := c.Bot.CreateRun(t.Context(), request)
	assert.ErrorContains(t, err, name)
	request.TTLSeconds = 3600
	s := c.EmptySandbox(request)
	assert.WithinDuration(t, s.CreatedAt.Add(time.Hour), s.ExpiresAt, time.Second)
	_, err = c.Bot.RenewRun(t.Context(), s.ID, api.Renew{TTLSeconds: 3601})
	assert.ErrorContains(t, err, name)
	_, err = c.Bot.RenewRun(t.Context(), s.ID, api.Renew{TTLSeconds: 3600})
	assert.NoError(t, err)
}
