package githubapp

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

// OpenPullBranch returns the branch of the open pull request with this number.
// It returns "" for an issue, a closed pull request and a fork's.
func (a *App) OpenPullBranch(ctx context.Context, repo policy.Repo, number int) (policy.Branch, error) {
	var pull github.PullRequest
	err := a.callRepo(ctx, repo, Pulls, func(client *github.Client, name policy.RepoName) (*github.Response, error) {
		return get(ctx, fmt.Sprintf("repos/%s/pulls/%d", name, number), &pull)(client)
	})
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("look up #%d in %s: %w", number, repo.Name, err)
	}
	if pull.GetState() != "open" || pull.GetHead().GetRepo().GetID() != int64(repo.ID) {
		return "", nil
	}
	return policy.ParseBranch(pull.GetHead().GetRef())
}
