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
	maxWait      = 2500 * time.Millisecond // for a longer pause, the caller gets a RateLimitError
	defaultPause = time.Minute             // GitHub's advice for when it names no time
	maxPause     = time.Hour               // GitHub's longest window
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
	search       bool
}

// limits remembers which budgets are spent.
type limits struct {
	mu    sync.Mutex
	until map[budget]time.Time
}

// wait sleeps until the budget may be used. If that is far off, it fails at once.
func (l *limits) wait(ctx context.Context, b budget) error {
	l.mu.Lock()
	until := l.until[b]
	l.mu.Unlock()
	if time.Until(until) > maxWait {
		return &RateLimitError{until}
	}
	return sleep(ctx, time.Until(until))
}

// observe records what a response says of the budget. It returns an error if
// the request itself was rejected by a rate limit.
func (l *limits) observe(b budget, resp *github.Response, err error) *RateLimitError {
	seconds, parseErr := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32)
	hasRetryAfter := parseErr == nil
	spent := resp.Header.Get("X-Ratelimit-Remaining") == "0"
	_, secondary := errors.AsType[*github.AbuseRateLimitError](err)
	namesLimit := spent || hasRetryAfter
	primary := resp.StatusCode == http.StatusForbidden && namesLimit
	rejected := primary || secondary || errors.Is(err, errGraphQLLimit) || resp.StatusCode == http.StatusTooManyRequests
	pause := defaultPause
	switch {
	case !rejected && !spent:
		return nil
	case hasRetryAfter:
		pause = time.Duration(seconds) * time.Second
	case spent && !resp.Rate.Reset.IsZero():
		pause = time.Until(resp.Rate.Reset.Time)
	}
	if rejected {
		pause = max(pause, time.Second) // our clock may be ahead of GitHub's
	}
	until := time.Now().Add(min(pause, maxPause))

	l.mu.Lock()
	defer l.mu.Unlock()
	if until.After(l.until[b]) {
		l.until[b] = until
	}
	if !rejected {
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
