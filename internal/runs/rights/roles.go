package rights

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// How long GitHub's answer is kept. A permission that is taken away stops a run
// within the first; one that is given works within the second.
const (
	allowedTTL = 4 * time.Minute
	deniedTTL  = 10 * time.Second
)

// While GitHub's API gives no answer, its last yes stands for a sandbox's requests, so that git goes on.
const (
	outageTTL = time.Hour + allowedTTL // a spent rate limit lasts up to an hour
	// slowAnswer is how long such a request waits for GitHub.
	slowAnswer = 3 * time.Second
)

type roleKey struct {
	repo    policy.RepoID
	account policy.UserID
}

type knownRole struct {
	name string
	at   time.Time
	// unansweredAt is when a request last went on without a newer answer.
	unansweredAt time.Time
}

// Role returns an account's role in a repository, as GitHub gave it no earlier than since.
// An answer that is short of the wanted level is not kept for long.
func (s *Service) Role(
	ctx context.Context, repo policy.Repo, account policy.Account, wanted policy.Level, since time.Time,
) (string, error) {
	key := roleKey{repo.ID, account.ID}
	known, _ := s.roles.Get(key)
	ttl := deniedTTL
	if wanted.HeldBy(known.name) {
		ttl = allowedTTL
	}
	if time.Since(known.at) < ttl && !known.at.Before(since) {
		return known.name, nil
	}
	mayStand := since.IsZero() && wanted.HeldBy(known.name) && time.Since(known.at) < outageTTL
	if mayStand {
		return s.renewRole(ctx, repo, account, known)
	}
	select {
	case answer := <-s.askRole(ctx, repo, account):
		return answer.Val.(string), answer.Err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// renewRole asks as the door and not as the run, so that nothing that a sandbox spends can pass for an outage.
func (s *Service) renewRole(
	ctx context.Context, repo policy.Repo, account policy.Account, known knownRole,
) (string, error) {
	if time.Since(known.unansweredAt) < deniedTTL {
		return known.name, nil
	}
	select {
	case answer := <-s.askRole(allowance.ForDoor(ctx), repo, account):
		if !githubapp.IsOutage(answer.Err) {
			return answer.Val.(string), answer.Err
		}
	case <-time.After(slowAnswer):
	}
	key := roleKey{repo.ID, account.ID}
	s.rolesMu.Lock()
	defer s.rolesMu.Unlock()
	latest, _ := s.roles.Get(key)
	if latest.at.After(known.at) {
		return latest.name, nil
	}
	known.unansweredAt = time.Now()
	s.roles.Add(key, known)
	return known.name, nil
}

// askRole shares one question among the callers that have the same payer.
func (s *Service) askRole(ctx context.Context, repo policy.Repo, account policy.Account) <-chan singleflight.Result {
	key := roleKey{repo.ID, account.ID}
	return s.asking.DoChan(fmt.Sprint(key, allowance.PayerOf(ctx)), func() (any, error) {
		asked := time.Now()
		role, err := s.App.RoleOf(context.WithoutCancel(ctx), repo, account) // others wait for this answer too
		if err != nil {
			return "", err
		}
		s.rolesMu.Lock()
		defer s.rolesMu.Unlock()
		if latest, _ := s.roles.Get(key); !latest.at.After(asked) {
			s.roles.Add(key, knownRole{name: role, at: asked})
		}
		return role, nil
	})
}
