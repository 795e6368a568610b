package proxy

import (
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
)

// slots bounds the pushes that are served at once, and those that wait.
type slots struct {
	limits  config.Limits
	serving *semaphore.Weighted
	gauge   prometheus.Gauge

	mu    sync.Mutex
	total int
	byRun map[api.RunID]int
}

func newSlots(limits config.Limits, gauge prometheus.Gauge) *slots {
	return &slots{limits: limits, serving: semaphore.NewWeighted(int64(limits.MaxPushes)), gauge: gauge, byRun: map[api.RunID]int{}}
}

// take waits for a slot. One run cannot fill the queue: past its share it is refused at once.
func (s *slots) take(ctx context.Context, run api.RunID) (release func(), err error) {
	inAll, ofRun := s.count(run, +1)
	ctx, cancel := context.WithTimeout(ctx, s.limits.QueueTimeout)
	defer cancel()
	switch {
	case ofRun > s.limits.MaxPushesPerRun:
		err = unavailable(fmt.Sprintf("this run has %d pushes under way already (limits.max_pushes_per_run)", s.limits.MaxPushesPerRun))
	case inAll > s.limits.MaxPushes+s.limits.MaxQueuedPushes:
		err = unavailable("the door is overloaded, and its queue is full (limits.max_queued_pushes)")
	case s.serving.Acquire(ctx, 1) != nil:
		err = unavailable(fmt.Sprintf("the door is overloaded, and had no room within %s (limits.queue_timeout)", s.limits.QueueTimeout))
	default:
		return func() {
			s.serving.Release(1)
			s.count(run, -1)
		}, nil
	}
	s.count(run, -1)
	return nil, err
}

func (s *slots) count(run api.RunID, change int) (inAll, ofRun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total, s.byRun[run] = s.total+change, s.byRun[run]+change
	if s.byRun[run] == 0 {
		delete(s.byRun, run)
	}
	s.gauge.Set(float64(s.total))
	return s.total, s.byRun[run]
}
