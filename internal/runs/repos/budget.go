package repos

import (
	"time"

	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Spend takes one REST call from the run's share. A sandbox can cause such calls
// at will, and the rate limit is shared by every run.
func (d *Directory) Spend(payer quota.Payer) error { return d.apiCalls.Spend(payer, 1) }

// charge spends from the run's share, unless some run has paid for the name within the interval.
func (d *Directory) charge(payer quota.Payer, name policy.RepoName, interval time.Duration) error {
	if paid, _ := d.lookups.Get(name.Lower()); time.Since(paid) <= interval {
		return nil
	}
	if err := d.Spend(payer); err != nil {
		return err
	}
	d.lookups.Add(name.Lower(), time.Now())
	return nil
}
