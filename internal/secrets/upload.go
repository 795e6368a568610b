package secrets

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Upload is the content of an LFS object on its way to upstream. It hands on only what has been
// scanned, so upstream gets neither a secret nor the end of an object that holds one.
type Upload struct {
	// The transport reads in a goroutine of its own, which may go on after storage has answered.
	mu     sync.Mutex
	from   io.Reader
	found  *findings
	stream *stream
	piece  []byte
	passed bytes.Buffer
	err    error // io.EOF once all has passed
}

// NewUpload returns the content, of so many bytes, to be sent in place of from. It scans
// the first chunk, which is all of most text files, so that they are refused before any request.
func (s *Scanner) NewUpload(ctx context.Context, p Policy, from io.Reader, size int64) (*Upload, error) {
	finders, err := s.findersFor(ctx)
	if err != nil {
		return nil, err
	}
	u := &Upload{from: from, found: s.newFindings(p), piece: make([]byte, min(size+1, 64<<10))}
	u.stream = &stream{
		ctx:    ctx,
		finder: finders.forMode(p.Mode),
		found: func(m match) error {
			return u.found.add(m, policy.SecretFinding{Place: policy.InLFSObject, Line: m.line})
		},
		passed: func(text []byte) { u.passed.Write(text) },
	}
	u.fill()
	return u, nil
}

func (u *Upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fill()
	if u.passed.Len() == 0 {
		return 0, u.err
	}
	return u.passed.Read(p)
}

// Close makes an Upload a request's body, by which [Scanner.Guard] knows it.
func (u *Upload) Close() error { return nil }

// fill reads until some text has passed, or none ever will.
func (u *Upload) fill() {
	for u.passed.Len() == 0 && u.err == nil {
		n, readErr := u.from.Read(u.piece)
		u.err = readErr
		if err := u.scan(u.piece[:n], errors.Is(readErr, io.EOF)); err != nil {
			u.err = err
			u.passed.Reset()
		}
	}
}

// scan has no deadline but the request's, since the sender sets the pace. The run pays for its time.
func (u *Upload) scan(piece []byte, isLast bool) error {
	stopCharging, err := quota.UseCPU(u.stream.ctx)
	if err != nil {
		return err
	}
	defer stopCharging()
	_, err = u.stream.Write(piece)
	if err == nil && isLast {
		err = u.stream.Close()
	}
	refusal := u.found.refusal("take it out of the file by hand, in each commit that has that version of it; " +
		"gitdoor-sandbox check and fix do not see into LFS files")
	if refusal != nil {
		return refusal
	}
	return err
}

// Found returns what has been found since it was last called, and counts that.
func (u *Upload) Found() api.Content {
	u.mu.Lock()
	defer u.mu.Unlock()
	content := u.found.content
	u.found.content = api.Content{}
	u.found.scanner.Count(content)
	return content
}

// Complete reports whether the last byte has been handed on.
func (u *Upload) Complete() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return errors.Is(u.err, io.EOF) && u.passed.Len() == 0
}

// Refusal returns why the content was stopped, or nil.
func (u *Upload) Refusal() *policy.Refusal {
	u.mu.Lock()
	defer u.mu.Unlock()
	refusal, _ := errors.AsType[*policy.Refusal](u.err)
	return refusal
}
