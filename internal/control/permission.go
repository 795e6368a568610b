package control

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/store"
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

var rolesFor = map[api.Access][]string{
	api.Read:  {"read", "triage", "write", "maintain", "admin"},
	api.Write: {"write", "maintain", "admin"},
}

func (s *Service) checkRequester(
	ctx context.Context, run *store.Run, repo policy.Repo, access api.Access, needs config.RequesterNeeds,
) error {
	if needs == config.NeedsNothing || run.Requester.Synthetic() {
		return nil
	}
	if run.Account.ID == 0 {
		return api.Errorf(http.StatusForbidden, api.CallerRefused,
			"%s has no binding to a GitHub account, which policy.requester_needs asks for in %s; "+
				"an identity admin can make one with `gitdoor binding set %[1]s LOGIN`", run.Requester, repo.Name)
	}
	if needs == config.NeedsBinding {
		return nil
	}
	allowed, err := s.may(ctx, run.Account.ID, repo, access)
	if err != nil || allowed {
		return err
	}
	return api.Errorf(http.StatusForbidden, api.CallerRefused,
		"%s may not %s %s on GitHub, so neither may a run of theirs; an admin of that repository can give them access",
		run.Account.Login, access, repo.Name)
}

func (s *Service) may(ctx context.Context, account policy.UserID, repo policy.Repo, access api.Access) (bool, error) {
	key := roleKey{repo.ID, account}
	known, _ := s.roles.Get(key)
	allowed := slices.Contains(rolesFor[access], known.name)
	if age := time.Since(known.at); allowed && age < allowedTTL || age < deniedTTL {
		return allowed, nil
	}
	role, err, _ := s.asking.Do(fmt.Sprint(key), func() (any, error) {
		asked := time.Now()
		role, err := s.App.Role(context.WithoutCancel(ctx), repo, account) // others wait for this answer too
		if err != nil {
			return "", err
		}
		s.roles.Add(key, knownRole{role, asked})
		return role, nil
	})
	return slices.Contains(rolesFor[access], role.(string)), err
}
