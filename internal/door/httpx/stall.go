package httpx

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

// ErrStalled is the cause with which an upstream call is cut.
var ErrStalled = errors.New("no byte moved within limits.stall_timeout")

// StallHandler fails each read of a request and each write of its answer that takes
// longer than limit, and ends the whole request after total. If the request's context
// is cancelled, reads fail at once with its cause, and each write has a moment left.
func StallHandler(next http.Handler, limit, total time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outer := r.Context()
		ctx, cancel := context.WithTimeout(outer, total)
		defer cancel()
		end, _ := ctx.Deadline()
		guard := &guardedWriter{ResponseWriter: w, control: http.NewResponseController(w), limit: limit, end: end}
		r = r.WithContext(ctx)
		if r.Body != http.NoBody {
			r.Body = &guardedBody{ReadCloser: r.Body, guard: guard}
			_ = guard.beforeRead() // The server reads what the handler leaves of a body before it answers.
		}
		stop := context.AfterFunc(outer, func() { guard.interrupt(context.Cause(outer)) })
		defer guard.finish()
		defer stop()
		next.ServeHTTP(guard, r)
	})
}

// lastWords is how long each write may take after an interruption.
const lastWords = 400 * time.Millisecond

type guardedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	end     time.Time

	mu          sync.Mutex // so that no new deadline undoes an interruption
	limit       time.Duration
	bodyLeft    bool
	interrupted error
	finished    bool // the connection may be serving another request
}

func (g *guardedWriter) Unwrap() http.ResponseWriter { return g.ResponseWriter }

func (g *guardedWriter) Write(p []byte) (int, error) {
	if err := g.beforeWrite(); err != nil {
		return 0, err
	}
	return g.ResponseWriter.Write(p)
}

func (g *guardedWriter) beforeWrite() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.control.SetWriteDeadline(time.Now().Add(g.limit))
}

func (g *guardedWriter) beforeRead() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.interrupted != nil {
		return g.interrupted
	}
	g.bodyLeft = true
	return g.control.SetReadDeadline(time.Now().Add(min(g.limit, time.Until(g.end))))
}

// afterRead returns what a read's error means.
func (g *guardedWriter) afterRead(err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case errors.Is(err, io.EOF):
		// The server keeps reading the connection, and would cancel the request at the deadline.
		g.bodyLeft = false
		_ = g.control.SetReadDeadline(time.Time{})
	case g.interrupted != nil && errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(g.interrupted, context.Canceled):
		return g.interrupted
	case err != nil && !time.Now().Before(g.end):
		// The body did not stall, but the request as a whole took too long.
		return context.DeadlineExceeded
	}
	return err
}

func (g *guardedWriter) interrupt(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.finished {
		return
	}
	g.interrupted = cause
	g.limit = lastWords
	if g.bodyLeft {
		_ = g.control.SetReadDeadline(time.Now())
	}
	_ = g.control.SetWriteDeadline(time.Now().Add(g.limit))
}

func (g *guardedWriter) finish() {
	_ = g.beforeWrite()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.finished = true
}

type guardedBody struct {
	io.ReadCloser
	guard *guardedWriter
	err   error
}

func (b *guardedBody) Read(p []byte) (int, error) {
	if b.err == nil {
		b.err = b.guard.beforeRead()
	}
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	b.err = b.guard.afterRead(err)
	return n, b.err
}

// StallTransport cuts a call during which no byte moves, either way, for Limit.
type StallTransport struct {
	Base  http.RoundTripper
	Limit time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t StallTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(t.Limit, func() { cancel(ErrStalled) })
	done := func() {
		timer.Stop()
		cancel(nil)
	}
	restart := func() { timer.Reset(t.Limit) }
	pause := func() { timer.Stop() }
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = &watchedBody{ReadCloser: r.Body, beforeRead: restart, afterRead: restart, onClose: func() {}}
	}
	response, err := t.Base.RoundTrip(r)
	if err != nil {
		done()
		return nil, err
	}
	// Between reads of the answer it is the door that is busy, not the peer.
	response.Body = &watchedBody{ReadCloser: response.Body, beforeRead: restart, afterRead: pause, onClose: done}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	beforeRead, afterRead, onClose func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.beforeRead()
	defer b.afterRead()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.onClose()
	return b.ReadCloser.Close()
}

// UntilDone returns a reader that fails once the context has ended.
func UntilDone(ctx context.Context, reader io.Reader) io.Reader { return untilDone{ctx, reader} }

type untilDone struct {
	ctx    context.Context
	reader io.Reader
}

func (u untilDone) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.reader.Read(p)
}
