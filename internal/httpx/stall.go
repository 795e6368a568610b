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

func (b *guardedBody) Read(p []byte) (n int, err error) {
	if b.err == nil {
		b.err = b.guard.control.SetReadDeadline(time.Now().Add(min(b.guard.limit, time.Until(b.guard.end))))
	}
	if b.err == nil {
		if n, b.err = b.ReadCloser.Read(p); errors.Is(b.err, io.EOF) {
			_ = b.guard.control.SetReadDeadline(time.Time{}) // or it would cancel the request later
		} else if b.err != nil && !time.Now().Before(b.guard.end) {
			b.err = context.DeadlineExceeded // it was moving, but for too long
		}
	}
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
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = &watchedBody{r.Body, func() { timer.Reset(t.Limit) }, func() { timer.Reset(t.Limit) }, func() {}}
	}
	response, err := t.Base.RoundTrip(r)
	if err != nil {
		done()
		return nil, err
	}
	// Between reads of the answer it is the door that is busy, not the peer.
	response.Body = &watchedBody{response.Body, func() { timer.Reset(t.Limit) }, func() { timer.Stop() }, done}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	before, after, closed func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.before()
	defer b.after()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
