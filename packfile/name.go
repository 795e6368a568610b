package packfile

import (
	"hash"
	"io"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// buildAndName resolves the open entry and returns it with its id.
func (d *decoder) buildAndName(kind plumbing.ObjectType, base *content) (*content, oid.ID, error) {
	c, err := d.build(kind, base)
	if err != nil {
		return nil, oid.ID{}, err
	}
	id, err := d.name(kind, c.size, func(w io.Writer) error { return d.copyAll(w, c) })
	if err != nil {
		c.release()
		return nil, id, err
	}
	return c, id, nil
}

// streamAndName returns the id of the open entry's object without keeping the object.
func (d *decoder) streamAndName(kind plumbing.ObjectType, base *content) (oid.ID, error) {
	return d.name(kind, d.outSize, func(w io.Writer) error {
		if d.outSize < worthRelaying || !helpers.TryAcquire(1) {
			return d.expand(w, base)
		}
		defer helpers.Release(1)
		r := newRelay(w)
		defer r.finish()
		return d.expand(r, base)
	})
}

// startHash readies h for the content of an object.
func (d *decoder) startHash(h hash.Hash, kind plumbing.ObjectType, size int64) {
	h.Reset()
	b := append(append(d.small[:0], kind.String()...), ' ')
	_, _ = h.Write(append(strconv.AppendInt(b, size, 10), 0))
}

// name returns the id of the object whose content write gives.
func (d *decoder) name(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (oid.ID, error) {
	d.startHash(d.guarded, kind, size)
	if err := write(d.guarded); err != nil {
		return oid.ID{}, err
	}
	sum, collides := d.guarded.CollisionResistantSum(d.small[:0])
	if collides {
		return oid.ID{}, formatError("the object is part of a SHA-1 collision")
	}
	return oid.ID(sum), nil
}

// verify checks that c is the object id.
func (d *decoder) verify(c *content, id oid.ID) error {
	d.startHash(d.plain, c.kind, c.size)
	if err := d.copyAll(d.plain, c); err != nil {
		return err
	}
	if found := oid.ID(d.plain.Sum(d.small[:0])); found != id {
		return badFormat("the content is that of %s", found)
	}
	return nil
}
