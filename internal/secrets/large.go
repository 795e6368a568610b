package secrets

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// maxLargeScans is how many files of more than one chunk the door scans at once.
const maxLargeScans = 8

// largeFiles bounds those scans. One can take all the time that a scan has,
// so a run and its children get one at a time.
type largeFiles struct {
	turns *quota.Pool
	slots *semaphore.Weighted
}

// hold waits for the turn of the run whose request this is.
// If ctx ends first it returns ctx.Err(), by which [Scanner.Limit] knows a timeout.
func (l largeFiles) hold(ctx context.Context) (release func(), err error) {
	defer quota.Waiting(ctx)()
	turn := l.turns.For(quota.OwnerOf(ctx))
	if turn.Wait(ctx) != nil {
		return nil, ctx.Err()
	}
	if err := l.slots.Acquire(ctx, 1); err != nil {
		turn.Release()
		return nil, err
	}
	return func() {
		l.slots.Release(1)
		turn.Release()
	}, nil
}
