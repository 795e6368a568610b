package packfile

import (
	"context"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget bounds what the packs and stores that share it use together:
//
//   - Objects being patched share 64 MiB, and go through temporary files beyond that.
//   - The objects that were resolved or read last share a cache of 32 MiB.
//   - A pack of more than 4,096 objects waits, once it has arrived, until there
//     is room for its table, which takes 52 to 80 bytes an object.
//   - All resolves together add at most one goroutine for each core.
type Budget struct {
	borrowedBytes atomic.Int64
	cache         *objectCache
	mediumTables  *semaphore.Weighted // in objects
	largeTables   *semaphore.Weighted // in objects
	workers       *semaphore.Weighted
}

// NewBudget returns a budget of which nothing is in use.
func NewBudget() *Budget {
	return &Budget{
		cache:        newObjectCache(),
		mediumTables: semaphore.NewWeighted(mediumTablesBudget),
		largeTables:  semaphore.NewWeighted(largeTablesBudget),
		workers:      semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
	}
}

// DefaultBudget is shared by [OpenStore] and by each [Resolve] that is given no other.
var DefaultBudget = NewBudget()

// Buffers for objects come in powers of two.
const (
	minBufferBits = 12
	maxBufferBits = 23
	bufferBudget  = 64 << 20
	// Only small buffers may use the last of the budget, so that an everyday
	// push stays in memory beside packs of large objects.
	smallBuffer        = 256 << 10
	smallBufferReserve = 16 << 20
)

// bufferPools holds idle buffers, by the logarithm of their size.
var bufferPools [maxBufferBits + 1]sync.Pool

func bufferBits(size int64) int {
	return max(bits.Len64(uint64(max(size, 1)-1)), minBufferBits)
}

// borrowBuffer returns a buffer of at least size bytes, or nil if none can be spared.
func (b *Budget) borrowBuffer(size int64) *[]byte {
	class := bufferBits(size)
	if class > maxBufferBits {
		return nil
	}
	size = 1 << class
	limit := int64(bufferBudget)
	if size > smallBuffer {
		limit -= smallBufferReserve
	}
	if b.borrowedBytes.Add(size) > limit {
		b.borrowedBytes.Add(-size)
		return nil
	}
	if buf, ok := bufferPools[class].Get().(*[]byte); ok {
		return buf
	}
	return new(make([]byte, size))
}

func (b *Budget) returnBuffer(buf *[]byte) {
	size := int64(len(*buf))
	b.borrowedBytes.Add(-size)
	bufferPools[bufferBits(size)].Put(buf)
}

// Tables are measured in objects. Medium and large ones have separate queues,
// so that a pack never waits behind a far larger one.
const (
	smallTable         = 4 << 10 // up to this, a table is no larger than a resolve's buffers, and never waits
	mediumTable        = 128 << 10
	mediumTablesBudget = 512 << 10
	largeTablesBudget  = 1 << 20 // a table that is larger still takes all of it
)

// reserveTable waits until there is room for a pack's table, which cannot go to
// disk. A resolve calls it once, holding nothing else of the budget, and only
// after the pack's last byte, so a slow sender keeps nobody waiting. The caller
// drops the table before it calls release.
func (b *Budget) reserveTable(ctx context.Context, objects int64) (release func(), err error) {
	if objects <= smallTable {
		return func() {}, nil
	}
	queue := b.mediumTables
	if objects > mediumTable {
		queue = b.largeTables
	}
	share := min(objects, largeTablesBudget)
	if err := queue.Acquire(ctx, share); err != nil {
		return nil, context.Cause(ctx)
	}
	return sync.OnceFunc(func() {
		if objects > mediumTable {
			// Otherwise the next large table is allocated before this one is collected, and the peak doubles.
			runtime.GC()
		}
		queue.Release(share)
	}), nil
}
