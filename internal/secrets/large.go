package secrets

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// A file of up to maxHeldBytes is held in memory, so that its next version can be compared
// with it. A larger one streams. Those above largeFileBytes share a budget.
const (
	maxHeldBytes     = 16 << 20
	largeFileBytes   = 1 << 20
	largeFilesBudget = 8 * maxHeldBytes
)

// largeFiles is that budget. One file can take all the time that a scan has,
// so a run and its children get room for one at a time.
type largeFiles struct {
	turns *quota.Pool
	bytes *semaphore.Weighted
}

func newLargeFiles() *largeFiles {
	return &largeFiles{
		turns: quota.NewLargeScans(),
		bytes: semaphore.NewWeighted(largeFilesBudget),
	}
}

// hold waits until there is room for a file of the run whose request this is.
// If ctx ends first it returns ctx.Err(), by which [Scanner.Limit] knows a timeout.
func (l *largeFiles) hold(ctx context.Context, size int64) (release func(), err error) {
	defer quota.Waiting(ctx)()
	turn := l.turns.For(quota.OwnerOf(ctx))
	if turn.Wait(ctx) != nil {
		return nil, ctx.Err()
	}
	if err := l.bytes.Acquire(ctx, size); err != nil {
		turn.Release()
		return nil, err
	}
	return func() {
		l.bytes.Release(size)
		turn.Release()
	}, nil
}
