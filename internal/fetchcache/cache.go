// Package fetchcache caches the answers to fetch requests on disk. Equal requests
// share one computation and read its output while it is still being written.
// Start at [Cache.Open]. The cache knows nothing of who may read what.
package fetchcache

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"
)

// Cache holds answers up to a size, and drops the least recently used. An answer
// that is being written or read counts too, and cannot be dropped; while those
// alone fill the cache, it starts no other.
type Cache[K comparable] struct {
	dir      string
	maxBytes int64
	gauge    prometheus.Gauge
	work     sync.WaitGroup

	mu      sync.Mutex // guards every entry too
	bytes   int64      // of every entry that is still held
	failed  time.Time  // when the disk last refused a write
	whole   *simplelru.LRU[K, *entry]
	growing map[K]*entry
}

type entry struct {
	path    string
	size    int64
	done    bool
	err     error
	changed chan struct{} // closed and replaced when the above change
	readers int
	holds   int // by readers, the computation and the list of whole answers
	cancel  context.CancelFunc
}

// New empties dir and starts a cache in it.
func New[K comparable](dir string, maxBytes int64, gauge prometheus.Gauge) (*Cache[K], error) {
	const mostEntries = 4096
	c := &Cache[K]{dir: dir, maxBytes: maxBytes, gauge: gauge, growing: map[K]*entry{}}
	var err error
	c.whole, err = simplelru.NewLRU(mostEntries, func(_ K, e *entry) { c.release(e) })
	return c, errors.Join(err, os.RemoveAll(dir))
}

// ErrFull says that the answers in use fill the cache, or that its disk was full a moment ago.
var ErrFull = errors.New("the cache has no room")

// release and resize need c.mu.
func (c *Cache[K]) release(e *entry) {
	if e.holds--; e.holds == 0 {
		_ = os.Remove(e.path)
		c.resize(-e.size)
	}
}

func (c *Cache[K]) resize(by int64) {
	c.bytes += by
	for by > 0 && c.bytes > c.maxBytes && c.whole.Len() > 0 {
		c.whole.RemoveOldest()
	}
	c.gauge.Set(float64(c.bytes))
}

// Wait returns once no computation is left. Each ends with its last reader.
func (c *Cache[K]) Wait() { c.work.Wait() }

// Answer reads one answer from its start.
type Answer struct {
	Shared bool // another request had it computed

	mu     *sync.Mutex
	entry  *entry
	file   *os.File
	closed func()
}

// Open returns the answer under key, and has compute write it if there is none.
func (c *Cache[K]) Open(key K, compute func(context.Context, io.Writer) error) (*Answer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, shared := c.whole.Get(key)
	if !shared {
		e, shared = c.growing[key]
	}
	var file *os.File
	if shared {
		file, shared = e.reopen()
	}
	if !shared {
		var err error
		c.whole.Remove(key)
		if e, file, err = c.start(key, compute); err != nil {
			return nil, err
		}
	}
	e.readers, e.holds = e.readers+1, e.holds+1
	return &Answer{shared, &c.mu, e, file, func() {
		if e.readers--; e.readers == 0 && !e.done {
			c.stopGrowing(key, e)
		}
		c.release(e)
	}}, nil
}

// reopen reports false if the file was deleted or cut from under the cache.
func (e *entry) reopen() (*os.File, bool) {
	file, err := os.Open(e.path)
	if err != nil {
		return nil, false
	}
	if info, err := file.Stat(); err != nil || info.Size() < e.size {
		file.Close()
		return nil, false
	}
	return file, true
}

// stopGrowing reports whether e was still the entry that new readers of key get.
func (c *Cache[K]) stopGrowing(key K, e *entry) bool {
	e.cancel()
	current := c.growing[key] == e
	if current {
		delete(c.growing, key)
	}
	return current
}

func (c *Cache[K]) start(key K, compute func(context.Context, io.Writer) error) (*entry, *os.File, error) {
	if c.bytes > c.maxBytes || time.Since(c.failed) < time.Minute {
		return nil, nil, ErrFull
	} else if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, nil, err
	}
	out, err := os.CreateTemp(c.dir, "")
	if err != nil {
		return nil, nil, err
	}
	in, err := os.Open(out.Name())
	if err != nil {
		return nil, nil, errors.Join(err, out.Close(), os.Remove(out.Name()))
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &entry{path: out.Name(), changed: make(chan struct{}), cancel: cancel, holds: 1}
	c.growing[key] = e
	c.work.Go(func() {
		err := errors.Join(compute(ctx, &growth[K]{out, c, e}), out.Close())
		c.mu.Lock()
		defer c.mu.Unlock()
		e.done, e.err = true, err
		close(e.changed)
		if c.stopGrowing(key, e) && err == nil && c.bytes <= c.maxBytes {
			c.whole.Add(key, e)
		} else {
			c.release(e)
		}
	})
	return e, in, nil
}

// growth writes an entry's file and tells its readers.
type growth[K comparable] struct {
	file  *os.File
	cache *Cache[K]
	entry *entry
}

func (g *growth[K]) Write(p []byte) (int, error) {
	n, err := g.file.Write(p)
	g.cache.mu.Lock()
	defer g.cache.mu.Unlock()
	g.entry.size += int64(n)
	if g.cache.resize(int64(n)); err != nil {
		// This answer is lost. Its client's next try must not be, and pushes need the room more.
		g.cache.failed = time.Now()
		g.cache.whole.Purge()
	}
	close(g.entry.changed)
	g.entry.changed = make(chan struct{})
	return n, err
}

// await returns the entry's state once it is done or enough says so.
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

// Ready waits until the computation is unlikely to fail, so that until then the
// caller can still answer in another way: it is whole, well under way, or so
// slow that the client needs its keepalives.
func (a *Answer) Ready(ctx context.Context) error {
	const underWay, slow = 32 << 10, 4 * time.Second
	start := time.Now()
	_, _, err := a.await(ctx, func(size int64) bool { return size >= underWay || size > 0 && time.Since(start) > slow })
	return err
}

// Send copies the whole answer to w, and calls flush whenever it must wait for more.
func (a *Answer) Send(ctx context.Context, w io.Writer, flush func() error) error {
	buffer := make([]byte, 256<<10)
	for sent := int64(0); ; {
		size, done, err := a.await(ctx, func(size int64) bool { return size > sent })
		if err != nil {
			return err
		}
		n, err := io.CopyBuffer(w, io.NewSectionReader(a.file, sent, size-sent), buffer)
		if sent += n; err == nil && sent < size {
			err = io.ErrUnexpectedEOF
		}
		if err != nil || done {
			return err
		}
		if err := flush(); err != nil {
			return err
		}
	}
}

// Close ends the reading, and the computation too if nobody else waits for it.
func (a *Answer) Close() {
	a.file.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed()
}
