// Package fetchcache caches the answers to fetch requests on disk. Equal requests
// share one computation and read its output while it is still being written.
// Start at [Cache.Open]. The cache knows nothing of who may read what.
package fetchcache

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-billy/v5/util"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"
)

// ErrFull says that the answers in use fill the cache, or that its disk was full a moment ago.
var ErrFull = errors.New("the cache has no room")

// Cache holds answers up to a size, and drops the least recently used. An answer
// that is being written or read counts too, and cannot be dropped; while those
// alone fill the cache, it starts no other.
type Cache[K comparable] struct {
	files    billy.Filesystem
	dir      string // in files; it holds one file for each answer
	maxBytes int64
	gauge    prometheus.Gauge
	work     sync.WaitGroup

	mu          sync.Mutex // guards every entry too
	bytes       int64      // the size of all entries that have a file
	writeFailed time.Time  // when the disk last refused a write
	complete    *simplelru.LRU[K, *entry]
	inProgress  map[K]*entry
}

// entry is one answer's file, and the state of the computation that writes it.
type entry struct {
	path    string
	size    int64
	done    bool
	err     error
	changed chan struct{} // closed and replaced when the above change
	cancel  context.CancelFunc
	readers int
	// refs counts the readers, plus one for the computation or for the list of
	// complete answers. At zero the file is removed.
	refs int
}

// New empties dir and starts a cache in it.
func New[K comparable](dir string, maxBytes int64, gauge prometheus.Gauge) (*Cache[K], error) {
	return newIn[K](osfs.New(filepath.Dir(dir)), filepath.Base(dir), maxBytes, gauge)
}

func newIn[K comparable](
	files billy.Filesystem, dir string, maxBytes int64, gauge prometheus.Gauge,
) (*Cache[K], error) {
	const maxEntries = 4096
	c := &Cache[K]{files: files, dir: dir, maxBytes: maxBytes, gauge: gauge, inProgress: map[K]*entry{}}
	// NewLRU fails only for a size below 1.
	c.complete, _ = simplelru.NewLRU(maxEntries, func(_ K, e *entry) { c.release(e) })
	return c, util.RemoveAll(files, dir)
}

// Wait returns once no computation is left. Each ends with its last reader.
func (c *Cache[K]) Wait() { c.work.Wait() }

// Open returns the answer under key, and has compute write it if there is none.
func (c *Cache[K]) Open(key K, compute func(context.Context, io.Writer) error) (*Answer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, file, shared := c.openExisting(key)
	if !shared {
		var err error
		c.complete.Remove(key)
		e, file, err = c.start(key, compute)
		if err != nil {
			return nil, err
		}
	}
	return c.newAnswer(key, e, file, shared), nil
}

// Forget drops a complete answer that will not be asked for again. Its readers carry on.
func (c *Cache[K]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complete.Remove(key)
}

// The methods below need c.mu.

func (c *Cache[K]) newAnswer(key K, e *entry, file billy.File, shared bool) *Answer {
	e.readers++
	e.refs++
	onClose := func() {
		e.readers--
		if e.readers == 0 && !e.done {
			c.stop(key, e)
		}
		c.release(e)
	}
	return &Answer{Shared: shared, mu: &c.mu, entry: e, file: file, onClose: onClose}
}

// openExisting reports false if there is no such answer, or if someone has
// deleted or truncated its file.
func (c *Cache[K]) openExisting(key K) (*entry, billy.File, bool) {
	e, found := c.complete.Get(key)
	if !found {
		e, found = c.inProgress[key]
	}
	if !found {
		return nil, nil, false
	}
	if info, err := c.files.Stat(e.path); err != nil || info.Size() < e.size {
		return nil, nil, false
	}
	file, err := c.files.Open(e.path)
	return e, file, err == nil
}

// start runs compute in the background, and returns its entry and its file, open for reading.
func (c *Cache[K]) start(key K, compute func(context.Context, io.Writer) error) (*entry, billy.File, error) {
	if c.bytes > c.maxBytes || time.Since(c.writeFailed) < time.Minute {
		return nil, nil, ErrFull
	}
	out, err := c.files.TempFile(c.dir, "")
	if err != nil {
		return nil, nil, err
	}
	in, err := c.files.Open(out.Name())
	if err != nil {
		return nil, nil, errors.Join(err, out.Close(), c.files.Remove(out.Name()))
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &entry{path: out.Name(), changed: make(chan struct{}), cancel: cancel, refs: 1}
	c.inProgress[key] = e
	c.work.Go(func() {
		err := errors.Join(compute(ctx, &entryWriter[K]{out, c, e}), out.Close())
		c.mu.Lock()
		defer c.mu.Unlock()
		c.finish(key, e, err)
	})
	return e, in, nil
}

// finish wakes the entry's readers, and keeps the entry if it is sound and fits.
func (c *Cache[K]) finish(key K, e *entry, err error) {
	e.done = true
	e.err = err
	close(e.changed)
	wasCurrent := c.stop(key, e)
	if !wasCurrent || err != nil || c.bytes > c.maxBytes {
		c.release(e)
		return
	}
	c.complete.Add(key, e)
}

// stop cancels the computation. It reports whether e was still the entry that new readers of key get.
func (c *Cache[K]) stop(key K, e *entry) bool {
	e.cancel()
	if c.inProgress[key] != e {
		return false
	}
	delete(c.inProgress, key)
	return true
}

func (c *Cache[K]) release(e *entry) {
	e.refs--
	if e.refs == 0 {
		_ = c.files.Remove(e.path)
		c.addBytes(-e.size)
	}
}

// addBytes changes the cache's size, and evicts answers if it has grown too large.
func (c *Cache[K]) addBytes(n int64) {
	c.bytes += n
	for n > 0 && c.bytes > c.maxBytes && c.complete.Len() > 0 {
		c.complete.RemoveOldest()
	}
	c.gauge.Set(float64(c.bytes))
}

// entryWriter writes an entry's file and wakes its readers.
type entryWriter[K comparable] struct {
	file  io.Writer
	cache *Cache[K]
	entry *entry
}

func (w *entryWriter[K]) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	w.entry.size += int64(n)
	w.cache.addBytes(int64(n))
	if err != nil {
		// The disk is probably full. Pausing the cache lets this client's next try go
		// around it, and emptying it leaves the room to pushes.
		w.cache.writeFailed = time.Now()
		w.cache.complete.Purge()
	}
	close(w.entry.changed)
	w.entry.changed = make(chan struct{})
	return n, err
}
