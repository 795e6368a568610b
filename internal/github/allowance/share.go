package allowance

import (
	"context"
	"math"
	"time"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// shares are what one run may spend. Its git has a share apart from its gh, so that gh cannot stop a push.
type shares struct {
	git      *quota.Rate
	gh       *quota.Rate
	searches *quota.Rate
}

func newShares() shares {
	const reason = "this run has had the door ask GitHub too often"
	s := shares{
		git: &quota.Rate{Reason: reason, MaxWait: patience},
		gh:  &quota.Rate{Reason: reason, MaxWait: patience},
		// All runs together have 30 a minute.
		searches: &quota.Rate{Reason: "this run has searched GitHub too often", Burst: 10, PerSecond: 0.1, MaxWait: patience},
	}
	s.resize(quota.APICallsPerHour)
	return s
}

// SetShare sets how many counted calls one run's gh may make in an hour.
func (a *Allowance) SetShare(callsPerHour int) { a.shares.resize(callsPerHour) }

func (s shares) resize(callsPerHour int) {
	s.gh.Resize(float64(callsPerHour), time.Hour)
	s.git.Resize(float64(max(callsPerHour, quota.APICallsPerHour)), time.Hour)
}

func (s shares) of(spender Spender, resource Resource) *quota.Rate {
	switch {
	case spender == Git:
		return s.git
	case resource == Search:
		return s.searches
	}
	return s.gh
}

func (s shares) take(ctx context.Context, c call) error {
	if c.run == "" {
		return nil
	}
	return s.of(c.spender, c.resource).Wait(ctx, c.run, float64(c.cost))
}

func (s shares) refund(c call) {
	if c.run != "" {
		s.of(c.spender, c.resource).Charge(c.run, -float64(c.cost))
	}
}

// Share is a run's share, in the terms of GitHub's own rate limits.
type Share struct {
	Limit     int
	Remaining int
	Reset     time.Time // when it is whole again or, if none remains, when the next call can go
}

// ShareOf returns what the context's payer has of a resource. REST and GraphQL draw on one share.
func (a *Allowance) ShareOf(ctx context.Context, resource Resource) Share {
	payer := PayerOf(ctx)
	left, burst, perSecond := a.shares.of(payer.spender, resource).Left(payer.run)
	awaited := burst
	if left < 1 {
		awaited = 1
	}
	seconds := math.Ceil((awaited - left) / perSecond)
	return Share{
		Limit:     int(burst),
		Remaining: int(max(left, 0)),
		Reset:     time.Now().Add(time.Duration(seconds) * time.Second),
	}
}
