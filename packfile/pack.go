package packfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// Object describes one resolved object.
type Object struct {
	ID   oid.ID
	Type plumbing.ObjectType
	Size int64
}

// Pack is a resolved pack in its quarantine. It may be read by many goroutines
// at once. Install is for one of them, and Close for when all are done.
type Pack struct {
	table
	raw rawPack
	dir string

	bases         *Store
	externalBases []oid.ID       // the bases that a thin pack left out
	appended      []appendedBase // those bases, once Install has added them

	budget           *Budget
	cache            *packCache
	precachedBlobs   atomic.Int64 // in bytes
	precachedHistory atomic.Int64 // commits, trees and tags, likewise
	releaseTable     func()       // nil until the table is reserved
}

// Len returns the number of objects that were sent.
func (p *Pack) Len() int { return len(p.entries) }

// Size returns the number of bytes that were sent.
func (p *Pack) Size() int64 { return p.raw.size }

// Raw returns the bytes as they were received. Each call starts from the first.
func (p *Pack) Raw() *io.SectionReader { return io.NewSectionReader(&p.raw, 0, p.raw.size) }

// Objects yields the objects in the order in which they were sent.
func (p *Pack) Objects() iter.Seq[Object] {
	return func(yield func(Object) bool) {
		for row := range p.entries {
			if !yield(p.entries[row].object()) {
				return
			}
		}
	}
}

func (e *entry) object() Object { return Object{ID: e.id, Type: e.kind, Size: e.size} }

// Lookup finds an object that was sent. The bases of a thin pack were not.
func (p *Pack) Lookup(id oid.ID) (Object, bool) {
	row, ok := p.rowOf(id)
	if !ok {
		return Object{}, false
	}
	return p.entries[row].object(), true
}

// Read returns an object that was sent, or ErrNotFound. The bytes are read-only
// and stay valid. They are the caller's memory, outside every budget, so check
// the size with Lookup first.
func (p *Pack) Read(id oid.ID) (plumbing.ObjectType, []byte, error) {
	row, ok := p.rowOf(id)
	if !ok {
		return plumbing.InvalidObject, nil, notFoundError(id)
	}
	return readObject(p.budget, p.dir, func(d *decoder) (*content, error) { return p.load(d, row) })
}

func readObject(
	budget *Budget, dir string, load func(*decoder) (*content, error),
) (plumbing.ObjectType, []byte, error) {
	d := newDecoder(context.Background(), budget, dir)
	defer d.release()
	c, err := load(d)
	if err != nil {
		return plumbing.InvalidObject, nil, err
	}
	defer c.release()
	data, err := c.bytes()
	return c.kind, data, err
}

// precache caches an object that was just resolved, since walks and scans read it next. One
// pack may fill a quarter of the cache with blobs in this way, and a quarter with the rest.
func (p *Pack) precache(offset int64, c *content) {
	used := &p.precachedHistory
	if c.kind == plumbing.BlobObject {
		used = &p.precachedBlobs
	}
	if used.Add(c.size+cacheOverhead) <= cacheBudget/4 {
		p.cache.add(offset, c)
	}
}

// load builds the object in a row, starting from its nearest cached base.
func (p *Pack) load(d *decoder, row int32) (*content, error) {
	var chain []int64
	for ; row >= 0; row = p.entries[row].base {
		offset := p.entries[row].offset
		if cached := p.cache.get(offset); cached != nil {
			return d.buildChain(chain, cached, p.cache, p.open)
		}
		chain = append(chain, offset)
	}
	if row == noBase {
		return d.buildChain(chain, nil, p.cache, p.open)
	}
	// The chain ends in the store. The table does not keep the base's id, but the last delta's header has it.
	if err := p.open(d, chain[len(chain)-1]); err != nil {
		return nil, err
	}
	base, err := p.loadExternalBase(d, d.baseID)
	if err != nil {
		return nil, err
	}
	return d.buildChain(chain, base, p.cache, p.open)
}

// loadExternalBase returns a base that the store held when the pack was resolved.
func (p *Pack) loadExternalBase(d *decoder, id oid.ID) (*content, error) {
	c, err := p.bases.load(d, id)
	if errors.Is(err, ErrNotFound) {
		return nil, &MissingBaseError{ID: id}
	}
	return c, err
}

func (p *Pack) open(d *decoder, offset int64) error {
	row, _ := p.rowAt(offset)
	return p.openRow(d, row)
}

func (p *Pack) openRow(d *decoder, row int32) error {
	offset := p.entries[row].offset
	d.section = spoolSection{spool: p.raw.spool, next: offset, end: p.endOf(row)}
	d.spooled.Reset(&d.section)
	return d.open(d.spooled, offset)
}

func (p *Pack) endOf(row int32) int64 {
	if int(row)+1 < len(p.entries) {
		return p.entries[row+1].offset
	}
	return p.raw.size - checksumLen
}

// Close frees the pack and removes its file from the quarantine. An installed
// pack stays installed. A second call does nothing.
func (p *Pack) Close() error {
	p.table = table{}
	p.externalBases = nil
	if p.releaseTable != nil {
		p.releaseTable()
	}
	p.cache.clear()
	closeErr := p.raw.spool.Close()
	if errors.Is(closeErr, fs.ErrClosed) {
		return nil
	}
	if err := os.Remove(p.raw.spool.Name()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(closeErr, err)
	}
	return closeErr
}
