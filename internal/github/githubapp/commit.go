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
	err := a.getCommit(ctx, repo, commit, &accounts)
	return accounts, err
}

func (a *App) getCommit(ctx context.Context, repo policy.Repo, commit oid.ID, result any) error {
	_, err := a.getInRepo(ctx, repo, "/commits/"+commit.String(), result)
	if statusOf(err) == http.StatusUnprocessableEntity {
		err = ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("read commit %s of %s: %w", commit, repo.Name, err)
	}
	return nil
}

// Verification is what GitHub makes of a commit's signature.
type Verification struct {
	Verified bool
	Reason   string // such as "valid", "unsigned" or "unknown_key"
}

// Verification asks GitHub whether a commit is Verified. One that it does not know is ErrNotFound.
func (a *App) Verification(ctx context.Context, repo policy.Repo, commit oid.ID) (Verification, error) {
	var answer struct {
		Commit struct{ Verification Verification }
	}
	err := a.getCommit(ctx, repo, commit, &answer)
	return answer.Commit.Verification, err
}
