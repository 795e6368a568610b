package push

import (
	"context"
	"fmt"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// slots bounds the pushes that are served at once, and those that wait.
type slots struct {
	underWay *quota.Pool // served or waiting
	serving  *quota.Pool
}

func newSlots() *slots {
	return &slots{
		underWay: &quota.Pool{What: "pushes under way (limits.max_pushes_per_run, limits.max_queued_pushes)"},
		serving:  &quota.Pool{},
	}
}

// SizeQueue sets how many pushes are served and may wait. Those under way count against the new limits.
func (pipeline *Pipeline) SizeQueue(limits config.Limits) {
	total := int64(limits.MaxPushes + limits.MaxQueuedPushes)
	perRepo := total - int64(limits.MaxQueuedPushes/4)
	pipeline.slots.underWay.Resize(total, int64(limits.MaxPushesPerRun), perRepo)
	pipeline.slots.serving.Resize(int64(limits.MaxPushes), 0, 0)
}

// waitForSlot returns a context whose work has a slot. No run or repository can fill the
// queue: past its share it is refused at once. So is a run that may not write.
func (b *batch) waitForSlot(ctx context.Context) (context.Context, error) {
	if b.run.Access != api.Write {
		return nil, b.applyRefRules(func(*Push) policy.RefRule { return policy.RefRule{} })
	}
	// The token's run is the owner, or else a sandbox could multiply its share by naming new branches.
	owner := quota.Owner{Run: b.run.TokenOwner(), Repo: b.run.RepoID}
	place := b.pipeline.slots.underWay.For(owner)
	if err := place.Add(1); err != nil {
		return nil, err
	}
	slot := b.pipeline.slots.serving.For(owner)
	inFlight := b.pipeline.Metrics.PushesInFlight
	inFlight.Inc()
	b.cleanups = append(b.cleanups, inFlight.Dec, place.Release, slot.Release)

	waiting, cancel := context.WithTimeout(ctx, b.limits.QueueTimeout)
	defer cancel()
	if slot.Wait(waiting) == nil {
		return quota.WithSlot(ctx, slot), nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, explain.Unavailable(fmt.Sprintf(
		"the door is overloaded, and had no room within %s (limits.queue_timeout)", b.limits.QueueTimeout))
}
