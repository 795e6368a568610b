package packfile

import (
	"bytes"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// content is a resolved object: in a borrowed buffer, in a temporary file, or
// in bytes that are never reused.
type content struct {
	kind     plumbing.ObjectType
	size     int64
	data     []byte
	borrowed *[]byte
	path     string
	file     *os.File // nil while resting
}

// newContent finds a place for size bytes. It never waits, so resolves cannot
// deadlock, and size may be a lie: the heap grows only as bytes arrive.
func newContent(kind plumbing.ObjectType, size int64, dir string) (*content, error) {
	c := &content{kind: kind, size: size, borrowed: borrow(size)}
	switch {
	case c.borrowed != nil:
		c.data = (*c.borrowed)[:0]
	case dir != "":
		file, err := os.CreateTemp(dir, "object-")
		if err != nil {
			return nil, err
		}
		c.file, c.path = file, file.Name()
	}
	return c, nil
}

// Write adds to a content that is in memory.
func (c *content) Write(p []byte) (int, error) {
	if len(p) > cap(c.data)-len(c.data) {
		doubled := min(len(c.data), int(c.size)-len(c.data))
		c.data = slices.Grow(c.data, max(len(p), doubled))
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// slice returns len(buf) bytes from an offset, in buf if they have to be read.
func (c *content) slice(buf []byte, from int64) (_ []byte, err error) {
	if c.path == "" {
		return c.data[from:][:len(buf)], nil
	}
	if c.file == nil {
		if c.file, err = os.Open(c.path); err != nil {
			return nil, err
		}
	}
	_, err = c.file.ReadAt(buf, from)
	return buf, err
}

// bytes returns the object in a slice that outlives c.
func (c *content) bytes() ([]byte, error) {
	switch {
	case c.path != "":
		return os.ReadFile(c.path)
	case c.borrowed != nil:
		return bytes.Clone(c.data), nil
	}
	return slices.Clip(c.data), nil
}

// rest gives up c's descriptor until the next read, so that a deep tree of
// waiting bases cannot use up the process's descriptors.
func (c *content) rest() {
	if c.file != nil {
		_ = c.file.Close()
		c.file = nil
	}
}

// release may be called twice, and on nil.
func (c *content) release() {
	if c == nil {
		return
	}
	c.rest()
	if c.path != "" {
		_ = os.Remove(c.path) // at worst it goes with the quarantine
	}
	if c.borrowed != nil {
		giveBack(c.borrowed)
	}
	*c = content{}
}
