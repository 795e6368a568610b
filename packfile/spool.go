package packfile

import (
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"hash"
	"io"
	"os"
)

// upload reads the sender's bytes, and spools and hashes them on the way.
type upload struct {
	ctx   context.Context
	from  io.Reader
	spool *os.File
	most  int64
	size  int64
	err   error
	sum   hash.Hash
	tail  []byte // the last bytes, kept out of sum: they may be the checksum itself
}

func newUpload(ctx context.Context, from io.Reader, spool *os.File, most int64) *upload {
	return &upload{ctx: ctx, from: from, spool: spool, most: most, sum: sha1.New(), tail: make([]byte, 0, 2*checksumLen)}
}

// Read repeats its first error, so that no layer above can lose it.
func (u *upload) Read(p []byte) (n int, _ error) {
	if u.err == nil {
		if n, u.err = u.receive(p); u.err != nil && !atEnd(u.err) {
			n, u.err = 0, readError{u.err}
		}
	}
	return n, u.err
}

func (u *upload) receive(p []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	n, readErr := u.from.Read(p)
	if readErr != nil && !atEnd(readErr) {
		return 0, fmt.Errorf("read the pack: %w", readErr)
	}
	if n == 0 {
		return 0, readErr
	}
	u.size += int64(n)
	if err := LimitPackBytes.check(u.size, u.most); err != nil {
		return 0, err
	}
	if _, err := u.spool.Write(p[:n]); err != nil {
		return 0, fmt.Errorf("spool the pack: %w", err)
	}
	u.hash(p[:n])
	return n, readErr
}

func (u *upload) hash(p []byte) {
	if body := len(p) - checksumLen; body > 0 {
		_, _ = u.sum.Write(u.tail)
		_, _ = u.sum.Write(p[:body])
		u.tail, p = u.tail[:0], p[body:]
	}
	u.tail = append(u.tail, p...)
	if extra := len(u.tail) - checksumLen; extra > 0 {
		_, _ = u.sum.Write(u.tail[:extra])
		u.tail = append(u.tail[:0], u.tail[extra:]...)
	}
}

// intact reports whether the last bytes read are the checksum of all the others.
func (u *upload) intact() bool { return bytes.Equal(u.sum.Sum(nil), u.tail) }

// spoolSection reads one entry back from the spool.
type spoolSection struct {
	spool     *os.File
	next, end int64
}

func (s *spoolSection) Read(p []byte) (int, error) {
	if s.next == s.end {
		return 0, io.EOF
	}
	n, err := s.spool.ReadAt(p[:min(int64(len(p)), s.end-s.next)], s.next)
	if err != nil {
		return 0, readError{fmt.Errorf("read the spooled pack: %w", err)}
	}
	s.next += int64(n)
	return n, nil
}

// original reads the pack as it was received. Install completes a thin pack
// in place, which overwrites its header and its checksum.
type original struct {
	spool    *os.File
	size     int64
	header   [packHeaderLen]byte
	checksum [checksumLen]byte
}

func (o *original) ReadAt(p []byte, offset int64) (int, error) {
	n, err := o.spool.ReadAt(p, offset)
	if offset < packHeaderLen {
		copy(p[:n], o.header[offset:])
	}
	if at := o.size - checksumLen - offset; at < int64(n) {
		copy(p[max(at, 0):n], o.checksum[max(-at, 0):])
	}
	return n, err
}
