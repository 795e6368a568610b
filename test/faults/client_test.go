//go:build linux

package faults

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const inFlight = "gitdoor_pushes_in_flight"

func (n *node) awaitInFlight(pushes float64) {
	n.cluster.eventually("so many pushes are in flight", func() bool { return n.metrics()[inFlight] == pushes })
}

func TestClientStallsMidUpload(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: shortStallConfig})
	n := c.nodes[0]
	silent, err := net.Dial("tcp", n.listen)
	require.NoError(t, err)
	defer silent.Close()
	stalled := c.startPush(c.EmptySandbox(ivyOn("w")))

	assert.Contains(t, stalled.response(), "ng refs/heads/w unavailable: the upload stalled")
	assert.NoError(t, await(t, "the door to hang up", inBackground(func() error { _, err := io.Copy(io.Discard, silent); return err })))
	n.awaitInFlight(0)
	n.awaitCleanCache()
	assert.Zero(t, c.Count(fakegithub.Push))
}

func TestUnfinishedUploadDoesNotHoldTheBranch(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{config: "limits: {stall_timeout: 10m}"})
	n, s := c.nodes[0], c.Sandbox("w")
	s.Commit("Work")
	unfinished := n.pushHead(s).sendAllBut(30)
	defer unfinished.Close()
	n.awaitQuarantined(1)

	s.Push()
	n.awaitInFlight(1)
}

func TestClientVanishes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	n := c.nodes[0]
	outcome := func(s *doortest.Sandbox) api.Outcome {
		n.awaitInFlight(0)
		var records []api.Record
		c.eventually("the push is audited", func() bool {
			records = c.Records(api.AuditFilter{Run: s.ID, Kind: api.KindPush})
			return len(records) > 0
		})
		n.awaitCleanCache()
		return records[0].Outcome
	}

	uploading := c.Sandbox("uploading")
	uploading.Commit("Work")
	u := n.pushHead(uploading).sendAllBut(30)
	n.awaitQuarantined(1)
	u.Close()
	assert.Equal(t, api.NotForwarded, outcome(uploading))

	judged := c.Sandbox("judged")
	judged.Commit("Work")
	c.moveMain()
	fetching, release := c.hold(fakegithub.Fetch)
	u = n.pushHead(judged).sendAllBut(0)
	await(t, "the fetch", fetching)
	n.awaitInFlight(1)
	u.Close()
	assert.Equal(t, api.NotForwarded, outcome(judged))
	release()
	assert.Zero(t, c.Count(fakegithub.Push))

	// Once its verdict is stored, a push is seen through.
	forwarded := c.Sandbox("forwarded")
	id := forwarded.Commit("Work")
	sent, release := c.hold(fakegithub.Push)
	u = n.pushHead(forwarded).sendAllBut(0)
	await(t, "the push", sent)
	u.Close()
	require.True(t, n.ready())
	release()
	assert.Equal(t, api.Applied, outcome(forwarded))
	assert.Equal(t, id, c.Tip("forwarded"))

	uploading.Push()
	judged.Push()
}

func TestClientStopsReadingAClone(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{process: true, config: shortStallConfig})
	const size = 12 << 20 // more than the sockets between hold
	tip := c.Maya.With("GIT_CONFIG_PARAMETERS='core.compression=0'").CommitFile("big.bin", randomBytes(1, size), "Add a big file")
	c.Maya.Git("-c", "core.compression=0", "push", "-q", "origin", "main")
	n, s := c.nodes[0], c.EmptySandbox(ivyOn("w"))
	n.awaitIdle()
	u := n.post(s, gitwire.UploadPack, fetchRequest(tip)).sendAllBut(0)
	_, err := io.CopyN(io.Discard, u, 1)
	require.NoError(t, err)

	// A door that still served the client would not exit.
	n.stop()
	read, _ := io.Copy(io.Discard, u)
	assert.Less(t, read, int64(size))
}

func fetchRequest(want string) []byte {
	request := append(gitwire.Appendf(nil, "command=fetch\n"), "0001"...)
	return append(gitwire.Appendf(gitwire.Appendf(request, "want %s\n", want), "done\n"), gitwire.Flush...)
}

func TestSIGTERMLetsWorkFinish(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{process: true, config: doortest.RecordAll})
	n := c.nodes[0]
	uploading, forwarded, rewritten := c.Sandbox("uploading"), c.Sandbox("forwarded"), c.Sandbox("rewritten")
	rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	uploading.Commit("Work")
	forwarded.Commit("Work")

	sent, release := c.hold(fakegithub.Push)
	push, rewrite := pushInBackground(forwarded), inBackground(func() error { _, err := c.rewrite(rewritten); return err })
	await(t, "one write", sent)
	await(t, "the other", sent)
	u := n.pushHead(uploading).sendAllBut(30)
	n.awaitInFlight(2)
	c.moveMain() // the upload will need the mirror to fetch

	n.current.Load().terminate()
	c.eventually("the door is unready", func() bool { return !n.ready() })
	require.False(t, n.current.Load().hasExited())
	release()
	assert.Contains(t, u.finish(), okStatus(uploading))
	a := await(t, "the push", push)
	assert.NoError(t, a.err, a.out)
	assert.NoError(t, await(t, "the rewrite", rewrite))
	n.awaitExit()
	n.awaitCleanCache()
	assert.Len(t, c.moves(), 3)
}

func TestPrewarmGatesReadiness(t *testing.T) {
	t.Parallel()
	c := newCluster(t, options{config: "prewarm: [acme/api]"})
	fetching, release := c.hold(fakegithub.Fetch)
	n := c.nodes[0]
	n.start()
	await(t, "the fetch", fetching)
	status, text := n.get("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, text, "prewarm")
	status, _ = n.get("/healthz")
	assert.Equal(t, http.StatusOK, status)
	release()
	c.eventually("the door is ready", n.ready)
	assert.Positive(t, n.metrics()["gitdoor_mirror_bytes"])

	// With GitHub down, no door would be left if each waited for it.
	up := c.GitHub.Intercept(failWith(http.StatusServiceUnavailable))
	n.restart()
	c.eventually("the door is ready without GitHub", n.ready)
	up()
	s := c.Sandbox("w")
	s.Commit("Work")
	s.Push()
}
