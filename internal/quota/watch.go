package quota

import (
	"context"
	"sync"
	"time"
)

// MayGoOn returns why a run's requests must be cut, or nil. It is asked twice a second
// about each run and repository with a request under way. Since it reads what all
// doors share, no door has to tell another.
type MayGoOn func(context.Context, Owner) error

const askEvery = 500 * time.Millisecond

// watcher cuts the requests of runs that may not go on. With no request it does nothing.
type watcher struct {
	mayGoOn MayGoOn

	mu   sync.Mutex
	runs map[Owner]*watchedRun
}

// watchedRun is the requests that one run has under way.
type watchedRun struct {
	cancels map[context.Context]context.CancelCauseFunc
	timer   *time.Timer
}

func newWatcher(mayGoOn MayGoOn) *watcher {
	return &watcher{mayGoOn: mayGoOn, runs: map[Owner]*watchedRun{}}
}

// watch has the request cut if its owner may not go on, for as long as the request lasts.
func (w *watcher) watch(request context.Context, cut context.CancelCauseFunc, owner Owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	run := w.runs[owner]
	if run == nil {
		run = &watchedRun{cancels: map[context.Context]context.CancelCauseFunc{}}
		run.timer = time.AfterFunc(askEvery, func() { w.ask(owner, run) })
		w.runs[owner] = run
	}
	if run.cancels[request] != nil {
		return
	}
	run.cancels[request] = cut
	context.AfterFunc(request, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(run.cancels, request)
		if len(run.cancels) == 0 {
			run.timer.Stop()
			delete(w.runs, owner)
		}
	})
}

func (w *watcher) ask(owner Owner, run *watchedRun) {
	cause := w.mayGoOn(context.Background(), owner)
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
