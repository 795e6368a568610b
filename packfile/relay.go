package packfile

import (
	"io"
	"sync"
)

const (
	worthRelaying = 1 << 20
	relayBlocks   = 4
	relayBlockLen = 256 << 10
)

var relayBuffers = sync.Pool{New: func() any { return new([relayBlocks][relayBlockLen]byte) }}

// relay feeds a hash from another goroutine. Hashing a large object with
// collision detection takes about as long as all else that is done to it.
type relay struct {
	buffer     *[relayBlocks][relayBlockLen]byte
	block      []byte
	full, free chan []byte
	running    sync.WaitGroup
}

func newRelay(hash io.Writer) *relay {
	r := &relay{
		buffer: relayBuffers.Get().(*[relayBlocks][relayBlockLen]byte),
		full:   make(chan []byte, relayBlocks),
		free:   make(chan []byte, relayBlocks),
	}
	for i := range r.buffer {
		r.free <- r.buffer[i][:0]
	}
	r.block = <-r.free
	r.running.Go(func() {
		for block := range r.full {
			_, _ = hash.Write(block)
			r.free <- block[:0]
		}
	})
	return r
}

func (r *relay) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), relayBlockLen-len(r.block))
		r.block, rest = append(r.block, rest[:n]...), rest[n:]
		if len(r.block) == relayBlockLen {
			r.full <- r.block
			r.block = <-r.free
		}
	}
	return len(p), nil
}

// finish returns once the hash has all that was written.
func (r *relay) finish() {
	r.full <- r.block
	close(r.full)
	r.running.Wait()
	relayBuffers.Put(r.buffer)
}
