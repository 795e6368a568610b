package share

import (
	"context"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
)

// MayGoOn returns why a run's requests must be cut, or nil. It is asked twice a second
// about each run that has a request under way. Since it reads what all doors share,
// no door has to tell another.
type MayGoOn func(context.Context, api.RunID) error

const askEvery = 500 * time.Millisecond

// watcher cuts the requests of runs that may not go on. With no request it does nothing.
type watcher struct {
	mayGoOn MayGoOn

	mu   sync.Mutex
	runs map[api.RunID]*watchedRun
}

// watchedRun is the requests that one run has under way.
type watchedRun struct {
	cancels map[context.Context]context.CancelCauseFunc
	timer   *time.Timer
}

func newWatcher(mayGoOn MayGoOn) *watcher {
	return &watcher{mayGoOn: mayGoOn, runs: map[api.RunID]*watchedRun{}}
}

func (w *watcher) watch(ctx context.Context, id api.RunID) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	run := w.runs[id]
	if run == nil {
		run = &watchedRun{cancels: map[context.Context]context.CancelCauseFunc{}}
		run.timer = time.AfterFunc(askEvery, func() { w.ask(id, run) })
		w.runs[id] = run
	}
	run.cancels[ctx] = cancel
	return ctx, func() {
		cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(run.cancels, ctx)
		if len(run.cancels) == 0 {
			run.timer.Stop()
			delete(w.runs, id)
		}
	}
}

func (w *watcher) ask(id api.RunID, run *watchedRun) {
	cause := w.mayGoOn(context.Background(), id)
	w.mu.Lock()
	defer w.mu.Unlock()
	if cause != nil {
		for _, cancel := range run.cancels {
			cancel(cause)
		}
	}
	if len(run.cancels) > 0 {
		run.timer.Reset(askEvery)
	}
}
