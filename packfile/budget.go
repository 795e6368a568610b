package packfile

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Buffers for objects come in powers of two, from one budget for the process.
const (
	minBufferBits = 12
	maxBufferBits = 23
	bufferBudget  = 64 << 20
	// Only small buffers may use the last of the budget, so that an everyday
	// push stays in memory beside packs of large objects.
	smallBuffer  = 256 << 10
	smallReserve = 16 << 20
)

var (
	buffers  [maxBufferBits + 1]sync.Pool
	borrowed atomic.Int64
)

// borrow returns a buffer of at least size bytes, or nil if none can be spared.
func borrow(size int64) *[]byte {
	if size > 1<<maxBufferBits {
		return nil
	}
	class := max(bits.Len64(uint64(max(size, 1)-1)), minBufferBits)
	size = 1 << class
	most := int64(bufferBudget)
	if size > smallBuffer {
		most -= smallReserve
	}
	if borrowed.Add(size) > most {
		borrowed.Add(-size)
		return nil
	}
	if buf, ok := buffers[class].Get().(*[]byte); ok {
		return buf
	}
	return new(make([]byte, size))
}

func giveBack(buf *[]byte) {
	borrowed.Add(-int64(len(*buf)))
	buffers[bits.Len(uint(len(*buf)-1))].Put(buf)
}

// helpers bounds the goroutines, and so the decoders, that resolves add to their callers'.
var helpers = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
