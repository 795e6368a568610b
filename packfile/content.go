package packfile

import (
	"bytes"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// content is a resolved object. Its bytes are in one of three places: a buffer
// borrowed from a budget, a temporary file, or a slice that is never reused.
type content struct {
	kind plumbing.ObjectType
	size int64
	data []byte // unless it is in a file

	buffer *[]byte // behind data, if borrowed
	budget *Budget // that lent the buffer

	path string
	file *os.File // nil after closeFile, until the next read
}

// newContent finds a place for size bytes. It never waits, so resolves cannot
// deadlock. size may be a sender's lie, so the heap grows only as bytes arrive.
func newContent(kind plumbing.ObjectType, size int64, budget *Budget, dir string) (*content, error) {
	c := &content{kind: kind, size: size, budget: budget, buffer: budget.borrowBuffer(size)}
	if c.buffer != nil {
		c.data = (*c.buffer)[:0]
		return c, nil
	}
	if dir == "" {
		return c, nil
	}
	file, err := os.CreateTemp(dir, "object-")
	if err != nil {
		return nil, err
	}
	c.file = file
	c.path = file.Name()
	return c, nil
}

// Write adds to a content that is in memory.
func (c *content) Write(p []byte) (int, error) {
	if len(p) > cap(c.data)-len(c.data) {
		// Double the slice, but not past the declared size.
		growth := min(len(c.data), int(c.size)-len(c.data))
		c.data = slices.Grow(c.data, max(len(p), growth))
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// slice returns len(buf) bytes from an offset. It uses buf only if they must be read from a file.
func (c *content) slice(buf []byte, offset int64) ([]byte, error) {
	if c.path == "" {
		return c.data[offset:][:len(buf)], nil
	}
	if c.file == nil {
		file, err := os.Open(c.path)
		if err != nil {
			return nil, err
		}
		c.file = file
	}
	_, err := c.file.ReadAt(buf, offset)
	return buf, err
}

// bytes returns the object in a slice that outlives c.
func (c *content) bytes() ([]byte, error) {
	switch {
	case c.path != "":
		return os.ReadFile(c.path)
	case c.buffer != nil:
		return bytes.Clone(c.data), nil
	}
	return slices.Clip(c.data), nil
}

// closeFile gives up c's descriptor until the next read, so that a deep tree of
// waiting bases cannot use up the process's descriptors.
func (c *content) closeFile() {
	if c.file != nil {
		_ = c.file.Close()
		c.file = nil
	}
}

// release frees c's buffer or file. It may be called twice, and on nil.
func (c *content) release() {
	if c == nil {
		return
	}
	c.closeFile()
	if c.path != "" {
		_ = os.Remove(c.path) // at worst it goes with the quarantine
	}
	if c.buffer != nil {
		c.budget.returnBuffer(c.buffer)
	}
	*c = content{}
}
