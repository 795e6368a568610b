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

// balancer sends each request to the next door, and overhears the answers.
type balancer struct {
	*httptest.Server
	rig   *rig
	admin bool
	turn  atomic.Int64
	only  atomic.Pointer[node] // if set, the one door that gets requests
}

func (r *rig) balance(admin bool) *balancer {
	b := &balancer{rig: r, admin: admin}
	b.Server = httptest.NewServer(b)
	r.T.Cleanup(b.Close)
	return b
}

// pin sends every request to one door, or with nil to each in turn again.
func (r *rig) pin(n *node) {
	r.git.only.Store(n)
	r.admin.only.Store(n)
}

func (b *balancer) next() *life {
	if n := b.only.Load(); n != nil {
		return n.life.Load()
	}
	nodes, turn := b.rig.nodes, int(b.turn.Add(1))
	for i := range nodes {
		if l := nodes[(turn+i)%len(nodes)].life.Load(); l != nil && !l.unreachable.Load() {
			return l
		}
	}
	return nil
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	l := b.next()
	if err != nil || l == nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if _, credential, ok := strings.Cut(r.Header.Get("Authorization"), " "); ok {
		b.rig.exposed.mark(credential)
	}
	target, _ := url.Parse(l.url)
	if b.admin {
		target, _ = url.Parse(l.adminURL)
	}
	var heard bytes.Buffer
	status := 0
	defer func() {
		switch {
		case !b.admin:
			b.rig.exposed.add(toSandbox, heard.String())
		case r.Method == http.MethodPost && status/100 == 2 && runToken.Match(heard.Bytes()): // a lease
			b.rig.exposed.mark(runToken.FindString(heard.String()))
		default:
			b.rig.exposed.add(toBot, heard.String())
		}
	}()
	proxy := httputil.ReverseProxy{
		Transport: unpooled.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) },
		ModifyResponse: func(response *http.Response) error {
			status = response.StatusCode
			response.Body = struct {
				io.Reader
				io.Closer
			}{io.TeeReader(response.Body, &heard), response.Body}
			return response.Header.Write(&heard)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, syscall.ECONNREFUSED) {
				l.unreachable.Store(true)
			}
			panic(http.ErrAbortHandler)
		},
	}
	proxy.ServeHTTP(w, r)
}
