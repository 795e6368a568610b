package packfile

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"hash"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/flate"
	"github.com/pjbgf/sha1cd"
)

const chunkLen = 64 << 10

// decoder holds the buffers with which one goroutine decodes entries: open
// one, then expand or build it.
type decoder struct {
	ctx context.Context
	dir string // for temporary files; without one, large objects use the heap

	header         // of the open entry
	baseSize int64 // that the open delta declares
	outSize  int64 // that the open entry resolves to

	memory  bytes.Reader
	section spoolSection
	spooled *bufio.Reader // over section
	zlib    *inflater
	ops     *bufio.Reader // over zlib
	out     *bufio.Writer
	chunk   []byte
	guarded sha1cd.CollisionResistantHash // names what a sender made
	plain   hash.Hash                     // checks the store for damage
	small   [32]byte
}

var decoders = sync.Pool{New: func() any {
	return &decoder{
		spooled: bufio.NewReaderSize(nil, chunkLen/2),
		zlib:    newInflater(),
		ops:     bufio.NewReaderSize(nil, 4<<10),
		out:     bufio.NewWriterSize(nil, chunkLen),
		chunk:   make([]byte, chunkLen),
		guarded: sha1cd.New().(sha1cd.CollisionResistantHash),
		plain:   sha1.New(),
	}
}}

func newDecoder(ctx context.Context, dir string) *decoder {
	d := decoders.Get().(*decoder)
	d.ctx, d.dir = ctx, dir
	return d
}

func (d *decoder) release() {
	d.ctx = nil
	d.memory.Reset(nil)
	d.out.Reset(nil)
	decoders.Put(d)
}

// open reads the entry at offset as far as its sizes.
func (d *decoder) open(r flate.Reader, offset int64) (err error) {
	if err := context.Cause(d.ctx); err != nil {
		return err
	}
	if d.header, err = readHeader(r, offset); err != nil {
		return err
	}
	if err := d.zlib.reset(r, d.size); err != nil {
		return err
	}
	if !d.kind.IsDelta() {
		d.outSize = d.size
		return nil
	}
	return d.openDelta()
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
		if readErr != nil && !atEnd(readErr) {
			return readErr
		}
		if _, err := w.Write(d.chunk[:n]); err != nil || atEnd(readErr) {
			return err
		}
		if err := context.Cause(d.ctx); err != nil {
			return err
		}
	}
}

// build is expand into a content, which the caller releases.
func (d *decoder) build(kind plumbing.ObjectType, base *content) (built *content, err error) {
	c, err := newContent(kind, d.outSize, d.dir)
	if err != nil {
		return nil, err
	}
	defer func() { // deferred, since a mapped file can fault
		if built == nil {
			c.release()
		}
	}()
	if c.file == nil {
		err = d.expand(c, base)
	} else {
		d.out.Reset(c.file)
		if err = d.expand(d.out, base); err == nil {
			err = d.out.Flush()
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// rebuild resolves a chain of entries, given from the one wanted down to the
// one on base. It releases base, which is nil if that last entry is no delta.
func (d *decoder) rebuild(base *content, pack uint64, chain []int64, open func(*decoder, int64) error) (*content, error) {
	defer func() { base.release() }()
	for i := len(chain) - 1; i >= 0; i-- {
		if err := open(d, chain[i]); err != nil {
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
		cache.offer(place{pack, chain[i]}, base)
	}
	result := base
	base = nil
	return result, nil
}
