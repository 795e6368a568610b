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
	limit int64
	size  int64
	err   error
	sum   hash.Hash
	tail  []byte // the last bytes, kept out of sum: they may be the checksum itself
}

func newUpload(ctx context.Context, from io.Reader, spool *os.File, limit int64) *upload {
	tail := make([]byte, 0, 2*checksumLen)
	return &upload{ctx: ctx, from: from, spool: spool, limit: limit, sum: sha1.New(), tail: tail}
}

// Read repeats its first error, so that no layer above can lose it.
func (u *upload) Read(p []byte) (int, error) {
	if u.err != nil {
		return 0, u.err
	}
	n, err := u.receive(p)
	if err != nil && !isEOF(err) {
		u.err = readError{err}
		return 0, u.err
	}
	u.err = err
	return n, err
}

func (u *upload) receive(p []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	n, readErr := u.from.Read(p)
	if readErr != nil && !isEOF(readErr) {
		return 0, fmt.Errorf("read the pack: %w", readErr)
	}
	if n == 0 {
		return 0, readErr
	}
	u.size += int64(n)
	if err := LimitPackBytes.check(u.size, u.limit); err != nil {
		return 0, err
	}
	if _, err := u.spool.Write(p[:n]); err != nil {
		return 0, fmt.Errorf("spool the pack: %w", err)
	}
	u.hash(p[:n])
	return n, readErr
}

// hash adds p to the sum, but holds back in tail the last 20 bytes read so far.
func (u *upload) hash(p []byte) {
	if body := len(p) - checksumLen; body > 0 {
		_, _ = u.sum.Write(u.tail)
		_, _ = u.sum.Write(p[:body])
		u.tail = u.tail[:0]
		p = p[body:]
	}
	u.tail = append(u.tail, p...)
	if extra := len(u.tail) - checksumLen; extra > 0 {
		_, _ = u.sum.Write(u.tail[:extra])
		u.tail = append(u.tail[:0], u.tail[extra:]...)
	}
}

// checksumMatches reports whether the last bytes read are the checksum of all the others.
func (u *upload) checksumMatches() bool { return bytes.Equal(u.sum.Sum(nil), u.tail) }

// spoolSection reads one entry back from the spool.
type spoolSection struct {
	spool *os.File
	next  int64
	end   int64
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

// rawPack reads the pack as it was received. Install completes a thin pack
// in place, which overwrites its header and its checksum, so those are kept here.
type rawPack struct {
	spool    *os.File
	size     int64
	header   [packHeaderLen]byte
	checksum [checksumLen]byte
}

func (r *rawPack) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.spool.ReadAt(p, offset)
	if offset < packHeaderLen {
		copy(p[:n], r.header[offset:])
	}
	checksumAt := r.size - checksumLen - offset // within p; negative if p starts inside the checksum
	if checksumAt < int64(n) {
		copy(p[max(checksumAt, 0):n], r.checksum[max(-checksumAt, 0):])
	}
	return n, err
}
