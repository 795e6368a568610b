package githubapp

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/google/go-github/v66/github"
)

const (
	longestWait  = 2500 * time.Millisecond // a caller is told of a longer one
	untoldPause  = time.Minute             // GitHub's advice when it names no time
	longestPause = time.Hour               // no window of GitHub's is longer
)

// RateLimitError says that GitHub wants no requests for now. None is sent before Until.
type RateLimitError struct{ Until time.Time }

func (e *RateLimitError) Error() string {
	return "GitHub's rate limit is reached until " + e.Until.UTC().Format(time.RFC3339)
}

// budget is what GitHub counts requests against. Installation 0 is the App itself.
type budget struct {
	installation int64
	graphQL      bool
}

// limits remembers which budgets are spent.
type limits struct {
	mu    sync.Mutex
	until map[budget]time.Time
}

// wait returns when the budget may be used, or at once if that is far off.
func (l *limits) wait(ctx context.Context, b budget) error {
	l.mu.Lock()
	until := l.until[b]
	l.mu.Unlock()
	if time.Until(until) > longestWait {
		return &RateLimitError{until}
	}
	return sleep(ctx, time.Until(until))
}

// note records what an answer says of the budget. It returns an error if the
// request itself was turned away for that reason.
func (l *limits) note(b budget, resp *github.Response, err error) *RateLimitError {
	seconds, untold := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32)
	spent := resp.Header.Get("X-Ratelimit-Remaining") == "0"
	_, secondary := errors.AsType[*github.AbuseRateLimitError](err)
	turnedAway := secondary || errors.Is(err, errGraphQLLimit) || resp.StatusCode == http.StatusTooManyRequests ||
		resp.StatusCode == http.StatusForbidden && (spent || untold == nil)
	pause := untoldPause
	switch {
	case !turnedAway && !spent:
		return nil
	case untold == nil:
		pause = time.Duration(seconds) * time.Second
	case spent && !resp.Rate.Reset.IsZero():
		pause = time.Until(resp.Rate.Reset.Time)
	}
	if turnedAway {
		pause = max(pause, time.Second) // our clock may be ahead of GitHub's
	}
	until := time.Now().Add(min(pause, longestPause))

	l.mu.Lock()
	defer l.mu.Unlock()
	if until.After(l.until[b]) {
		l.until[b] = until
	}
	if !turnedAway {
		return nil
	}
	return &RateLimitError{l.until[b]}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
