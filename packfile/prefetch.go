package packfile

import (
	"context"
	"sync"

	"github.com/gitdoor/gitdoor/oid"
)

const (
	prefetchAfter = 8 // bases; fewer would not repay a goroutine
	prefetchQueue = 1024
	prefetchBytes = cacheBudget / 2 // more would be evicted before its use
)

// prefetcher reads a thin pack's bases into the cache while the pack arrives,
// on a core that would be idle. It is only a hint: what it skips or fails to
// read is read, and any error found, when the deltas are resolved.
type prefetcher struct {
	bases   *Store
	hints   int
	queue   chan oid.ID
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// hint names the base of the REF_DELTA that d has open.
func (p *prefetcher) hint(d *decoder) {
	if p.bases == nil || d.baseSize > largestCached {
		return
	}
	if p.hints++; p.hints == prefetchAfter {
		p.queue = make(chan oid.ID, prefetchQueue)
		var ctx context.Context
		ctx, p.cancel = context.WithCancel(d.ctx)
		own := newDecoder(ctx, d.dir)
		p.running.Go(func() { p.run(own) })
	}
	select {
	case p.queue <- d.baseID:
	default:
	}
}

func (p *prefetcher) run(d *decoder) {
	defer d.release()
	var fetched int64
	for id := range p.queue {
		if fetched >= prefetchBytes || d.ctx.Err() != nil {
			return
		}
		if !helpers.TryAcquire(1) { // taken for each base, since the sender may stall
			continue
		}
		if c, err := p.bases.load(d, id); err == nil {
			fetched += c.size
			c.release()
		}
		helpers.Release(1)
	}
}

func (p *prefetcher) stop() {
	if p.queue != nil {
		p.cancel()
		close(p.queue)
		p.running.Wait()
	}
}
