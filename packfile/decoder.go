package packfile

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"hash"
	"io"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/flate"
	"github.com/pjbgf/sha1cd"
)

const chunkLen = 64 << 10

// decoder holds the buffers with which one goroutine decodes entries. The
// caller opens an entry, and then streams its object with expand or keeps it with build.
type decoder struct {
	ctx    context.Context
	budget *Budget
	dir    string // for temporary files; without one, large objects use the heap

	// These describe the open entry.
	header
	baseSize   int64 // that a delta declares for its base
	objectSize int64 // that the entry declares for its resolved object

	mapped       bytes.Reader // over a store's pack
	section      spoolSection
	spooled      *bufio.Reader // over section
	zlib         *inflater
	instructions *bufio.Reader // over zlib
	out          *bufio.Writer
	chunk        []byte
	senderHash   sha1cd.CollisionResistantHash // for what a sender made
	storeHash    hash.Hash                     // faster; it only checks the store for damage
	scratch      [32]byte
}

var decoders = sync.Pool{New: func() any {
	return &decoder{
		spooled:      bufio.NewReaderSize(nil, chunkLen/2),
		zlib:         newInflater(),
		instructions: bufio.NewReaderSize(nil, 4<<10),
		out:          bufio.NewWriterSize(nil, chunkLen),
		chunk:        make([]byte, chunkLen),
		senderHash:   sha1cd.New().(sha1cd.CollisionResistantHash),
		storeHash:    sha1.New(),
	}
}}

func newDecoder(ctx context.Context, budget *Budget, dir string) *decoder {
	d := decoders.Get().(*decoder)
	d.ctx = ctx
	d.budget = budget
	d.dir = dir
	return d
}

func (d *decoder) release() {
	d.ctx = nil
	d.budget = nil
	d.mapped.Reset(nil)
	d.out.Reset(nil)
	decoders.Put(d)
}

// open reads the start of the entry at offset, up to and including its sizes.
func (d *decoder) open(r flate.Reader, offset int64) error {
	if err := context.Cause(d.ctx); err != nil {
		return err
	}
	h, err := readHeader(r, offset)
	if err != nil {
		return err
	}
	d.header = h
	if err := d.zlib.reset(r, d.size); err != nil {
		return err
	}
	if d.kind.IsDelta() {
		return d.openDelta()
	}
	d.objectSize = d.size
	return nil
}

// expand writes the object of the open entry. base is nil unless that is a delta.
func (d *decoder) expand(w io.Writer, base *content) error {
	if d.kind.IsDelta() {
		return d.patch(w, base)
	}
	return d.inflate(w)
}

// inflate writes what is left of the open entry's data.
func (d *decoder) inflate(w io.Writer) error {
	for {
		n, readErr := d.zlib.Read(d.chunk)
		if readErr != nil && !isEOF(readErr) {
			return readErr
		}
		if _, err := w.Write(d.chunk[:n]); err != nil {
			return err
		}
		if isEOF(readErr) {
			return nil
		}
		if err := context.Cause(d.ctx); err != nil {
			return err
		}
	}
}

// build expands the open entry into a content, which the caller releases.
func (d *decoder) build(kind plumbing.ObjectType, base *content) (built *content, err error) {
	c, err := newContent(kind, d.objectSize, d.budget, d.dir)
	if err != nil {
		return nil, err
	}
	defer func() { // deferred, since reading a mapped file can panic: see readMapped
		if built == nil {
			c.release()
		}
	}()
	if err := d.expandInto(c, base); err != nil {
		return nil, err
	}
	return c, nil
}

func (d *decoder) expandInto(c, base *content) error {
	if c.file == nil {
		return d.expand(c, base)
	}
	d.out.Reset(c.file)
	if err := d.expand(d.out, base); err != nil {
		return err
	}
	return d.out.Flush()
}

// buildChain builds the entry at chain[0], which is a delta on chain[1], and so
// on. The last is a delta on base, or no delta if base is nil. It caches each
// object on the way, and releases base.
func (d *decoder) buildChain(
	chain []int64, base *content, cache *packCache, open func(d *decoder, offset int64) error,
) (*content, error) {
	defer func() { base.release() }()
	for _, offset := range slices.Backward(chain) {
		if err := open(d, offset); err != nil {
			return nil, err
		}
		if d.kind.IsDelta() != (base != nil) {
			return nil, formatError("an entry changed while it was read")
		}
		kind := d.kind
		if base != nil {
			kind = base.kind
		}
		next, err := d.build(kind, base)
		if err != nil {
			return nil, err
		}
		base.release()
		base = next
		cache.add(offset, base)
	}
	result := base
	base = nil // the caller releases the result
	return result, nil
}
