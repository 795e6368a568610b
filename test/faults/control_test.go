//go:build linux

package faults

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// attempt is one push of a crowd.
type attempt struct {
	pushResult
	began time.Time
}

// crowd is runs that push, one commit after another, until they are stopped.
type crowd struct {
	mu       sync.Mutex
	attempts []attempt
	stop     func()
}

func (c *cluster) startCrowd(runs int) *crowd {
	c.GitHub.SetRateLimit(1_000_000, time.Hour)
	var sandboxes []*doortest.Sandbox
	for i := range runs {
		sandboxes = append(sandboxes, c.Sandbox(policy.Branch(fmt.Sprint("run", i))))
	}
	var working sync.WaitGroup
	stopped := make(chan struct{})
	crowd := &crowd{stop: sync.OnceFunc(func() {
		close(stopped)
		working.Wait()
	})}
	c.T.Cleanup(crowd.stop)
	for _, s := range sandboxes {
		working.Go(func() {
			for {
				s.Git("commit", "-q", "--allow-empty", "-m", "Go on with "+string(s.Branch))
				began := time.Now()
				result := tryPush(s)
				crowd.mu.Lock()
				crowd.attempts = append(crowd.attempts, attempt{result, began})
				crowd.mu.Unlock()
				select {
				case <-stopped:
					return
				case <-time.After(50 * time.Millisecond):
				}
			}
		})
	}
	c.eventually("the crowd is pushing", func() bool { return len(crowd.since(time.Time{})) >= runs })
	return crowd
}

// since returns the pushes that began after a moment, and have ended.
func (c *crowd) since(moment time.Time) (attempts []attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.attempts {
		if a.began.After(moment) {
			attempts = append(attempts, a)
		}
	}
	return attempts
}

func TestFreezeStopsEveryDoorWithinASecond(t *testing.T) {
	t.Parallel()
	runs := shortOrLong(4, 200)
	c := startCluster(t, options{doors: 2, process: true, database: storetest.PostgresURL(t)})
	crowd := c.startCrowd(runs)
	freeze, err := c.OnCall.Freeze(t.Context(), api.CreateFreeze{Reason: "An incident"})
	require.NoError(t, err)
	deadline := freeze.CreatedAt.Add(time.Second)
	c.eventually("each run has tried again", func() bool { return len(crowd.since(deadline)) >= 2*runs })
	crowd.stop()
	for _, a := range crowd.since(deadline) {
		require.Error(t, a.err, a.out)
		require.Contains(t, a.out, "frozen")
	}
	var last time.Time
	for _, record := range c.Records(api.AuditFilter{Kind: api.KindPush, Verdict: policy.Accepted, Limit: 1}) {
		if record.Time.After(last) {
			last = record.Time
		}
	}
	assert.True(t, last.Before(deadline), "a verdict was stored at %s", last)
	t.Logf("%d runs; the last accepted verdict is dated %s after the freeze; %d later pushes were all refused",
		runs, last.Sub(freeze.CreatedAt).Round(time.Millisecond), len(crowd.since(deadline)))

	c.nodes[0].restart()
	_, err = c.Bot.CreateRun(t.Context(), ivyOn("late"))
	assert.Equal(t, policy.Frozen, api.CodeOf(err))
}

func TestEndingManyRunsAtOnce(t *testing.T) {
	t.Parallel()
	for _, pushing := range shortOrLong([]int{2}, []int{2, 200}) {
		t.Run(fmt.Sprint(pushing, " pushing"), func(t *testing.T) { endManyRuns(t, pushing) })
	}
}

func endManyRuns(t *testing.T, pushing int) {
	runs := shortOrLong(70, 1000) // more than the store ends in one statement
	c := startCluster(t, options{doors: 2, process: true, database: storetest.PostgresURL(t)})
	c.GitHub.SetRateLimit(1_000_000, time.Hour)
	for i := range runs - pushing {
		_, err := c.Bot.CreateRun(t.Context(), ivyOn(policy.Branch(fmt.Sprint("idle", i))))
		require.NoError(t, err)
	}
	crowd := c.startCrowd(pushing)
	began := time.Now()
	ended, err := c.OnCall.EndRuns(t.Context(), api.EndRuns{All: true})
	require.NoError(t, err)
	done := time.Now()
	t.Logf("%d runs, %d of them pushing, were ended in %s", runs, pushing, done.Sub(began).Round(time.Millisecond))
	assert.Len(t, ended.Runs, runs)
	c.eventually("each run has tried again", func() bool { return len(crowd.since(done)) >= pushing })
	for _, a := range crowd.since(done) {
		require.Contains(t, a.out, "run-ended")
	}
}

