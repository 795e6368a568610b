package githubapp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// CommitAccounts are the accounts to which GitHub links a commit's addresses.
// Each is zero if GitHub links that address to nobody.
type CommitAccounts struct {
	Author    policy.Account
	Committer policy.Account
}

// CommitAccounts asks GitHub whose commit this is. One that it does not know is ErrNotFound.
func (a *App) CommitAccounts(ctx context.Context, repo policy.Repo, commit oid.ID) (CommitAccounts, error) {
	var accounts CommitAccounts
	_, err := a.getInRepo(ctx, repo, "/commits/"+commit.String(), &accounts)
	if statusOf(err) == http.StatusUnprocessableEntity {
		err = ErrNotFound
	}
	if err != nil {
		return CommitAccounts{}, fmt.Errorf("read commit %s of %s: %w", commit, repo.Name, err)
	}
	return accounts, nil
}
