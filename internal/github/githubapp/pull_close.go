package githubapp

import (
	"context"
	"fmt"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

// ClosePull closes a pull request without merging it.
func (a *App) ClosePull(ctx context.Context, repo policy.Repo, number int) error {
	_, err := a.onePull(ctx, repo, fmt.Sprint("close pull request ", number),
		func(pulls *github.PullRequestsService, name policy.RepoName) (*github.PullRequest, *github.Response, error) {
			return pulls.Edit(ctx, name.Owner(), name.Name(), number, &github.PullRequest{State: new("closed")})
		})
	return err
}