// writeCertificate writes door.crt and door.key, signed by themselves.
func writeCertificate(t *testing.T, dir string, expiry time.Time) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: expiry}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	for name, block := range map[string]*pem.Block{
		"door.crt": {Type: "CERTIFICATE", Bytes: certificate},
		"door.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

func (n *node) servedExpiry() time.Time {
	connection, err := tls.Dial("tcp", n.listen, trustAnyDoor)
	require.NoError(n.cluster.T, err)
	defer connection.Close()
	return connection.ConnectionState().PeerCertificates[0].NotAfter
}

// hangUp sends SIGHUP, and waits until the log has these words once more.
func (n *node) hangUp(words string) {
	before := strings.Count(n.log(), words)
	require.NoError(n.cluster.T, n.current.Load().process.Signal(syscall.SIGHUP))
	n.cluster.eventually("the log says "+words, func() bool { return strings.Count(n.log(), words) > before })
}

func TestReloadsFailNoPush(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expiry := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	writeCertificate(t, dir, expiry)
	withTLS := fmt.Sprintf("tls: {cert_file: %s/door.crt, key_file: %[1]s/door.key}\n", dir)
	c := startCluster(t, options{doors: 2, process: true, database: storetest.PostgresURL(t), config: withTLS})
	crowd := c.startCrowd(shortOrLong(3, 200))
	reload := func(config, words string) {
		c.config = withTLS + config
		for _, n := range c.nodes {
			n.configure()
			n.hangUp(words)
		}
	}
	const changed, unchanged = "the config was reloaded", "nothing has changed"
	reloads := shortOrLong(8, 100)
	for i := range reloads / 4 {
		branch := policy.Branch(fmt.Sprint("closed", i))
		reload(fmt.Sprintf("repos: {acme/api: {policy: {protected_branches: [%s]}}}\nlimits: {max_pushes: %d, queue_timeout: 5m}", branch, 60+i), changed)
		reload("policy: {author: [", unchanged)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "door.key"), []byte("half written"), 0o600))
		reload("", unchanged)
		_, err := c.Bot.CreateRun(t.Context(), ivyOn(branch))
		require.Error(t, err, "the last good config protects it")
		require.Equal(t, expiry, c.nodes[0].servedExpiry())

		expiry = expiry.Add(time.Hour)
		writeCertificate(t, dir, expiry)
		reload("limits: {queue_timeout: 5m}", changed)
		_, err = c.Bot.CreateRun(t.Context(), ivyOn(branch))
		require.NoError(t, err)
		for _, n := range c.nodes {
			require.Equal(t, expiry, n.servedExpiry())
			require.EqualValues(t, expiry.Unix(), n.metrics()[`gitdoor_certificate_expiry_timestamp_seconds{listener="listen"}`])
		}
	}
	reload("prewarm: [acme/api]", `"keys":["prewarm"]`)
	crowd.stop()
	for _, a := range crowd.attempts {
		assert.NoError(t, a.err, a.out)
	}
	t.Logf("%d pushes went through %d reloads of each door", len(crowd.attempts), reloads)
}

func TestHealthListenerSaysNoBeforeTheDoorCloses(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	c := startCluster(t, options{config: "shutdown_delay: 3s\nhealth_listen: " + address})
	status := func(path string) int {
		response, err := noKeepAliveClient.Get("http://" + address + path)
		require.NoError(t, err)
		response.Body.Close()
		return response.StatusCode
	}
	c.eventually("the door is ready", func() bool { return status("/readyz") == http.StatusOK })
	assert.Equal(t, http.StatusOK, status("/metrics"))
	assert.Equal(t, http.StatusNotFound, status("/v1/runs"))
	assert.Equal(t, http.StatusNotFound, status("/audit"))
	go c.nodes[0].current.Load().terminate()
	c.eventually("the door is not ready", func() bool { return status("/readyz") == http.StatusServiceUnavailable })
	assert.Equal(t, http.StatusOK, status("/healthz"))
	c.nodes[0].awaitExit()
}
