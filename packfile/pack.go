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
	raw       original
	dir       string
	serial    uint64
	bases     *Store
	outside   []oid.ID // the bases that a thin pack left out
	appended  []span   // those bases, once Install has added them
	precached atomic.Int64
	room      room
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
	return readObject(p.dir, func(d *decoder) (*content, error) { return p.load(d, row) })
}

func readObject(dir string, load func(*decoder) (*content, error)) (plumbing.ObjectType, []byte, error) {
	d := newDecoder(context.Background(), dir)
	defer d.release()
	c, err := load(d)
	if err != nil {
		return plumbing.InvalidObject, nil, err
	}
	defer c.release()
	data, err := c.bytes()
	return c.kind, data, err
}

// precache caches a commit or tree that was just resolved, since a walk reads
// those next. A pack has a share of the cache, so that it cannot flush the rest.
func (p *Pack) precache(offset int64, c *content) {
	if c.kind != plumbing.BlobObject && p.precached.Add(c.size+cacheOverhead) <= cacheBudget/4 {
		cache.offer(place{p.serial, offset}, c)
	}
}

// load returns the object in a row.
func (p *Pack) load(d *decoder, row int32) (base *content, err error) {
	var chain []int64
	for ; row >= 0; row = p.entries[row].base {
		offset := p.entries[row].offset
		if base = cache.get(place{p.serial, offset}); base != nil {
			break
		}
		chain = append(chain, offset)
	}
	if row == outsideBase {
		if err := p.open(d, chain[len(chain)-1]); err != nil {
			return nil, err
		}
		if base, err = p.loadOutside(d, d.baseID); err != nil {
			return nil, err
		}
	}
	return d.rebuild(base, p.serial, chain, p.open)
}

// loadOutside returns a base that the store held when the pack was resolved.
func (p *Pack) loadOutside(d *decoder, id oid.ID) (*content, error) {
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
	p.table, p.outside = table{}, nil
	p.room.release()
	cache.forget(p.serial)
	closeErr := p.raw.spool.Close()
	if errors.Is(closeErr, fs.ErrClosed) {
		return nil
	}
	if err := os.Remove(p.raw.spool.Name()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(closeErr, err)
	}
	return closeErr
}
