package httpx

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// Connections bounds the connections of one server, so that clients cannot use up its
// descriptors. Each new one past the bound closes the one that has gone longest
// without a handler at work, whether it is silent, half sent or kept alive.
type Connections struct {
	max int

	mu   sync.Mutex
	open map[net.Conn]*list.Element // its place in idle, or nil while a handler runs
	idle list.List                  // of net.Conn, oldest first
	busy int
}

type connKey struct{}

// LimitConnections sets the server's ConnContext and ConnState, and wraps its Handler.
func LimitConnections(server *http.Server, maxConnections int) *Connections {
	c := &Connections{max: maxConnections, open: map[net.Conn]*list.Element{}}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		c.add(conn)
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.remove(conn)
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(net.Conn)
		c.beginRequest(conn)
		defer c.endRequest(conn)
		next.ServeHTTP(w, r)
	})
	return c
}

// Busy returns how many requests are being handled.
func (c *Connections) Busy() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.busy
}

func (c *Connections) add(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[conn] = c.idle.PushBack(conn)
	if len(c.open) <= c.max {
		return
	}
	oldest := c.idle.Front().Value.(net.Conn)
	c.remove(oldest)
	if secure, ok := oldest.(*tls.Conn); ok {
		oldest = secure.NetConn() // closing the TLS connection would wait for its peer
	}
	_ = oldest.Close()
}

// remove needs c.mu.
func (c *Connections) remove(conn net.Conn) {
	if place := c.open[conn]; place != nil {
		c.idle.Remove(place)
	}
	delete(c.open, conn)
}

func (c *Connections) beginRequest(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy++
	if place := c.open[conn]; place != nil {
		c.idle.Remove(place)
		c.open[conn] = nil
	}
}

func (c *Connections) endRequest(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy--
	if _, isOpen := c.open[conn]; isOpen {
		c.open[conn] = c.idle.PushBack(conn)
	}
}
