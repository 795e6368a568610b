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

// RoleOf is Role in one call where it can be: when the account's login is known, and is still its own.
func (a *App) RoleOf(ctx context.Context, repo policy.Repo, account policy.Account) (string, error) {
	if !loginPattern.MatchString(account.Login) {
		return a.Role(ctx, repo, account.ID)
	}
	var level github.RepositoryPermissionLevel
	_, err := a.getInRepo(ctx, repo, "/collaborators/"+url.PathEscape(account.Login)+"/permission", &level)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", fmt.Errorf("look up the role of %s in %s: %w", account.Login, repo.Name, err)
	}
	isSamePerson := level.GetUser().GetID() == int64(account.ID) && level.GetUser().GetType() == "User"
	if isSamePerson && slices.Contains([]string{"admin", "maintain", "write", "triage", "read"}, level.GetRoleName()) {
		return level.GetRoleName(), nil
	}
	return a.Role(ctx, repo, account.ID) // the login has changed hands, or the role is a custom one or none
}
