//go:build linux

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestSharesOfOneDoor(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: "limits: {stall_timeout: 10m}"})
	n := c.nodes[0]

	t.Run("ending a run cuts its requests, and no other's", func(t *testing.T) {
		ending, other := c.EmptySandbox(ivyOn("ending")), c.EmptySandbox(ivyOn("other"))
		fetch := n.post(ending, gitwire.UploadPack, fetchRequest(c.Tip("main"))).sendAllBut(5)
		push, otherPush := c.startPush(ending), c.startPush(other)
		n.awaitQuarantined(2)
		ending.End()
		assert.Contains(t, fetch.response(), "has ended")
		assert.Contains(t, push.response(), "ng refs/heads/ending run-ended: ")
		assert.Equal(t, policy.RunEnded, c.Records(api.AuditFilter{Run: ending.ID, Kind: api.KindPush})[0].Code)
		otherPush.requireApplied()
	})
	t.Run("an ended run's tries are short, and then counted", func(t *testing.T) {
		s := c.EmptySandbox(ivyOn("ended"))
		s.End()
		request := gzipped(pushOfManyRefs(c.Tip("main")), true)
		const tries = 12
		for range tries {
			s.Post(gitwire.ReceivePack, request, "Content-Encoding", "gzip")
		}
		recorded := c.Records(api.AuditFilter{Run: s.ID, Kind: api.KindPush})
		text, err := json.Marshal(recorded)
		require.NoError(t, err)
		assert.Less(t, len(text), 64<<10)
		n.restart()
		counted := 0
		for _, record := range c.Records(api.AuditFilter{Run: s.ID, Kind: api.KindRun}) {
			var count int
			_, _ = fmt.Sscanf(record.Reason, "refused past the run's share of the log: %d run-ended", &count)
			counted += count
		}
		assert.Positive(t, counted)
		assert.Equal(t, tries, len(recorded)+counted)
	})
	t.Run("900 tags are refused in a whole, short answer", func(t *testing.T) {
		s := c.Sandbox("tags")
		var script strings.Builder
		for i := range 900 {
			fmt.Fprintf(&script, "create refs/tags/%s%d %s\n", strings.Repeat("v", 60), i, s.Base)
		}
		s.Input(script.String()).Git("update-ref", "--stdin")
		out := s.Refused(policy.RefNotAllowed, "--tags", "origin")
		assert.Equal(t, 900, strings.Count(out, "[remote rejected]"))
		assert.Equal(t, 10, strings.Count(out, "(ref-not-allowed: "))
		assert.Contains(t, out, "gitdoor: 900 refs were refused")
	})
	t.Run("git shows why a replaced token or another repository is refused", func(t *testing.T) {
		s := c.EmptySandbox(ivyOn("replaced"))
		out, _ := s.Try("ls-remote", c.URL+"/pre-commit/hooks.git")
		assert.Contains(t, out, "public_reads")
		_, err := c.Bot.RenewRun(t.Context(), s.ID, api.Renew{RotateToken: true})
		require.NoError(t, err)
		out, _ = s.Try("ls-remote", s.RemoteURL)
		assert.Contains(t, out, "if it was replaced, use the new one")
	})
	t.Run("50 clones at once by one run", func(t *testing.T) {
		s := c.EmptySandbox(ivyOn("build"))
		var clones sync.WaitGroup
		for i := range 50 {
			clones.Go(func() {
				out, err := s.Try("clone", "-q", "--bare", "--template=", s.RemoteURL, fmt.Sprint(i))
				assert.NoError(t, err, out)
			})
		}
		clones.Wait()
	})
	t.Run("made-up old ids are rationed", func(t *testing.T) {
		s := c.EmptySandbox(ivyOn("stale"))
		var p packBuilder
		tip := p.commit(s, p.file("x"), "", 0)
		before, start := c.Count(fakegithub.Push), time.Now()
		for i := range 13 {
			s.RawPush(fmt.Sprintf("%040x", 1+i), tip, p.Bytes())
		}
		// Each costs over 25 calls, of 300 at once and 5 a second, and the last may be owed.
		allowed := 1 + (300+5*time.Since(start).Seconds())/26
		assert.LessOrEqual(t, float64(c.Count(fakegithub.Push)-before), allowed)
	})
	t.Run("a client that hangs up at the branch's lock is audited as that", func(t *testing.T) {
		s := c.EmptySandbox(ivyOn("hangup"))
		arrived, release := c.hold(fakegithub.Push)
		resolved := c.Metric("gitdoor_pack_bytes_count") + 2
		first := c.startPush(s)
		first.sendAllBut(0)
		await(t, "the first push", arrived)
		second := c.startPush(s).sendAllBut(0)
		c.eventually("both are resolved", func() bool { return c.Metric("gitdoor_pack_bytes_count") >= resolved })
		second.Close()
		c.eventually("it is audited", func() bool { return c.Last(api.KindPush).Verdict == policy.Refused })
		assert.Contains(t, c.Last(api.KindPush).Reason, "the client hung up")
		release()
		first.requireApplied()
	})
}

