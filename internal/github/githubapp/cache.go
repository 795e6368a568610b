package githubapp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
)

const (
	cacheSize = 8192
	// lookupTTL is how long a repository name is cached.
	lookupTTL = 6 * time.Minute
	// notFoundTTL is short, because an operator who has just installed the App will try again.
	notFoundTTL = 5 * time.Second
)

// loader asks GitHub for a value, and says for how long it may be used.
type loader[V any] func(context.Context) (V, time.Duration, error)

// cache holds answers. One that is used in the second half of its life is loaded again
// in the background, so that only the first caller waits for GitHub. One that nobody
// uses costs no call, unless keepWarm asks for it.
type cache[K comparable, V any] struct {
	ctx       context.Context // a load serves many callers, so none of them may cancel it
	keepWarm  func(K) bool    // may be nil
	refreshes func(K) bool
	// callerPays makes a load its caller's, so only callers with one payer share it. A refresh is the door's own.
	callerPays  bool
	notFoundTTL time.Duration // how long ErrNotFound is remembered
	flights     singleflight.Group
	mu          sync.Mutex // makes the check and the removal in forget one step
	entries     *lru.Cache[K, *entry[V]]
}

type entry[V any] struct {
	value   V
	err     error
	expires time.Time
	// refresh loads the value again. It is set while that is due and nobody has begun it.
	refresh atomic.Pointer[func()]
}

// newCache returns a cache that loads a value only once it has expired.
func newCache[K comparable, V any](ctx context.Context, notFoundTTL time.Duration) *cache[K, V] {
	entries, _ := lru.New[K, *entry[V]](cacheSize) // fails only for a size below 1
	return &cache[K, V]{ctx: ctx, refreshes: func(K) bool { return false }, notFoundTTL: notFoundTTL, entries: entries}
}

func newRefreshingCache[K comparable, V any](ctx context.Context, notFoundTTL time.Duration) *cache[K, V] {
	c := newCache[K, V](ctx, notFoundTTL)
	c.refreshes = func(K) bool { return true }
	return c
}

// get returns the key's value. Concurrent callers share one load.
func (c *cache[K, V]) get(ctx context.Context, key K, load loader[V]) (value V, err error) {
	if e := c.live(key); e != nil {
		return e.value, e.err
	}
	loading := c.ctx
	if c.callerPays {
		loading = context.WithoutCancel(ctx)
	}
	flight := c.flights.DoChan(fmt.Sprint(key, allowance.PayerOf(loading)), func() (any, error) {
		if e := c.live(key); e != nil {
			return e, nil
		}
		return c.fill(loading, key, load), nil
	})
	select {
	case result := <-flight:
		e := result.Val.(*entry[V])
		return e.value, e.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (c *cache[K, V]) live(key K) *entry[V] {
	now := time.Now()
	e, ok := c.entries.Get(key)
	if !ok || !now.Before(e.expires) {
		return nil
	}
	e.refreshIfDue()
	return e
}

func (e *entry[V]) refreshIfDue() {
	if refresh := e.refresh.Swap(nil); refresh != nil {
		go (*refresh)()
	}
}

// fill loads and stores the key's value. A failure other than ErrNotFound
// leaves the value that is there.
func (c *cache[K, V]) fill(ctx context.Context, key K, load loader[V]) *entry[V] {
	value, ttl, err := load(ctx)
	if err != nil {
		ttl = c.notFoundTTL
	}
	e := &entry[V]{value: value, err: err, expires: time.Now().Add(ttl)}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return e
	}
	c.mu.Lock()
	c.entries.Add(key, e)
	c.mu.Unlock()
	if err != nil {
		return e
	}
	c.refreshLater(key, e, load)
	return e
}

// put stores a value that was learned in some other way. It is not refreshed.
func (c *cache[K, V]) put(key K, value V, ttl time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Add(key, &entry[V]{value: value, expires: time.Now().Add(ttl)})
}

// refreshLater makes a refresh due when half of the time that e has left has
// passed. After a failure it does the same with the time that is left then.
func (c *cache[K, V]) refreshLater(key K, e *entry[V], load loader[V]) {
	wait := time.Until(e.expires) / 2
	if wait < 100*time.Millisecond || !c.refreshes(key) {
		return
	}
	refresh := func() {
		if c.fill(c.ctx, key, load).err != nil {
			c.refreshLater(key, e, load)
		}
	}
	time.AfterFunc(wait, func() {
		current, _ := c.entries.Peek(key)
		if current != e || c.ctx.Err() != nil {
			return
		}
		e.refresh.Store(&refresh)
		if c.keepWarm != nil && c.keepWarm(key) {
			e.refreshIfDue()
		}
	})
}

// forget drops the key's value if stale reports true for it. The check protects
// a new value that another caller has just stored.
func (c *cache[K, V]) forget(key K, stale func(V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Peek(key); ok && stale(e.value) {
		c.entries.Remove(key)
	}
}
