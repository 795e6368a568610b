package secrets

import (
	"bytes"
	"context"
)

const (
	// chunkBytes is how much of a text is decoded and searched at once, which bounds a scan's memory.
	chunkBytes = 1 << 20
	// margin is how much of the text on either side a chunk is searched with, so that no secret is cut in two.
	margin = maxReach
)

// stream scans a text of any length as it is written.
type stream struct {
	ctx    context.Context
	finder *finder
	// found gets each secret, with its line and with offsets in the whole text. An error ends the scan.
	found func(match) error
	// passed, if set, gets the text once all that could make it part of a secret has been scanned.
	passed func([]byte)

	isBinary bool
	newline  []byte // nil until the text's start has been seen
	buffer   []byte
	offset   int // of the buffer in the text
	scanned  int // how much of the buffer is only the margin of the next chunk
	lines    int // before the buffer
}

// findAll returns the secrets in a text of any length.
func (f *finder) findAll(ctx context.Context, text string) (matches []match, err error) {
	s := &stream{ctx: ctx, finder: f, found: func(m match) error {
		matches = append(matches, m)
		return nil
	}}
	err = s.scanAll([]byte(text))
	return matches, err
}

func (s *stream) Write(p []byte) (int, error) {
	const capacity = margin + chunkBytes + margin
	written := len(p)
	for len(p) > 0 {
		n := min(len(p), capacity-len(s.buffer))
		s.buffer = append(s.buffer, p[:n]...)
		p = p[n:]
		if len(s.buffer) < capacity {
			break
		}
		if err := s.scan(s.buffer, capacity-margin); err != nil {
			return 0, err
		}
		s.drop(chunkBytes)
		s.scanned = margin
	}
	return written, nil
}

// Close scans what is left.
func (s *stream) Close() error {
	if err := s.scan(s.buffer, len(s.buffer)); err != nil {
		return err
	}
	s.drop(len(s.buffer))
	return nil
}

// scanAll is Write and Close, but copies no text that is one chunk.
func (s *stream) scanAll(text []byte) error {
	if len(text) <= chunkBytes {
		return s.scan(text, len(text))
	}
	if _, err := s.Write(text); err != nil {
		return err
	}
	return s.Close()
}

func (s *stream) drop(n int) {
	if s.passed != nil {
		s.passed(s.buffer[:n])
	}
	s.lines += bytes.Count(s.buffer[:n], s.newline)
	s.offset += n
	s.buffer = s.buffer[:copy(s.buffer, s.buffer[n:])]
}

// scan reports the secrets that start in the text after what has been scanned, and before end.
func (s *stream) scan(text []byte, end int) error {
	if s.newline == nil {
		s.newline = newlineOf(text)
	}
	isMarkedUTF16 := len(s.newline) > 1
	if !isMarkedUTF16 && isBinary(text) {
		s.isBinary = true
	}
	matches, err := s.finder.find(s.ctx, text)
	if err != nil {
		return err
	}
	// A position in base64 is not exact, so two chunks overlap in what they report.
	const slack = margin / 4
	line, counted := s.lines+1, 0
	for _, m := range matches {
		if m.at < s.scanned-slack || m.at >= end+slack {
			continue
		}
		line += bytes.Count(text[counted:m.at], s.newline)
		counted = m.at
		m.line = line
		m.at += s.offset
		for i := range m.cuts {
			m.cuts[i] = m.cuts[i].plus(s.offset)
		}
		if err := s.found(m); err != nil {
			return err
		}
	}
	return nil
}

func newlineOf(text []byte) []byte {
	switch {
	case bytes.HasPrefix(text, []byte("\xff\xfe")):
		return []byte("\n\x00")
	case bytes.HasPrefix(text, []byte("\xfe\xff")):
		return []byte("\x00\n")
	}
	return []byte("\n")
}
