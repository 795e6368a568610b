package proxy

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
)

// reply answers a push. Nothing may be sent before the request's body is read to
// its end: git would lose the answer, and post the rest of the pack anew.
//
// Writes never fail. A client that has left must not keep the door from reading
// upstream's report.
type reply struct {
	w http.ResponseWriter

	mu           sync.Mutex
	sideBand     bool // the client shows messages
	reportStatus bool // the client reads a status for each ref
	keepAlive    *time.Timer
	finished     bool
}

func (r *reply) setCapabilities(commands gitwire.Push) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sideBand = commands.SideBand
	r.reportStatus = commands.Report
}

func (r *reply) send(band sideband.Channel, data []byte) {
	// go-git's muxer would split at a size that its own encoder refuses.
	const maxData = 65515
	if r.sideBand {
		for piece := range slices.Chunk(data, maxData) {
			_, _ = sideband.NewMuxer(sideband.Sideband64k, r.w).WriteChannel(band, piece)
		}
	} else if band == sideband.PackData {
		_, _ = r.w.Write(data)
	}
}

// Write shows text to the user at once, less any terminal controls: upstream
// may be quoting a file name from the push.
func (r *reply) Write(text []byte) (int, error) {
	plain := make([]byte, len(text))
	for i, b := range text {
		isControl := b < ' ' || b == 0x7f
		if isControl && b != '\n' && b != '\r' && b != '\t' {
			b = '?'
		}
		plain[i] = b
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.send(sideband.ProgressMessage, plain)
	_ = http.NewResponseController(r.w).Flush()
	return len(text), nil
}

func (r *reply) show(refusal *policy.Refusal) {
	lines := refusal.Lines(string(refusal.Code))
	if refusal.Code == policy.Unavailable { // The cause is in the door's log, and git shows no header.
		lines = append(lines, "gitdoor: request "+r.w.Header().Get(api.RequestIDHeader))
	}
	_, _ = io.WriteString(r, strings.Join(lines, "\n")+"\n")
}

// keepAliveAfter returns the body, and from its end on sends an empty packet at
// each interval, so that nothing on the way takes the wait for a dead connection.
// So does copy_to_sideband in https://github.com/git/git/blob/v2.39.5/builtin/receive-pack.c
func (r *reply) keepAliveAfter(body io.ReadCloser, interval time.Duration) io.ReadCloser {
	tick := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.finished || !r.sideBand {
			return
		}
		_, _ = r.w.Write([]byte("0005\x01"))
		_ = http.NewResponseController(r.w).Flush()
		r.keepAlive.Reset(interval)
	}
	start := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.keepAlive = time.AfterFunc(interval, tick)
	}
	return &eofWatcher{ReadCloser: body, onEOF: sync.OnceFunc(start)}
}

func (r *reply) requestIsRead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keepAlive != nil
}

type eofWatcher struct {
	io.ReadCloser
	onEOF func()
}

func (w *eofWatcher) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		w.onEOF()
	}
	return n, err
}

func (r *reply) stopKeepAlives() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
	if r.keepAlive != nil {
		r.keepAlive.Stop()
	}
}

func (r *reply) finish(statuses []gitwire.Status) {
	r.stopKeepAlives()
	if r.reportStatus {
		r.send(sideband.PackData, gitwire.EncodeReport(statuses))
	}
	if r.sideBand {
		_, _ = io.WriteString(r.w, gitwire.Flush)
	}
}
