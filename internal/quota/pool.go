package quota

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Pool is something that is held and given back. It is safe for concurrent use.
type Pool struct {
	What    string // for the refusal
	Total   int64
	PerRun  int64 // zero for no limit of its own
	PerRepo int64 // likewise
	// Fair lets a run hold no more than is still free. However many runs take all that
	// they can, about as much as each has is then left for one that comes later.
	Fair bool

	mu      sync.Mutex // guards each Hold too
	used    int64
	byRun   map[api.RunID]int64
	byRepo  map[policy.RepoID]int64
	waiters []*Hold
}

// Hold is what one piece of work has of a pool.
type Hold struct {
	pool    *Pool
	owner   Owner
	amount  int64
	granted chan struct{} // closed when its wait is over
	lent    bool          // its amount is back in the pool while the work waits
}

// Resize sets the limits of a pool that may be in use. What is held stays held.
func (p *Pool) Resize(total, perRun, perRepo int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Total = total
	p.PerRun = perRun
	p.PerRepo = perRepo
	p.wake()
}

// For returns a hold that has nothing yet.
func (p *Pool) For(owner Owner) *Hold { return &Hold{pool: p, owner: owner} }

// Add takes more, or refuses at once.
func (h *Hold) Add(amount int64) error {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if who := p.whoIsFull(h.owner, amount); who != "" {
		return &Error{Reason: who + " has its full share of " + p.What}
	}
	h.add(amount)
	return nil
}

// Wait takes one, as soon as there is room. The run that holds the least goes first.
func (h *Hold) Wait(ctx context.Context) error {
	p := h.pool
	p.mu.Lock()
	h.granted = make(chan struct{})
	p.waiters = append(p.waiters, h)
	p.wake()
	p.mu.Unlock()
	select {
	case <-h.granted:
		return nil
	case <-ctx.Done():
		h.Release()
		return context.Cause(ctx)
	}
}

// Release gives everything back. It may be called twice.
func (h *Hold) Release() {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	h.setLent(false)
	h.add(-h.amount)
	p.waiters = slices.DeleteFunc(p.waiters, func(waiter *Hold) bool { return waiter == h })
	p.wake()
}

type slotKey struct{}

// WithSlot returns a context whose work gives up this hold whenever it is [Waiting].
func WithSlot(ctx context.Context, slot *Hold) context.Context {
	return context.WithValue(ctx, slotKey{}, slot)
}

// Waiting says that the context's work does nothing until resume is called. If that
// takes more than a moment, others get its slot. It takes the slot back without
// queueing, even past the pool's total, since it may hold a lock that they wait for.
func Waiting(ctx context.Context) (resume func()) {
	const moment = 100 * time.Millisecond
	h, ok := ctx.Value(slotKey{}).(*Hold)
	if !ok {
		return func() {}
	}
	p := h.pool
	resumed := false
	timer := time.AfterFunc(moment, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !resumed {
			h.setLent(true)
			p.wake()
		}
	})
	return func() {
		timer.Stop()
		p.mu.Lock()
		defer p.mu.Unlock()
		resumed = true
		h.setLent(false)
	}
}

// The methods below need the pool's mu.

func (h *Hold) add(amount int64) {
	h.amount += amount
	h.pool.count(h.owner, amount)
}

func (h *Hold) setLent(lent bool) {
	switch {
	case lent && !h.lent:
		h.pool.count(h.owner, -h.amount)
	case !lent && h.lent:
		h.pool.count(h.owner, h.amount)
	}
	h.lent = lent
}

func (p *Pool) count(owner Owner, change int64) {
	if p.byRun == nil {
		p.byRun = map[api.RunID]int64{}
		p.byRepo = map[policy.RepoID]int64{}
	}
	p.used += change
	addOrDelete(p.byRun, owner.Run, change)
	addOrDelete(p.byRepo, owner.Repo, change)
}

func addOrDelete[K comparable](counts map[K]int64, key K, change int64) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// whoIsFull names whose share the amount would go past, or returns "".
func (p *Pool) whoIsFull(owner Owner, amount int64) string {
	free := p.Total - p.used
	ofRun := p.byRun[owner.Run] + amount
	switch {
	case p.PerRun > 0 && ofRun > p.PerRun:
		return "this run"
	case amount > free:
		return "the door"
	case p.Fair && ofRun > free:
		return "this run"
	case p.PerRepo > 0 && p.byRepo[owner.Repo]+amount > p.PerRepo:
		return "this repository"
	}
	return ""
}

func (p *Pool) wake() {
	for p.used < p.Total {
		next := -1
		for i, waiter := range p.waiters {
			holdsLess := next < 0 || p.byRun[waiter.owner.Run] < p.byRun[p.waiters[next].owner.Run]
			if holdsLess && p.whoIsFull(waiter.owner, 1) == "" {
				next = i
			}
		}
		if next < 0 {
			return
		}
		p.waiters[next].add(1)
		close(p.waiters[next].granted)
		p.waiters = slices.Delete(p.waiters, next, next+1)
	}
}
