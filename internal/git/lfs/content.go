package lfs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"
	"sync/atomic"

	"github.com/gitdoor/gitdoor/api"
)

// emptyOID names the one object that has no last byte to keep back.
var emptyOID = fmt.Sprintf("%x", sha256.Sum256(nil))

var errWrongContent = api.Invalidf("the content does not have the object's size and SHA-256")

// checkedContent keeps back the last bytes of an object that is not what its
// name says, so that upstream never stores what the audit log does not describe.
type checkedContent struct {
	oid string

	// The transport reads in a goroutine of its own, which may go on after storage has answered.
	mu        sync.Mutex
	body      io.Reader
	remaining int64
	sum       hash.Hash

	mismatch atomic.Bool // the content is not the object's
}

func newCheckedContent(body io.Reader, p pointer) *checkedContent {
	return &checkedContent{oid: p.OID, body: body, remaining: p.Size, sum: sha256.New()}
}

func (c *checkedContent) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remaining == 0 {
		return 0, io.EOF
	}
	n, err := c.body.Read(p[:min(int64(len(p)), c.remaining)])
	c.sum.Write(p[:n])
	c.remaining -= int64(n)
	tooShort := c.remaining > 0 && errors.Is(err, io.EOF)
	wrongSum := c.remaining == 0 && hex.EncodeToString(c.sum.Sum(nil)) != c.oid
	if tooShort || wrongSum {
		c.mismatch.Store(true)
		return 0, errWrongContent
	}
	return n, err
}

// discard reads and drops the rest of the object, none of which then goes upstream.
func (c *checkedContent) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = io.CopyN(io.Discard, c.body, c.remaining)
	c.remaining = 0
}
