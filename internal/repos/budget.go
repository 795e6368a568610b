package repos

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// ErrAskedTooOften says that a run has used up its share of GitHub's API for now.
var ErrAskedTooOften = errors.New("this run has had the door ask GitHub too often; wait a few seconds")

// Spend takes one REST call from the run's share. A sandbox can cause such calls
// at will, and the rate limit is shared by every run.
func (d *Directory) Spend(run api.RunID) error {
	const burst = 100
	const every = 5 * time.Second
	d.budgets.ContainsOrAdd(run, rate.NewLimiter(rate.Every(every), burst))
	if budget, ok := d.budgets.Get(run); ok && !budget.Allow() {
		return ErrAskedTooOften
	}
	return nil
}

// charge spends from the run's share, unless some run has paid for the name within the interval.
func (d *Directory) charge(run api.RunID, name policy.RepoName, interval time.Duration) error {
	if paid, _ := d.lookups.Get(name.Lower()); time.Since(paid) <= interval {
		return nil
	}
	if err := d.Spend(run); err != nil {
		return err
	}
	d.lookups.Add(name.Lower(), time.Now())
	return nil
}
