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
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const inFlight = "gitdoor_pushes_in_flight"

func (n *node) awaitInFlight(pushes float64) {
	n.rig.eventually("so many pushes are in flight", func() bool { return n.metrics()[inFlight] == pushes })
}

func TestClientStallsMidUpload(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: stallsSoon})
	n, s := r.nodes[0], r.Sandbox("w")
	s.Commit("Work")
	mute, err := net.Dial("tcp", n.listen)
	require.NoError(t, err)
	defer mute.Close()
	stalled := n.pushHead(s).sendAllBut(30)
	n.awaitQuarantined(1)

	s.Push() // a slow upload does not hold the branch
	assert.Contains(t, stalled.answer(), "ng refs/heads/w unavailable: the upload stalled")
	assert.NoError(t, await(t, "the door to hang up", behind(func() error { _, err := io.Copy(io.Discard, mute); return err })))
	n.awaitInFlight(0)
	n.awaitTidy()
	assert.Equal(t, 1, r.Count(fakegithub.Push))
}

func TestClientVanishes(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	n := r.nodes[0]
	outcome := func(s *doortest.Sandbox) api.Outcome {
		n.awaitInFlight(0)
		var records []api.Record
		r.eventually("the push is audited", func() bool {
			records = r.Records(api.AuditFilter{Run: s.ID, Kind: api.KindPush})
			return len(records) > 0
		})
		n.awaitTidy()
		return records[0].Outcome
	}

	uploading := r.Sandbox("uploading")
	uploading.Commit("Work")
	u := n.pushHead(uploading).sendAllBut(30)
	n.awaitQuarantined(1)
	u.Close()
	assert.Equal(t, api.NotForwarded, outcome(uploading))

	judged := r.Sandbox("judged")
	judged.Commit("Work")
	r.moveMain()
	fetching, release := r.hold(fakegithub.Fetch)
	u = n.pushHead(judged).sendAllBut(0)
	await(t, "the fetch", fetching)
	n.awaitInFlight(1)
	u.Close()
	assert.Equal(t, api.NotForwarded, outcome(judged))
	release()
	assert.Zero(t, r.Count(fakegithub.Push))

	// Once its verdict is stored, a push is seen through.
	forwarded := r.Sandbox("forwarded")
	id := forwarded.Commit("Work")
	sent, release := r.hold(fakegithub.Push)
	u = n.pushHead(forwarded).sendAllBut(0)
	await(t, "the push", sent)
	u.Close()
	require.True(t, n.ready())
	release()
	assert.Equal(t, api.Applied, outcome(forwarded))
	assert.Equal(t, id, r.Tip("forwarded"))

	uploading.Push()
	judged.Push()
}

func TestClientStopsReadingAClone(t *testing.T) {
	t.Parallel()
	r := start(t, setup{process: true, config: stallsSoon})
	const size = 12 << 20 // more than the sockets between hold
	tip := r.Maya.With("GIT_CONFIG_PARAMETERS='core.compression=0'").CommitFile("big.bin", noise(1, size), "Add a big file")
	r.Maya.Git("-c", "core.compression=0", "push", "-q", "origin", "main")
	n, s := r.nodes[0], r.EmptySandbox(ivyOn("w"))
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
	r := start(t, setup{process: true, config: doortest.RecordAll})
	n := r.nodes[0]
	uploading, forwarded, rewritten := r.Sandbox("uploading"), r.Sandbox("forwarded"), r.Sandbox("rewritten")
	rewritten.Commit("Foreign", doortest.AsRaj)
	rewritten.Push()
	uploading.Commit("Work")
	forwarded.Commit("Work")

	sent, release := r.hold(fakegithub.Push)
	push, rewrite := pushBehind(forwarded), behind(func() error { _, err := r.rewrite(rewritten); return err })
	await(t, "one write", sent)
	await(t, "the other", sent)
	u := n.pushHead(uploading).sendAllBut(30)
	n.awaitInFlight(2)
	r.moveMain() // the upload will need the mirror to fetch

	n.life.Load().shutDown()
	r.eventually("the door is unready", func() bool { return !n.ready() })
	require.False(t, n.life.Load().over())
	release()
	assert.Contains(t, u.finish(), landed(uploading))
	a := await(t, "the push", push)
	assert.NoError(t, a.err, a.out)
	assert.NoError(t, await(t, "the rewrite", rewrite))
	n.awaitExit()
	n.awaitTidy()
	assert.Len(t, r.moves(), 3)
}

func TestPrewarmGatesReadiness(t *testing.T) {
	t.Parallel()
	r := prepare(t, setup{config: "prewarm: [acme/api]"})
	fetching, release := r.hold(fakegithub.Fetch)
	n := r.nodes[0]
	n.start()
	await(t, "the fetch", fetching)
	status, text := n.get("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, text, "prewarm")
	status, _ = n.get("/healthz")
	assert.Equal(t, http.StatusOK, status)
	release()
	r.eventually("the door is ready", n.ready)
	assert.Positive(t, n.metrics()["gitdoor_mirror_bytes"])

	// With GitHub down, no door would be left if each waited for it.
	up := r.GitHub.Intercept(failWith(http.StatusServiceUnavailable))
	n.restart()
	r.eventually("the door is ready without GitHub", n.ready)
	up()
	s := r.Sandbox("w")
	s.Commit("Work")
	s.Push()
}
