// Package rights answers "may this person do this in this repository", by their own role on GitHub.
// A freeze takes every right away. Start at [Service.CheckRun]. It is given all that it asks, and stores nothing.
package rights

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a Service works with.
type Options struct {
	Freezes  Freezes
	App      Roles
	Repos    Repos
	Bindings Bindings
}

// Freezes refuses what an incident has stopped.
type Freezes interface {
	Check(ctx context.Context, repo policy.Repo, people ...policy.Principal) error
}

// Bindings says which GitHub account a principal is.
type Bindings interface {
	Stored(ctx context.Context, p policy.Principal) (account policy.Account, bound bool, err error)
}

// Roles says what an account may do in a repository on GitHub.
type Roles interface {
	RoleOf(ctx context.Context, repo policy.Repo, account policy.Account) (string, error)
}

// Repos gives a repository's policy.
type Repos interface {
	Policy(ctx context.Context, repo policy.Repo) (config.Policy, error)
}

// Service is safe for concurrent use.
type Service struct {
	Options
	rolesMu sync.Mutex // keeps an older answer from replacing a newer one
	roles   *lru.Cache[roleKey, knownRole]
	asking  singleflight.Group
}

// New returns a door's service.
func New(options Options) *Service {
	const size = 1 << 14
	s := &Service{Options: options}
	s.roles, _ = lru.New[roleKey, knownRole](size) // fails only for a size of 0
	return s
}

// CheckRun returns a refusal if the run is frozen, or whoever asked for it may not
// have it. A new run meets it, and so does each request with a run's token.
func (s *Service) CheckRun(ctx context.Context, run *store.Run) error {
	who, act := Asker(run)
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: act, Run: run})
}

// CheckAskerAnew is CheckRun with a new answer from GitHub, by which CheckRun then goes too.
// Each of the bot's calls that writes for a run, or lets it write more, meets this.
func (s *Service) CheckAskerAnew(ctx context.Context, run *store.Run) error {
	who, act := Asker(run)
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: act, Run: run, Since: time.Now()})
}

// CheckApprover returns a refusal unless the person could still give the approval that is about to be used.
func (s *Service) CheckApprover(ctx context.Context, run *store.Run, who policy.Principal, since time.Time) error {
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: Approve, Run: run, Since: since})
}

// CheckOtherRepo is CheckRun for a private repository, not its own, that the run is about to read.
// Whoever has steered the run could be shown what it reads, so they must be able to read it too.
func (s *Service) CheckOtherRepo(ctx context.Context, run *store.Run, repo policy.Repo) error {
	who, act := Asker(run)
	if err := s.checkLiveClaim(ctx, Claim{Who: who, Act: act, Run: run, Reading: repo}); err != nil {
		return err
	}
	for _, steerer := range run.Steerers {
		if err := s.checkLiveClaim(ctx, Claim{Who: steerer.Principal, Act: Steer, Run: run, Reading: repo}); err != nil {
			return err
		}
	}
	return nil
}
