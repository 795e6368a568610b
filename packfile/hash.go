package packfile

import (
	"hash"
	"io"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// buildAndHash resolves the open entry and returns it with its id.
func (d *decoder) buildAndHash(kind plumbing.ObjectType, base *content) (*content, oid.ID, error) {
	c, err := d.build(kind, base)
	if err != nil {
		return nil, oid.ID{}, err
	}
	id, err := d.hashObject(kind, c.size, func(w io.Writer) error { return d.copyAll(w, c) })
	if err != nil {
		c.release()
		return nil, oid.ID{}, err
	}
	return c, id, nil
}

// streamAndHash returns the id of the open entry's object without keeping the object.
func (d *decoder) streamAndHash(kind plumbing.ObjectType, base *content) (oid.ID, error) {
	return d.hashObject(kind, d.objectSize, func(w io.Writer) error { return d.expand(w, base) })
}

// hashObject returns the id of the object whose content write gives.
func (d *decoder) hashObject(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (oid.ID, error) {
	d.startHash(d.senderHash, kind, size)
	if err := write(d.senderHash); err != nil {
		return oid.ID{}, err
	}
	sum, collides := d.senderHash.CollisionResistantSum(d.scratch[:0])
	if collides {
		return oid.ID{}, formatError("the object is part of a SHA-1 collision")
	}
	return oid.ID(sum), nil
}

// verify checks that c, which was read from a store, is the object id.
func (d *decoder) verify(c *content, id oid.ID) error {
	d.startHash(d.storeHash, c.kind, c.size)
	if err := d.copyAll(d.storeHash, c); err != nil {
		return err
	}
	if found := oid.ID(d.storeHash.Sum(d.scratch[:0])); found != id {
		return formatErrorf("the content is that of %s", found)
	}
	return nil
}

// startHash resets h and writes what git puts before an object's content: "<type> <size>\0".
func (d *decoder) startHash(h hash.Hash, kind plumbing.ObjectType, size int64) {
	prefix := append(d.scratch[:0], kind.String()...)
	prefix = append(prefix, ' ')
	prefix = strconv.AppendInt(prefix, size, 10)
	prefix = append(prefix, 0)
	h.Reset()
	_, _ = h.Write(prefix)
}
