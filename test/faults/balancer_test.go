//go:build linux

package faults

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
)

// balancer sends each request to the next door, and keeps the responses for the search for secrets.
type balancer struct {
	*httptest.Server
	cluster *cluster
	admin   bool
	turn    atomic.Int64
	pinned  atomic.Pointer[node] // if set, the one door that gets requests
}

func (c *cluster) newBalancer(admin bool) *balancer {
	b := &balancer{cluster: c, admin: admin}
	b.Server = httptest.NewServer(b)
	c.T.Cleanup(b.Close)
	return b
}

// pin sends every request to one door, or with nil to each in turn again.
func (c *cluster) pin(n *node) {
	c.git.pinned.Store(n)
	c.admin.pinned.Store(n)
}

func (b *balancer) next() *instance {
	if n := b.pinned.Load(); n != nil {
		return n.current.Load()
	}
	nodes, turn := b.cluster.nodes, int(b.turn.Add(1))
	for i := range nodes {
		if inst := nodes[(turn+i)%len(nodes)].current.Load(); inst != nil && !inst.unreachable.Load() {
			return inst
		}
	}
	return nil
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	inst := b.next()
	if err != nil || inst == nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if _, credential, ok := strings.Cut(r.Header.Get("Authorization"), " "); ok {
		b.cluster.outputs.addCredential(credential)
	}
	target, _ := url.Parse(inst.url)
	if b.admin {
		target, _ = url.Parse(inst.adminURL)
	}
	var received bytes.Buffer
	status := 0
	defer func() {
		switch {
		case !b.admin:
			b.cluster.outputs.add(toSandbox, received.String())
		case r.Method == http.MethodPost && status/100 == 2 && runToken.Match(received.Bytes()): // a lease
			b.cluster.outputs.addCredential(runToken.FindString(received.String()))
		default:
			b.cluster.outputs.add(toBot, received.String())
		}
	}()
	proxy := httputil.ReverseProxy{
		Transport: noKeepAliveClient.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) },
		ModifyResponse: func(response *http.Response) error {
			status = response.StatusCode
			response.Body = struct {
				io.Reader
				io.Closer
			}{io.TeeReader(response.Body, &received), response.Body}
			return response.Header.Write(&received)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, syscall.ECONNREFUSED) {
				inst.unreachable.Store(true)
			}
			panic(http.ErrAbortHandler)
		},
	}
	proxy.ServeHTTP(w, r)
}
