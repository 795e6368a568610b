package rights

import (
	"context"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// How long GitHub's answer is kept. A permission that is taken away stops a run
// within the first; one that is given works within the second.
const (
	allowedTTL = 4 * time.Minute
	deniedTTL  = 10 * time.Second
)

type roleKey struct {
	repo    policy.RepoID
	account policy.UserID
}

type knownRole struct {
	name string
	at   time.Time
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
	role, err, _ := s.asking.Do(fmt.Sprint(key), func() (any, error) {
		asked := time.Now()
		role, err := s.App.RoleOf(context.WithoutCancel(ctx), repo, account) // others wait for this answer too
		if err != nil {
			return "", err
		}
		s.roles.Add(key, knownRole{role, asked})
		return role, nil
	})
	return role.(string), err
}
