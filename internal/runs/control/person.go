package control

import (
	"context"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// FindPerson returns all the principals of the person whom an incident is about. It refuses a
// login, and a near miss of a name that the door knows, since either would stop nobody.
func (s *Service) FindPerson(ctx context.Context, principal policy.Principal) ([]policy.Principal, error) {
	const maxKnown = 100_000
	known, err := s.Store.Spellings(ctx, maxKnown)
	if err != nil {
		return nil, err
	}
	if slices.Contains(known.People, string(principal)) {
		return s.Store.SamePerson(ctx, principal)
	}
	if strings.HasPrefix(string(principal), "github:") && principal.GitHubID() == 0 {
		return nil, api.Invalidf("%.80q matches nobody: give the account's number, as in github:4242, "+
			"which `gitdoor binding list` shows", principal)
	}
	for _, name := range known.People {
		if strings.EqualFold(name, string(principal)) {
			return nil, api.Invalidf("%.80q matches nobody, since case matters; did you mean %.80q?", principal, name)
		}
	}
	return s.Store.SamePerson(ctx, principal)
}
