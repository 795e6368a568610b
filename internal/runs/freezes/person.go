package freezes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Person is whom an incident is about.
type Person struct {
	Principals []policy.Principal
	Notice     string // says that the door knows nobody by the name, which may then be mistyped
}

// FindPerson refuses a login, and a near miss of a name that the door knows, since either would stop nobody.
func (s *Service) FindPerson(ctx context.Context, principal policy.Principal) (Person, error) {
	alike, err := s.Store.PrincipalsLike(ctx, principal)
	if err != nil {
		return Person{}, err
	}
	same, err := s.Store.SamePerson(ctx, principal)
	if err != nil {
		return Person{}, err
	}
	isKnown := slices.Contains(alike, principal) || len(same) > 1
	switch {
	case isKnown:
		return Person{Principals: same}, nil
	case strings.HasPrefix(string(principal), "github:") && principal.GitHubID() == 0:
		return Person{}, api.Invalidf("%.80q matches nobody: give the account's number, as in github:4242, "+
			"which `gitdoor binding list` shows", principal)
	case len(alike) > 0:
		return Person{}, api.Invalidf("%.80q matches nobody, since case matters; did you mean %.80q?", principal, alike[0])
	}
	notice := fmt.Sprintf("%.80q has no binding and is no run's requester; "+
		"check the spelling with `gitdoor binding list`", principal)
	return Person{Principals: same, Notice: notice}, nil
}
