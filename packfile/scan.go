package packfile

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// scanner makes the one pass over a pack as it arrives. It names the plain
// objects, and adds up what the deltas declare without applying any.
type scanner struct {
	d        *decoder
	pack     *Pack
	limits   Limits
	upload   *upload
	in       *bufio.Reader
	journal  journal
	prefetch prefetcher
	kept     keptDeltas

	count, ofsDeltas, refDeltas int64
	resolvedBytes               int64
	instructionBytes            int64
	patchedBytes                int64
}

var uploadBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 2*chunkLen) }}

func (s *scanner) scan(r io.Reader) (err error) {
	raw := &s.pack.raw
	s.upload = newUpload(s.d.ctx, r, raw.spool, s.limits.PackBytes)
	s.in = uploadBuffers.Get().(*bufio.Reader)
	s.in.Reset(s.upload)
	defer func() {
		s.prefetch.stop()
		s.in.Reset(nil)
		uploadBuffers.Put(s.in)
	}()

	if _, err := io.ReadFull(s.in, raw.header[:]); err != nil {
		return fmt.Errorf("header: %w", decodeError(err))
	}
	if s.count, err = parsePackHeader(raw.header[:]); err != nil {
		return err
	}
	if err := LimitObjects.check(s.count, int64(s.limits.Objects)); err != nil {
		return err
	}
	for range s.count {
		offset := s.upload.size - int64(s.in.Buffered())
		if err := s.entry(offset); err != nil {
			return entryError(offset, err)
		}
	}
	if _, err := io.ReadFull(s.in, raw.checksum[:]); err != nil {
		return fmt.Errorf("checksum: %w", decodeError(err))
	}
	switch _, err := s.in.ReadByte(); {
	case err == nil:
		return formatError("bytes follow the checksum")
	case !atEnd(err):
		return err
	case !s.upload.intact():
		return formatError("the checksum is wrong")
	}
	raw.size = s.upload.size
	return nil
}

func entryError(offset int64, err error) error {
	return fmt.Errorf("entry at byte %d: %w", offset, err)
}

func (s *scanner) entry(offset int64) (err error) {
	d := s.d
	if err := d.open(s.in, offset); err != nil {
		return err
	}
	if err := s.admit(); err != nil {
		return err
	}
	if d.kind == plumbing.REFDeltaObject {
		s.prefetch.hint(d)
	}
	s.kept.next()
	r := record{offset: offset, size: d.outSize, baseOffset: d.baseOffset, kind: d.kind, id: d.baseID}
	switch {
	case d.kind.IsDelta():
		err = s.kept.finish(d)
	case d.kind != plumbing.BlobObject && d.size <= largestCached:
		var c *content
		if c, r.id, err = d.buildAndName(d.kind, nil); err == nil {
			s.pack.precache(offset, c)
		}
		c.release()
	default:
		r.id, err = d.streamAndName(d.kind, nil)
	}
	if err != nil {
		return err
	}
	return s.journal.add(r)
}

// admit counts the open entry against the limits, by what it declares. An entry
// that understates is caught at the first byte too many.
func (s *scanner) admit() error {
	d := s.d
	s.resolvedBytes += d.outSize
	if d.kind.IsDelta() {
		s.instructionBytes += d.size
		s.patchedBytes += d.outSize
	}
	switch d.kind {
	case plumbing.OFSDeltaObject:
		s.ofsDeltas++
	case plumbing.REFDeltaObject:
		s.refDeltas++
	}
	if err := LimitObjectBytes.check(d.outSize, s.limits.ObjectBytes); err != nil {
		return err
	}
	return LimitInflatedBytes.check(max(s.resolvedBytes, s.instructionBytes), s.limits.InflatedBytes)
}
