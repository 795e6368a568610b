package quota

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gitdoor/gitdoor/api"
)

// Payer is the run that owns a token. It pays for every run that the token
// reaches, since a sandbox can make more of those by naming branches.
type Payer api.RunID

// Rate gives each run an allowance that refills. It is safe for concurrent use.
//
// A run that has anything left may spend any amount, and owes the rest, up to one
// more Burst. So no single piece of work is too large ever to be done.
type Rate struct {
	Reason    string // of the refusal
	Burst     float64
	PerSecond float64
	MaxWait   time.Duration // how long Wait slows a run before it refuses

	mu       sync.Mutex
	balances *simplelru.LRU[Payer, *balance]
}

type balance struct {
	amount float64
	at     time.Time
}

// Spend takes an amount from the run's allowance, or refuses at once.
func (r *Rate) Spend(run Payer, amount float64) error {
	_, err := r.reserve(run, amount, 0)
	return err
}

// Wait is Spend, but waits for the allowance if it will be there within MaxWait.
func (r *Rate) Wait(ctx context.Context, run Payer, amount float64) error {
	wait, err := r.reserve(run, amount, r.MaxWait)
	if err != nil {
		return err
	}
	if wait == 0 {
		return nil
	}
	defer Waiting(ctx)()
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		r.Charge(run, -amount)
		return context.Cause(ctx)
	}
}

// Resize sets a rate that may be in use to so much in each period, all of which may be taken at once.
func (r *Rate) Resize(amount float64, period time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Burst = amount
	r.PerSecond = amount / period.Seconds()
}

// Left returns what the run has, which is below zero if it owes, and the rate's figures at that moment.
func (r *Rate) Left(run Payer) (left, burst, perSecond float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.balanceOf(run).amount, r.Burst, r.PerSecond
}

// Charge takes an amount that has been used already. A negative one is a refund.
func (r *Rate) Charge(run Payer, amount float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subtract(r.balanceOf(run), amount)
}

func (r *Rate) reserve(run Payer, amount float64, maxWait time.Duration) (time.Duration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.balanceOf(run)
	wait := time.Duration(max(0, 1-b.amount) / r.PerSecond * float64(time.Second))
	if wait > maxWait {
		return 0, &Error{Reason: r.Reason, RetryAfter: wait.Truncate(time.Second) + time.Second}
	}
	r.subtract(b, amount)
	return wait, nil
}

func (r *Rate) subtract(b *balance, amount float64) { b.amount = max(b.amount-amount, -r.Burst) }

// balanceOf returns the run's balance as of now. The caller holds r.mu.
func (r *Rate) balanceOf(run Payer) *balance {
	const maxRuns = 16384
	if r.balances == nil {
		r.balances, _ = simplelru.NewLRU[Payer, *balance](maxRuns, nil) // fails only for a size of 0
	}
	now := time.Now()
	b, known := r.balances.Get(run)
	if !known {
		b = &balance{amount: r.Burst, at: now}
		r.balances.Add(run, b)
	}
	b.amount = min(b.amount+now.Sub(b.at).Seconds()*r.PerSecond, r.Burst)
	b.at = now
	return b
}
