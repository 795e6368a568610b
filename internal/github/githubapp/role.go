package githubapp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/policy"
)

const noRole = "none"

// Role returns the user's role in the repository: admin, maintain, write,
// triage, read or none. A custom role counts as the permission that it is built
// on. A bot, an organization and an account that is gone have none.
func (a *App) Role(ctx context.Context, repo policy.Repo, id policy.UserID) (string, error) {
	user, err := a.UserByID(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return noRole, nil
	}
	if err != nil {
		return "", err
	}
	if user.Type != "User" {
		return noRole, nil
	}
	role, holder, err := a.roleOfLogin(ctx, repo, user.Login)
	if holder != nil && holder.GetID() != int64(id) {
		return "", fmt.Errorf("look up the role of %s in %s: the login has just passed to another account",
			user.Login, repo.Name)
	}
	return role, err
}

// RoleOf is Role in one call where it can be: when the account's login is known, and is still its own.
func (a *App) RoleOf(ctx context.Context, repo policy.Repo, account policy.Account) (string, error) {
	if !loginPattern.MatchString(account.Login) {
		return a.Role(ctx, repo, account.ID)
	}
	role, holder, err := a.roleOfLogin(ctx, repo, account.Login)
	if err != nil {
		return "", err
	}
	if holder.GetID() == int64(account.ID) && holder.GetType() == "User" {
		return role, nil
	}
	return a.Role(ctx, repo, account.ID) // the login has changed hands
}

// roleOfLogin also returns who has the login, if GitHub says.
func (a *App) roleOfLogin(ctx context.Context, repo policy.Repo, login string) (string, *github.User, error) {
	var level github.RepositoryPermissionLevel
	_, err := a.getInRepo(ctx, repo, "/collaborators/"+url.PathEscape(login)+"/permission", &level)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", nil, fmt.Errorf("look up the role of %s in %s: %w", login, repo.Name, err)
	}
	for _, role := range []string{level.GetRoleName(), level.GetPermission()} {
		if slices.Contains(conventions.Roles(), role) {
			return role, level.User, nil
		}
	}
	return noRole, level.User, nil
}

// Collaborators returns the role of everyone who has one in the repository. isWhole is
// false, and there are no roles, if that takes more pages than these or GitHub will not say.
func (a *App) Collaborators(
	ctx context.Context, repo policy.Repo, maxPages int,
) (roles map[policy.UserID]string, isWhole bool, err error) {
	roles = map[policy.UserID]string{}
	for page := 1; page != 0; {
		var people []*github.User
		resp, err := a.getInRepo(ctx, repo, fmt.Sprint("/collaborators?per_page=100&page=", page), &people)
		if _, isRefused := AsRefusal(err); isRefused || errors.Is(err, ErrNotFound) {
			return nil, false, nil
		}
		if err != nil {
			return nil, false, fmt.Errorf("list the collaborators of %s: %w", repo.Name, err)
		}
		if resp.LastPage > maxPages {
			return nil, false, nil
		}
		for _, person := range people {
			roles[policy.UserID(person.GetID())] = highestRole(person.Permissions)
		}
		page = resp.NextPage
	}
	return roles, true, nil
}

// highestRole goes by permissions, which a custom role has too.
func highestRole(permissions map[string]bool) string {
	for _, name := range []string{"admin", "maintain", "push", "triage"} {
		if permissions[name] {
			return strings.Replace(name, "push", "write", 1)
		}
	}
	return "read"
}
