package httpx

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrStalled is the cause with which an upstream call is cut.
var ErrStalled = errors.New("no byte moved within limits.stall_timeout")

// StallHandler fails each read of a request and each write of its answer that takes
// longer than limit, and ends the whole request after total.
func StallHandler(next http.Handler, limit, total time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), total)
		defer cancel()
		end, _ := ctx.Deadline()
		guard := &guardedWriter{w, http.NewResponseController(w), limit, end}
		r = r.WithContext(ctx)
		if r.Body != http.NoBody {
			r.Body = &guardedBody{ReadCloser: r.Body, guard: guard}
			// The server reads what the handler leaves of a body before it answers.
			_ = guard.control.SetReadDeadline(time.Now().Add(limit))
		}
		next.ServeHTTP(guard, r)
		_ = guard.control.SetWriteDeadline(time.Now().Add(limit))
	})
}

type guardedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	limit   time.Duration
	end     time.Time
}

func (g *guardedWriter) Unwrap() http.ResponseWriter { return g.ResponseWriter }

func (g *guardedWriter) Write(p []byte) (int, error) {
	if err := g.control.SetWriteDeadline(time.Now().Add(g.limit)); err != nil {
		return 0, err
	}
	return g.ResponseWriter.Write(p)
}

type guardedBody struct {
	io.ReadCloser
	guard *guardedWriter
	err   error
}

func (b *guardedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.readWithDeadline(p)
	b.err = err
	return n, err
}

func (b *guardedBody) readWithDeadline(p []byte) (int, error) {
	timeout := min(b.guard.limit, time.Until(b.guard.end))
	if err := b.guard.control.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		// The server keeps reading the connection, and would cancel the request at the deadline.
		_ = b.guard.control.SetReadDeadline(time.Time{})
	case err != nil && !time.Now().Before(b.guard.end):
		// The body did not stall, but the request as a whole took too long.
		return n, context.DeadlineExceeded
	}
	return n, err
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
