//go:build linux

package faults

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

// databaseProxy is a TCP relay before PostgreSQL, which a test can disconnect.
type databaseProxy struct {
	url string // the database's, through the relay

	mu     sync.Mutex
	down   bool
	silent bool // while down, connections stay open and nothing is answered
	conns  []net.Conn
}

func newDatabaseProxy(t *testing.T) *databaseProxy {
	address, err := url.Parse(storetest.PostgresURL(t))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := address.Host
	address.Host = listener.Addr().String()
	db := &databaseProxy{url: address.String()}
	t.Cleanup(func() {
		listener.Close()
		db.disconnect(false)
	})
	go func() {
		for {
			door, err := listener.Accept()
			if err != nil {
				return
			}
			go db.forward(door, server)
		}
	}()
	return db
}

func (db *databaseProxy) forward(door net.Conn, server string) {
	defer door.Close()
	database, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer database.Close()
	db.mu.Lock()
	db.conns = append(db.conns, door, database)
	db.mu.Unlock()
	go func() {
		defer door.Close()
		_, _ = io.Copy(proxyWriter{db, door}, database)
	}()
	_, _ = io.Copy(proxyWriter{db, database}, door)
}

type proxyWriter struct {
	databaseProxy *databaseProxy
	to            io.Writer
}

func (e proxyWriter) Write(p []byte) (int, error) {
	e.databaseProxy.mu.Lock()
	down, silent := e.databaseProxy.down, e.databaseProxy.silent
	e.databaseProxy.mu.Unlock()
	switch {
	case down && silent:
		return len(p), nil
	case down:
		return 0, net.ErrClosed
	}
	return e.to.Write(p)
}

// disconnect takes the database away, and returns the function that brings it back.
func (db *databaseProxy) disconnect(silently bool) (reconnect func()) {
	set := func(down, silent bool) {
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.down, db.silent = down, silent; !silent {
			for _, conn := range db.conns {
				conn.Close()
			}
			db.conns = nil
		}
	}
	set(true, silently)
	return func() { set(false, false) }
}

// retryPush pushes until the door has got over a fault. Each refusal on the way must say that a retry helps.
func (c *cluster) retryPush(s *doortest.Sandbox) (refusals int) {
	c.T.Helper()
	c.eventually("the push goes through", func() bool {
		a := tryPush(s)
		if a.err != nil {
			refusals++
			a.requireUnavailable(c.T, "")
		}
		return a.err == nil
	})
	require.Equal(c.T, s.Head(), c.Tip(s.Branch))
	return refusals
}

func TestDatabaseDown(t *testing.T) {
	t.Parallel()
	runConcurrently(t, map[string]bool{"cut": false, "silent": true}, func(t *testing.T, silently bool) {
		db := newDatabaseProxy(t)
		c := startCluster(t, options{database: db.url, config: doortest.RecordAll})
		n, s := c.nodes[0], c.Sandbox("w")
		first := s.Commit("Foreign", doortest.AsRaj)
		s.Push()
		second := s.Commit("Work")
		// This one was let in while the database was there.
		n.awaitQuarantined(0)
		underWay := n.push(s, first, second, s.Pack("HEAD", "^"+first)).sendAllBut(1)
		n.awaitQuarantined(1)

		reconnect := db.disconnect(silently)
		response, push := inBackground(underWay.finish), pushInBackground(s)
		rewrite := inBackground(func() error { _, err := c.rewrite(s); return err })
		create := inBackground(func() error {
			_, err := c.Bot.CreateRun(t.Context(), ivyOn("other"))
			return err
		})
		status, text := n.get("/readyz")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, text, "database")
		status, _ = n.get("/healthz")
		assert.Equal(t, http.StatusOK, status)
		assert.Contains(t, await(t, "the answer", response), "ng refs/heads/w unavailable: the door's database")
		await(t, "the push", push).requireUnavailable(t, "database")
		requireUnavailable(t, await(t, "the rewrite", rewrite))
		requireUnavailable(t, await(t, "the creation", create))
		assert.Equal(t, 1, c.Count(fakegithub.Push), "something went upstream with no stored verdict")

		reconnect()
		c.eventually("the door is ready", n.ready)
		c.retryPush(s)
		_, err := c.rewrite(s)
		require.NoError(t, err)
		n.awaitCleanCache()
	})
}

func TestDatabaseGoesDownWhileUpstreamApplies(t *testing.T) {
	t.Parallel()
	db := newDatabaseProxy(t)
	c := startCluster(t, options{database: db.url})
	s := c.Sandbox("w")
	id := s.Commit("Work")
	reconnects := make(chan func(), 1)
	c.intercept(fakegithub.Push, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(w, request)
		reconnects <- db.disconnect(false) // the answer's end has yet to be sent
	})
	s.Push()
	assert.Equal(t, id, c.Tip("w"))
	await(t, "the push", reconnects)()
	records := c.checkAudit()
	assert.Equal(t, "settled later: upstream shows it", records[len(records)-1].OutcomeReason)
}
