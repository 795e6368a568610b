package push

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/quota"
)

// slots bounds the pushes that are served at once, and those that wait.
type slots struct {
	limits   config.Limits
	underWay *quota.Pool // served or waiting
	serving  *quota.Pool
	gauge    prometheus.Gauge
}

func newSlots(limits config.Limits, gauge prometheus.Gauge) *slots {
	total := int64(limits.MaxPushes + limits.MaxQueuedPushes)
	return &slots{
		limits: limits,
		underWay: &quota.Pool{
			What:    "pushes under way (limits.max_pushes_per_run, limits.max_queued_pushes)",
			Total:   total,
			PerRun:  int64(limits.MaxPushesPerRun),
			PerRepo: total - int64(limits.MaxQueuedPushes/4),
		},
		serving: &quota.Pool{Total: int64(limits.MaxPushes)},
		gauge:   gauge,
	}
}

// take waits until the slot is the push's. No run or repository can fill the
// queue: past its share it is refused at once.
func (s *slots) take(ctx context.Context, owner quota.Owner, slot *quota.Hold) (release func(), err error) {
	place := s.underWay.For(owner)
	if err := place.Add(1); err != nil {
		return nil, err
	}
	s.gauge.Inc()
	release = func() {
		slot.Release()
		place.Release()
		s.gauge.Dec()
	}
	waiting, cancel := context.WithTimeout(ctx, s.limits.QueueTimeout)
	defer cancel()
	if slot.Wait(waiting) == nil {
		return release, nil
	}
	release()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, explain.Unavailable(fmt.Sprintf(
		"the door is overloaded, and had no room within %s (limits.queue_timeout)", s.limits.QueueTimeout))
}
