package push

import (
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/explain"
)

// slots bounds the pushes that are served at once, and those that wait.
type slots struct {
	limits  config.Limits
	serving *semaphore.Weighted
	gauge   prometheus.Gauge

	mu    sync.Mutex
	total int // served or waiting
	byRun map[api.RunID]int
}

func newSlots(limits config.Limits, gauge prometheus.Gauge) *slots {
	return &slots{
		limits:  limits,
		serving: semaphore.NewWeighted(int64(limits.MaxPushes)),
		gauge:   gauge,
		byRun:   map[api.RunID]int{},
	}
}

// take waits for a slot. One run cannot fill the queue: past its share it is refused at once.
func (s *slots) take(ctx context.Context, run api.RunID) (release func(), err error) {
	total, ofRun := s.count(run, +1)
	if err := s.wait(ctx, total, ofRun); err != nil {
		s.count(run, -1)
		return nil, err
	}
	return func() {
		s.serving.Release(1)
		s.count(run, -1)
	}, nil
}

func (s *slots) wait(ctx context.Context, total, ofRun int) error {
	limits := s.limits
	if ofRun > limits.MaxPushesPerRun {
		return explain.Unavailable(fmt.Sprintf(
			"this run has %d pushes under way already (limits.max_pushes_per_run)", limits.MaxPushesPerRun))
	}
	if total > limits.MaxPushes+limits.MaxQueuedPushes {
		return explain.Unavailable("the door is overloaded, and its queue is full (limits.max_queued_pushes)")
	}
	waiting, cancel := context.WithTimeout(ctx, limits.QueueTimeout)
	defer cancel()
	if s.serving.Acquire(waiting, 1) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return explain.Unavailable(fmt.Sprintf(
		"the door is overloaded, and had no room within %s (limits.queue_timeout)", limits.QueueTimeout))
}

func (s *slots) count(run api.RunID, change int) (total, ofRun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total += change
	s.byRun[run] += change
	if s.byRun[run] == 0 {
		delete(s.byRun, run)
	}
	s.gauge.Set(float64(s.total))
	return s.total, s.byRun[run]
}
