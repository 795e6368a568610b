package fetchcache

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

// Answer reads one answer from its start.
type Answer struct {
	Shared bool // another request had it computed

	mu      *sync.Mutex // the cache's
	entry   *entry
	file    billy.File
	onClose func() // needs mu
}

// await returns the entry's state once it is done, or once enough reports true for its size.
func (a *Answer) await(ctx context.Context, enough func(size int64) bool) (size int64, done bool, err error) {
	for {
		a.mu.Lock()
		e := *a.entry
		a.mu.Unlock()
		if e.done || enough(e.size) {
			return e.size, e.done, e.err
		}
		select {
		case <-e.changed:
		case <-ctx.Done():
			return 0, false, ctx.Err()
		}
	}
}

// Ready waits until the answer is worth sending: it is complete, or well under
// way, or so slow that the client needs its keepalives. If the computation fails
// before that, nothing has been sent, and the caller can still answer in another way.
func (a *Answer) Ready(ctx context.Context) error {
	const minBytes = 32 << 10
	const maxSilence = 4 * time.Second
	start := time.Now()
	_, _, err := a.await(ctx, func(size int64) bool {
		return size >= minBytes || size > 0 && time.Since(start) > maxSilence
	})
	return err
}

// Send copies the whole answer to w, and calls flush whenever it must wait for more.
func (a *Answer) Send(ctx context.Context, w io.Writer, flush func() error) error {
	buffer := make([]byte, 64<<10)
	var sent int64
	for {
		size, done, err := a.await(ctx, func(size int64) bool { return size > sent })
		if err != nil {
			return err
		}
		n, err := io.CopyBuffer(w, httpx.UntilDone(ctx, io.NewSectionReader(a.file, sent, size-sent)), buffer)
		if err != nil {
			return err
		}
		sent += n
		if sent < size {
			return io.ErrUnexpectedEOF // someone has truncated the file
		}
		if done {
			return nil
		}
		if err := flush(); err != nil {
			return err
		}
	}
}

// Close ends the reading, and the computation too if nobody else waits for it.
func (a *Answer) Close() {
	_ = a.file.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onClose()
}
