package proxy

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/internal/gitwire"
)

// reply answers a push. Nothing may be sent before the request's body is read to
// its end: git would lose the answer, and post the rest of the pack anew.
//
// Writes never fail. A client that has left must not keep the door from reading
// upstream's report.
type reply struct {
	w    http.ResponseWriter
	push gitwire.Push

	mu        sync.Mutex
	keepalive *time.Timer
	finished  bool
}

func (r *reply) send(band sideband.Channel, data []byte) {
	if r.push.SideBand {
		_, _ = sideband.NewMuxer(sideband.Sideband64k, r.w).WriteChannel(band, data)
	} else if band == sideband.PackData {
		_, _ = r.w.Write(data)
	}
}

// Write shows upstream's text to the user at once, less any terminal controls:
// upstream may be quoting a file name from the push.
func (r *reply) Write(text []byte) (int, error) {
	plain := make([]byte, len(text))
	for i, b := range text {
		if plain[i] = b; b == 0x7f || b < ' ' && b != '\n' && b != '\r' && b != '\t' {
			plain[i] = '?'
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.send(sideband.ProgressMessage, plain)
	_ = http.NewResponseController(r.w).Flush()
	return len(text), nil
}

func (r *reply) say(lines []string) { _, _ = r.Write([]byte(strings.Join(lines, "\n") + "\n")) }

// keepAliveAfter returns the body, and from its end on sends an empty packet at
// each interval, so that nothing on the way takes the wait for a dead connection.
func (r *reply) keepAliveAfter(body io.ReadCloser, interval time.Duration) io.ReadCloser {
	tick := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.finished && r.push.SideBand {
			_, _ = r.w.Write([]byte("0005\x01"))
			_ = http.NewResponseController(r.w).Flush()
			r.keepalive.Reset(interval)
		}
	}
	return &watchedEnd{body, sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.keepalive = time.AfterFunc(interval, tick)
	})}
}

type watchedEnd struct {
	io.ReadCloser
	atEnd func()
}

func (w *watchedEnd) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		w.atEnd()
	}
	return n, err
}

// stop ends the keepalives.
func (r *reply) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished = true; r.keepalive != nil {
		r.keepalive.Stop()
	}
}

func (r *reply) finish(statuses []gitwire.Status) {
	r.stop()
	if r.push.Report {
		r.send(sideband.PackData, gitwire.EncodeReport(statuses))
	}
	if r.push.SideBand {
		_, _ = io.WriteString(r.w, gitwire.Flush)
	}
}
