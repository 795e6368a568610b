package packfile

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// scanner makes the one pass over a pack as it arrives. It hashes the plain
// objects, and adds up what the deltas declare without applying any.
type scanner struct {
	d       *decoder
	pack    *Pack
	limits  Limits
	journal journal

	count            int64 // of entries
	ofsDeltas        int64
	refDeltas        int64
	resolvedBytes    int64 // of all objects
	patchedBytes     int64 // of the objects that deltas give
	instructionBytes int64 // of the deltas themselves
}

var uploadBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 2*chunkLen) }}

func (s *scanner) scan(r io.Reader) error {
	raw := &s.pack.raw
	upload := newUpload(s.d.ctx, r, raw.spool, s.limits.PackBytes)
	in := uploadBuffers.Get().(*bufio.Reader)
	in.Reset(upload)
	defer func() {
		in.Reset(nil)
		uploadBuffers.Put(in)
	}()

	if _, err := io.ReadFull(in, raw.header[:]); err != nil {
		return fmt.Errorf("header: %w", decodeError(err))
	}
	count, err := parsePackHeader(raw.header[:])
	if err != nil {
		return err
	}
	if err := LimitObjects.check(count, int64(s.limits.Objects)); err != nil {
		return err
	}
	s.count = count
	for range count {
		offset := upload.size - int64(in.Buffered())
		if err := s.scanEntry(in, offset); err != nil {
			return entryError(offset, err)
		}
	}
	if _, err := io.ReadFull(in, raw.checksum[:]); err != nil {
		return fmt.Errorf("checksum: %w", decodeError(err))
	}
	_, err = in.ReadByte()
	switch {
	case err == nil:
		return formatError("bytes follow the checksum")
	case !isEOF(err):
		return err
	case !upload.checksumMatches():
		return formatError("the checksum is wrong")
	}
	raw.size = upload.size
	return nil
}

func entryError(offset int64, err error) error {
	return fmt.Errorf("entry at byte %d: %w", offset, err)
}

func (s *scanner) scanEntry(in *bufio.Reader, offset int64) error {
	d := s.d
	if err := d.open(in, offset); err != nil {
		return err
	}
	s.countEntry()
	if err := s.checkLimits(); err != nil {
		return err
	}
	r := note{offset: offset, size: d.objectSize, baseOffset: d.baseOffset, kind: d.kind, id: d.baseID}
	var err error
	if d.kind.IsDelta() {
		err = d.inflate(io.Discard) // only inflating it shows where it ends
	} else {
		r.id, err = s.hashPlainObject(offset)
	}
	if err != nil {
		return err
	}
	return s.journal.add(r)
}

func (s *scanner) hashPlainObject(offset int64) (oid.ID, error) {
	d := s.d
	if d.size > maxCachedObject {
		return d.streamAndHash(d.kind, nil)
	}
	c, id, err := d.buildAndHash(d.kind, nil)
	if err != nil {
		return oid.ID{}, err
	}
	s.pack.precache(offset, c)
	c.release()
	return id, nil
}

// countEntry adds what the open entry declares to the totals. An entry that
// understates its size is caught later, at the first byte too many.
func (s *scanner) countEntry() {
	d := s.d
	s.resolvedBytes += d.objectSize
	if d.kind.IsDelta() {
		s.instructionBytes += d.size
		s.patchedBytes += d.objectSize
	}
	switch d.kind {
	case plumbing.OFSDeltaObject:
		s.ofsDeltas++
	case plumbing.REFDeltaObject:
		s.refDeltas++
	}
}

func (s *scanner) checkLimits() error {
	if err := LimitObjectBytes.check(s.d.objectSize, s.limits.ObjectBytes); err != nil {
		return err
	}
	return LimitInflatedBytes.check(max(s.resolvedBytes, s.instructionBytes), s.limits.InflatedBytes)
}