func TestWaitingForAMirrorHoldsNoSlot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: "limits: {max_pushes: 1, queue_timeout: 10m, stall_timeout: 10m}"})
	n := c.nodes[0]
	c.addRepo("acme/cold")
	cold := c.EmptySandbox(api.CreateRun{Repo: "acme/cold", Branch: "w", Requester: stage.Ivy})
	warm := c.EmptySandbox(ivyOn("w"))
	c.eventually("both are repacked", func() bool { return c.Metric("gitdoor_mirror_repack_seconds_count") >= 2 })
	dirs, _ := filepath.Glob(filepath.Join(n.CacheDir, "mirrors", fmt.Sprint(cold.RepoID, "-*")))
	require.NoError(t, os.RemoveAll(dirs[0]))

	arrived, release := c.hold(fakegithub.Fetch)
	waiting := c.startPush(cold)
	waiting.sendAllBut(0)
	await(t, "the cold mirror's fetch", arrived)
	c.startPush(warm).requireApplied()
	release()
	waiting.requireApplied()
}

func TestWhatWasPushedOverDoesNotBanARepository(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: "limits: {max_mirror_bytes: 250KiB}"})
	s := c.Sandbox("w")
	s.Commit("Work")
	for i := range 6 {
		s.CommitFile("big.bin", randomBytes(byte(i), 100<<10), "Work", "--amend")
		s.Push("--force")
	}
	assert.Positive(t, c.Metric(`gitdoor_mirror_discards_total{reason="evicted"}`))
}

func TestACutFetchLeavesNothingInTheMirror(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	c.Maya.CommitFile("big.bin", randomBytes(1, 1<<20), "Add a big file")
	c.Maya.Git("push", "-q", "origin", "main")
	c.intercept(fakegithub.Fetch, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, request)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		panic(http.ErrAbortHandler)
	})
	s := c.EmptySandbox(ivyOn("w"))
	assert.Contains(t, c.startPush(s).finish(), "ng refs/heads/w unavailable: ")
	c.nodes[0].awaitCleanCache()
	assert.Less(t, diskUsed(filepath.Join(c.CacheDir, "mirrors")), int64(1<<10))
}

func TestTheDrainIsBoundedAndLogged(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.EmptySandbox(ivyOn("w"))
	c.reconfigure("limits: {stall_timeout: 2s}")
	n := c.nodes[0]
	push := c.startLongPush(s)
	n.awaitQuarantined(1)
	go n.current.Load().terminate()
	assert.Contains(t, push.sendSlowlyUntil(inBackground(push.response)), "the door is shutting down")
	n.awaitExit()
	assert.Contains(t, n.log(), "cutting the requests that did not finish")
}

func TestADeletedDatabaseStopsPushes(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{"", "-wal"} {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.Commit("Work")
		require.NoError(t, os.Remove(filepath.Join(w.DataDir, store.FileName+suffix)))
		tryPush(s).requireUnavailable(t, "database")
		assert.Empty(t, w.Tip("w"))
		status, _ := w.HTTP(http.MethodGet, w.AdminURL+"/readyz", "", nil)
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, w.Log(), "was deleted or replaced under the door")
	}
}
