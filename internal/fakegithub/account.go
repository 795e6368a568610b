package fakegithub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

type account struct {
	policy.Account
	kind      string // "User", "Organization" or "Bot"
	managedBy string // if set, the one owner whose installation sees the account
}

// AddUser adds a person's account.
func (s *Server) AddUser(login string, id policy.UserID) { s.addAccount(login, id, "User") }

// AddOrg adds an organization.
func (s *Server) AddOrg(login string, id policy.UserID) { s.addAccount(login, id, "Organization") }

func (s *Server) addAccount(login string, id policy.UserID, kind string) {
	defer s.locked()()
	if old := s.account(login); old != nil {
		delete(s.accounts, old.ID)
	}
	s.accounts[id] = &account{Account: policy.Account{Login: login, ID: id}, kind: kind}
}

// RenameUser gives an account a new login, and frees the old one.
func (s *Server) RenameUser(login, newLogin string) {
	defer s.locked()()
	s.mustAccount(login).Login = newLogin
}

// DeleteUser removes an account.
func (s *Server) DeleteUser(login string) {
	defer s.locked()()
	delete(s.accounts, s.mustAccount(login).ID)
}

// SetManaged makes a user an enterprise's, whom only the owner's installation sees.
func (s *Server) SetManaged(login, owner string) {
	defer s.locked()()
	s.mustAccount(login).managedBy = owner
}

func (s *Server) account(login string) *account {
	for _, a := range s.accounts {
		if strings.EqualFold(a.Login, login) {
			return a
		}
	}
	return nil
}

// ensureAccount adds the account if there is none: a bot's if the login ends in "[bot]", or else a person's.
func (s *Server) ensureAccount(login string) *account {
	if a := s.account(login); a != nil {
		return a
	}
	a := &account{Account: policy.Account{Login: login, ID: policy.UserID(700000 + s.nextID())}, kind: "User"}
	if strings.HasSuffix(login, "[bot]") {
		a.kind = "Bot"
	}
	s.accounts[a.ID] = a
	return a
}

// Account returns the account with this login, and adds it if there is none. A
// login that ends in "[bot]" is a bot's.
func (s *Server) Account(login string) policy.Account {
	defer s.locked()()
	return s.ensureAccount(login).Account
}

func (a *account) email() string { return fmt.Sprintf("%d+%s@users.noreply.github.com", a.ID, a.Login) }

func (a *account) identity() string { return a.Login + " <" + a.email() + ">" }

func (s *Server) mustAccount(login string) *account {
	a := s.account(login)
	if a == nil {
		panic(fmt.Sprintf("fakegithub: no account %q", login))
	}
	return a
}

// installation is the App on one owner.
type installation struct {
	id        int64
	owner     string
	suspended bool
	usage     usage
}

// installationOn returns the owner's installation. The first call for an owner
// installs the App, and adds an organization if there is no such account.
func (s *Server) installationOn(owner string) *installation {
	key := strings.ToLower(owner)
	if s.installations[key] == nil {
		s.installations[key] = &installation{id: s.nextID(), owner: owner}
		if s.account(owner) == nil {
			id := policy.UserID(800000 + s.nextID())
			s.accounts[id] = &account{Account: policy.Account{Login: owner, ID: id}, kind: "Organization"}
		}
	}
	return s.installations[key]
}

// Reinstall removes the App from an owner and installs it again: the
// installation gets a new id, and its tokens are void.
func (s *Server) Reinstall(owner string) {
	defer s.locked()()
	delete(s.installations, strings.ToLower(owner))
	s.installationOn(owner)
}

// SetSuspended suspends or resumes the App's installation on an owner.
func (s *Server) SetSuspended(owner string, suspended bool) {
	defer s.locked()()
	s.installationOn(owner).suspended = suspended
}

func routeAccounts(api *router) {
	api.route("GET /users/{login}", api.asToken(api.user))
	api.route("GET /user/{id}", api.asToken(api.user))
	api.repo("GET /collaborators/{login}/permission", "metadata", api.role)
	api.repo("GET /collaborators", "metadata", listCollaborators)
}

// userJSON has only the login, if the account is gone or was never added.
func (s *Server) userJSON(login string) *github.User {
	if a := s.account(login); a != nil {
		return a.json()
	}
	return &github.User{Login: &login}
}

func (a *account) json() *github.User {
	return &github.User{Login: new(a.Login), ID: new(int64(a.ID)), Type: new(a.kind)}
}

func (s *Server) user(c *call) answer {
	a := s.account(c.PathValue("login"))
	if id, _ := strconv.ParseInt(c.PathValue("id"), 10, 64); id != 0 {
		a = s.accounts[policy.UserID(id)]
	}
	if a == nil || (a.managedBy != "" && c.token.installation != s.installationOn(a.managedBy)) {
		return notFound
	}
	return ok(a.json())
}

func (s *Server) role(c *call) answer {
	a := s.account(c.PathValue("login"))
	switch {
	case !c.token.covers(c.repo):
		return notAccessible
	case a == nil || a.kind == "Organization":
		return notFound
	}
	permission := c.repo.permission(a)
	role := cmp.Or(c.repo.roles[a.ID], permission)
	return ok(github.RepositoryPermissionLevel{Permission: &permission, RoleName: &role, User: a.json()})
}

func listCollaborators(c *call) answer {
	if !c.token.covers(c.repo) {
		return notAccessible
	}
	var people []*github.User
	for _, id := range slices.Sorted(maps.Keys(c.repo.roles)) {
		if a := c.server.accounts[id]; a != nil {
			role := c.repo.roles[id]
			person := a.json()
			person.Permissions = map[string]bool{
				"admin": role == "admin", "maintain": policy.Level("maintain").HeldBy(role),
				"push": c.repo.canPush(a), "triage": policy.TriageLevel.HeldBy(role),
			}
			people = append(people, person)
		}
	}
	return ok(page(c, people))
}
