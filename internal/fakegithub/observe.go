package fakegithub

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Kind is what a request is for.
type Kind string

// The kinds of request.
const (
	REST      Kind = "REST" // GraphQL too
	Advertise Kind = "advertise"
	LsRefs    Kind = "ls-refs"
	Fetch     Kind = "fetch"
	Probe     Kind = "probe" // the empty POST that git sends before a large push
	Push      Kind = "push"
	LFS       Kind = "LFS"
)

// Request is one request that the stand-in got. It is listed from its arrival,
// and each field is set before the client can see it.
type Request struct {
	Method, Path string
	Kind         Kind
	Status       int // 0 while unanswered
	BytesOut     int64
}

const maxRequests = 1 << 16

// Requests returns the requests since the last reset, oldest first. Of more
// than 65,536 the older half is forgotten.
func (s *Server) Requests() []Request {
	defer s.locked()()
	requests := make([]Request, len(s.requests))
	for i, r := range s.requests {
		requests[i] = *r
	}
	return requests
}

// ResetRequests forgets the requests so far.
func (s *Server) ResetRequests() {
	defer s.locked()()
	s.requests = nil
}

// Interceptor sees a request before its credential is checked. It may answer
// itself, stall, or act before and after next. panic(http.ErrAbortHandler) cuts
// the connection.
type Interceptor = func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Intercept puts a function in front of every request, and of earlier interceptors.
func (s *Server) Intercept(intercept Interceptor) (remove func()) {
	defer s.locked()()
	s.interceptors = append(s.interceptors, &intercept)
	return func() {
		defer s.locked()()
		s.interceptors = slices.DeleteFunc(s.interceptors, func(i *Interceptor) bool { return i == &intercept })
	}
}

type kindKey struct{}

// KindOf tells an Interceptor what its request is for.
func KindOf(r *http.Request) Kind {
	kind, _ := r.Context().Value(kindKey{}).(Kind)
	return kind
}

// observe logs, delays and intercepts each request.
func (s *Server) observe(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind, err := classify(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		logged := &Request{Method: r.Method, Path: r.URL.Path, Kind: kind}
		handler := routes
		s.mu.Lock()
		if len(s.requests) == maxRequests {
			s.requests = slices.Delete(s.requests, 0, maxRequests/2)
		}
		s.requests = append(s.requests, logged)
		for _, intercept := range s.interceptors {
			next := handler
			handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*intercept)(w, r, next) })
		}
		s.mu.Unlock()
		time.Sleep(time.Duration(s.delay.Load()))
		out := &recorder{w, s, logged}
		handler.ServeHTTP(out, r.WithContext(context.WithValue(r.Context(), kindKey{}, kind)))
		out.note(http.StatusOK, 0)
	})
}

// classify also takes gzip off a body, and reads that of a fetch into memory.
func classify(r *http.Request) (Kind, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding == "gzip" || encoding == "x-gzip" {
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return "", err
		}
		r.Body = body
		r.ContentLength = -1
		r.Header.Del("Content-Encoding")
	}
	switch path := r.URL.Path; {
	case strings.HasPrefix(path, "/api/v3/") || path == graphQLPath:
		return REST, nil
	case strings.HasSuffix(path, "/info/refs"):
		return Advertise, nil
	case strings.HasSuffix(path, "/"+receivePack) && r.ContentLength == int64(len("0000")):
		return Probe, nil
	case strings.HasSuffix(path, "/"+receivePack):
		return Push, nil
	case strings.HasSuffix(path, "/"+uploadPack):
		body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, 10<<20)) // http-backend's own limit
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		if bytes.Contains(body, []byte("command=ls-refs")) {
			return LsRefs, err
		}
		return Fetch, err
	case strings.Contains(path, "/info/lfs/") || strings.HasPrefix(path, storagePrefix):
		return LFS, nil
	}
	return REST, nil
}

type recorder struct {
	http.ResponseWriter
	server *Server
	logged *Request
}

func (w *recorder) note(status, written int) {
	defer w.server.locked()()
	if w.logged.Status < http.StatusOK {
		w.logged.Status = status
	}
	w.logged.BytesOut += int64(written)
}

func (w *recorder) WriteHeader(status int) {
	w.note(status, 0)
	w.ResponseWriter.WriteHeader(status)
}

func (w *recorder) Write(p []byte) (int, error) {
	w.note(http.StatusOK, len(p))
	return w.ResponseWriter.Write(p)
}

func (w *recorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *recorder) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// SetDelay puts the stand-in at a distance: each request costs one round trip,
// a new connection one more, and its TLS handshake another. Bandwidth is not limited.
func (s *Server) SetDelay(rtt time.Duration) { s.delay.Store(int64(rtt)) }

type distantListener struct {
	net.Listener
	server     *Server
	handshakes time.Duration
}

func (l distantListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if delay := time.Duration(l.server.delay.Load()); err == nil && delay > 0 {
		conn = distantConn{conn, time.Now().Add(l.handshakes * delay)}
	}
	return conn, err
}

// distantConn hears nothing until its handshakes would have ended.
type distantConn struct {
	net.Conn
	ready time.Time
}

func (c distantConn) Read(p []byte) (int, error) {
	time.Sleep(time.Until(c.ready))
	return c.Conn.Read(p)
}
