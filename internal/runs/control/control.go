// Package control decides whether a run may go on, and what it may read, beyond
// its own token: freezes, and its people's own rights on GitHub. It also keeps
// the audit of what runs read. Start at [Service.CheckRun].
package control

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a Service works with.
type Options struct {
	Store    *store.Store
	App      Roles
	Repos    Repos
	Bindings Bindings
}

// Bindings says which GitHub account a principal is.
type Bindings interface {
	Stored(ctx context.Context, p policy.Principal) (account policy.Account, bound bool, err error)
}

// Roles says what an account may do in a repository on GitHub.
type Roles interface {
	RoleOf(ctx context.Context, repo policy.Repo, account policy.Account) (string, error)
}

// Repos finds a repository, and its policy.
type Repos interface {
	Find(ctx context.Context, name policy.RepoName) (policy.Repo, error)
	Policy(ctx context.Context, repo policy.Repo) (config.Policy, error)
}

// Service is safe for concurrent use.
type Service struct {
	Options
	freezes freezeCache
	roles   *lru.Cache[roleKey, knownRole]
	asking  singleflight.Group
	reads   *lru.Cache[readKey, struct{}] // those that have their audit record
}

// New returns a door's service.
func New(options Options) *Service {
	const size = 1 << 14
	s := &Service{Options: options}
	s.roles, _ = lru.New[roleKey, knownRole](size) // fails only for a size of 0
	s.reads, _ = lru.New[readKey, struct{}](size)
	return s
}

// CheckRun returns a refusal if the run is frozen, or whoever asked for it may not
// have it. A new run meets it, and so does each request with a run's token.
func (s *Service) CheckRun(ctx context.Context, run *store.Run) error {
	if err := s.CheckFrozen(ctx, run.RepoID, run.Requester, run.TriggeredBy); err != nil {
		return err
	}
	who, act := Asker(run)
	return s.checkLiveClaim(ctx, Claim{Who: who, Act: act, Run: run})
}

// CheckOtherRepo is CheckRun for a private repository, not its own, that the run is about to read.
// Whoever has steered the run could be shown what it reads, so they must be able to read it too.
func (s *Service) CheckOtherRepo(ctx context.Context, run *store.Run, repo policy.Repo) error {
	if err := s.CheckFrozen(ctx, repo.ID, run.Requester, run.TriggeredBy); err != nil {
		return err
	}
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
