package httpx

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// Connections bounds the connections of one server, so that clients cannot use up its
// descriptors. Each new one past the bound closes the one that has gone longest
// without a handler at work, whether it is silent, half sent or kept alive. In a flood
// it first waits until that one has had timeToAsk, and the kernel's queue holds the rest.
type Connections struct {
	max int

	mu   sync.Mutex
	open map[net.Conn]*list.Element // its place in idle, or nil while a handler runs
	idle list.List                  // of idleConn, oldest first
	busy int
}

// timeToAsk is how long a new connection is safe, for its request to arrive and be read.
const timeToAsk = 250 * time.Millisecond

type idleConn struct {
	conn  net.Conn
	since time.Time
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
		defer func() { c.endRequest(conn, w.Header().Get("Connection") == "close") }()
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

// add is called by the loop that accepts connections, so its waiting holds up the next.
func (c *Connections) add(conn net.Conn) {
	for !c.tryAdd(conn) {
		time.Sleep(time.Millisecond)
	}
}

func (c *Connections) tryAdd(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) >= c.max {
		oldest := c.idle.Front()
		if oldest == nil {
			_ = conn.Close() // every connection is being served
			return true
		}
		idle := oldest.Value.(idleConn)
		if time.Since(idle.since) < timeToAsk {
			return false
		}
		c.close(idle.conn)
	}
	c.open[conn] = c.idle.PushBack(idleConn{conn, time.Now()})
	return true
}

// close needs c.mu.
func (c *Connections) close(conn net.Conn) {
	c.remove(conn)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing the TLS connection would wait for its peer
	}
	_ = conn.Close()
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

// endRequest makes a connection whose request was turned away the first to be closed.
func (c *Connections) endRequest(conn net.Conn, turnedAway bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy--
	_, isOpen := c.open[conn]
	switch {
	case !isOpen:
	case turnedAway:
		c.open[conn] = c.idle.PushFront(idleConn{conn: conn})
	default:
		c.open[conn] = c.idle.PushBack(idleConn{conn, time.Now()})
	}
}
