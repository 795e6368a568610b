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

// cable is a TCP relay before PostgreSQL, which a test can pull.
type cable struct {
	url string // the database's, through the relay

	mu     sync.Mutex
	pulled bool
	silent bool // while pulled, connections stay open and nothing is answered
	conns  []net.Conn
}

func newCable(t *testing.T) *cable {
	address, err := url.Parse(storetest.PostgresURL(t))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := address.Host
	address.Host = listener.Addr().String()
	c := &cable{url: address.String()}
	t.Cleanup(func() {
		listener.Close()
		c.pull(false)
	})
	go func() {
		for {
			door, err := listener.Accept()
			if err != nil {
				return
			}
			go c.carry(door, server)
		}
	}()
	return c
}

func (c *cable) carry(door net.Conn, server string) {
	defer door.Close()
	database, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer database.Close()
	c.mu.Lock()
	c.conns = append(c.conns, door, database)
	c.mu.Unlock()
	go func() {
		defer door.Close()
		_, _ = io.Copy(cableEnd{c, door}, database)
	}()
	_, _ = io.Copy(cableEnd{c, database}, door)
}

type cableEnd struct {
	cable *cable
	to    io.Writer
}

func (e cableEnd) Write(p []byte) (int, error) {
	e.cable.mu.Lock()
	pulled, silent := e.cable.pulled, e.cable.silent
	e.cable.mu.Unlock()
	switch {
	case pulled && silent:
		return len(p), nil
	case pulled:
		return 0, net.ErrClosed
	}
	return e.to.Write(p)
}

// pull takes the database away, and returns the function that brings it back.
func (c *cable) pull(silently bool) (plug func()) {
	set := func(pulled, silent bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pulled, c.silent = pulled, silent; !silent {
			for _, conn := range c.conns {
				conn.Close()
			}
			c.conns = nil
		}
	}
	set(true, silently)
	return func() { set(false, false) }
}

// pushAgain pushes until the door has got over a fault. Each refusal on the way must say that a retry helps.
func (r *rig) pushAgain(s *doortest.Sandbox) (refusals int) {
	r.T.Helper()
	r.eventually("the push goes through", func() bool {
		a := tryPush(s)
		if a.err != nil {
			refusals++
			a.requireUnavailable(r.T, "")
		}
		return a.err == nil
	})
	require.Equal(r.T, s.Head(), r.Tip(s.Branch))
	return refusals
}

func TestDatabaseDown(t *testing.T) {
	t.Parallel()
	together(t, map[string]bool{"cut": false, "silent": true}, func(t *testing.T, silently bool) {
		c := newCable(t)
		r := start(t, setup{database: c.url, config: doortest.RecordAll})
		n, s := r.nodes[0], r.Sandbox("w")
		first := s.Commit("Foreign", doortest.AsRaj)
		s.Push()
		second := s.Commit("Work")
		// This one was let in while the database was there.
		n.awaitQuarantined(0)
		underWay := n.push(s, first, second, s.Pack("HEAD", "^"+first)).sendAllBut(1)
		n.awaitQuarantined(1)

		plug := c.pull(silently)
		answer, push := behind(underWay.finish), pushBehind(s)
		rewrite := behind(func() error { _, err := r.rewrite(s); return err })
		create := behind(func() error {
			_, err := r.Bot.CreateRun(t.Context(), ivyOn("other"))
			return err
		})
		status, text := n.get("/readyz")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, text, "database")
		status, _ = n.get("/healthz")
		assert.Equal(t, http.StatusOK, status)
		assert.Contains(t, await(t, "the answer", answer), "ng refs/heads/w unavailable: the door's database")
		await(t, "the push", push).requireUnavailable(t, "database")
		requireUnavailable(t, await(t, "the rewrite", rewrite))
		requireUnavailable(t, await(t, "the creation", create))
		assert.Equal(t, 1, r.Count(fakegithub.Push), "something went upstream with no stored verdict")

		plug()
		r.eventually("the door is ready", n.ready)
		r.pushAgain(s)
		_, err := r.rewrite(s)
		require.NoError(t, err)
		n.awaitTidy()
	})
}

func TestDatabaseGoesDownWhileUpstreamApplies(t *testing.T) {
	t.Parallel()
	c := newCable(t)
	r := start(t, setup{database: c.url})
	s := r.Sandbox("w")
	id := s.Commit("Work")
	plugs := make(chan func(), 1)
	r.on(fakegithub.Push, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(w, request)
		plugs <- c.pull(false) // the answer's end has yet to be sent
	})
	s.Push()
	assert.Equal(t, id, r.Tip("w"))
	await(t, "the push", plugs)()
	records := r.checkAudit()
	assert.Equal(t, "settled later: upstream shows it", records[len(records)-1].OutcomeReason)
}
