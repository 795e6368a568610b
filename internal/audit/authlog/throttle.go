package authlog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// throttle logs each caller's first request of a period at once, and the number of their others
// at its end. Callers past maxCallers share one line, so a period has at most 2*maxCallers+1.
// The lines' counts add up to the number of requests.
type throttle struct {
	log        *slog.Logger
	level      slog.Level
	message    string
	period     time.Duration
	maxCallers int

	mu       sync.Mutex
	timer    *time.Timer // nil between periods
	repeats  map[source]repeats
	overflow int
}

// source is a caller, less the id of one request.
type source struct {
	audit.Caller
	run api.RunID
}

type repeats struct {
	count int
	last  audit.Caller
}

func newThrottle(log *slog.Logger, level slog.Level, message string, period time.Duration, maxCallers int) *throttle {
	return &throttle{
		log:        log,
		level:      level,
		message:    message,
		period:     period,
		maxCallers: maxCallers,
		repeats:    map[source]repeats{},
	}
}

func (t *throttle) note(ctx context.Context, run api.RunID) {
	caller := audit.CallerOf(ctx)
	if t.isFirst(caller, run) {
		t.write(caller, run, 1)
	}
}

// isFirst counts the request unless it is to be logged now.
func (t *throttle) isFirst(caller audit.Caller, run api.RunID) bool {
	from := source{caller, run}
	from.RequestID = ""
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		t.timer = time.AfterFunc(t.period, t.endPeriod)
	}
	earlier, seen := t.repeats[from]
	switch {
	case seen:
		t.repeats[from] = repeats{earlier.count + 1, caller}
	case len(t.repeats) == t.maxCallers:
		t.overflow++
	default:
		t.repeats[from] = repeats{}
		return true
	}
	return false
}

func (t *throttle) endPeriod() {
	t.mu.Lock()
	if t.timer != nil {
		t.timer.Stop()
	}
	counted, overflow := t.repeats, t.overflow
	t.timer = nil
	t.repeats = map[source]repeats{}
	t.overflow = 0
	t.mu.Unlock()

	for from, r := range counted {
		t.write(r.last, from.run, r.count)
	}
	t.write(audit.Caller{}, "", overflow)
}

func (t *throttle) write(caller audit.Caller, run api.RunID, count int) {
	if count == 0 {
		return
	}
	attrs := []slog.Attr{slog.Int("count", count)}
	if run != "" {
		attrs = append(attrs, slog.String("run", string(run)))
	}
	t.log.LogAttrs(audit.WithCaller(context.Background(), caller), t.level, t.message, attrs...)
}
