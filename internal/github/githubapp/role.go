package githubapp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/google/go-github/v66/github"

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
		if slices.Contains([]string{"admin", "maintain", "write", "triage", "read"}, role) {
			return role, level.User, nil
		}
	}
	return noRole, level.User, nil
}
