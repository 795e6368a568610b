package packfile

import (
	"context"
	"fmt"
	"unsafe"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// A pack's table cannot go to disk, so packs wait for room, counted in objects.
// Each waits once, holding nothing else, and only after its last byte: a slow
// sender keeps nobody waiting. Each class has its own queue.
const (
	smallTable  = 4 << 10 // up to this, a table is no larger than a resolve's buffers
	mediumTable = 128 << 10
	mediumRoom  = 512 << 10
	largeRoom   = 1 << 20 // a larger table takes all of it
)

var (
	mediumTables = semaphore.NewWeighted(mediumRoom)
	largeTables  = semaphore.NewWeighted(largeRoom)
)

// room is the memory of one pack's table. Past smallTable it lies outside the
// Go heap, where the collector would let as much again pile up in garbage, and
// would free one pack's table only after the next was built.
type room struct {
	queue  *semaphore.Weighted
	share  int64
	mapped [][]byte
}

// reserve waits for room for a table.
func (r *room) reserve(ctx context.Context, objects int64) error {
	if objects <= smallTable {
		return nil
	}
	queue, share := mediumTables, min(objects, largeRoom)
	if objects > mediumTable {
		queue = largeTables
	}
	if queue.Acquire(ctx, share) != nil {
		return context.Cause(ctx)
	}
	r.queue, r.share = queue, share
	return nil
}

// column sets *to to an empty slice with space for n zero values, good until r is
// released. The collector does not see them, so they hold no pointers.
func column[T entry | refDelta | int32](r *room, to *[]T, n int64) error {
	if n <= smallTable {
		*to = make([]T, 0, n)
		return nil
	}
	memory, err := unix.Mmap(-1, 0, int(n)*int(unsafe.Sizeof(*new(T))), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("allocate a table of %d objects: %w", n, err)
	}
	r.mapped = append(r.mapped, memory)
	*to = unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)[:0]
	return nil
}

func (r *room) release() {
	for _, memory := range r.mapped {
		_ = unix.Munmap(memory) // fails only for what was never mapped
	}
	if r.queue != nil {
		r.queue.Release(r.share)
	}
	*r = room{}
}
