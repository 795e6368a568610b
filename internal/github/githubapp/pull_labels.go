package githubapp

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

// LabelPull adds labels to a pull request. GitHub creates those that the repository lacks.
func (a *App) LabelPull(ctx context.Context, repo policy.Repo, number int, labels []string) error {
	add := func(client *github.Client, name policy.RepoName) (*github.Response, error) {
		_, resp, err := client.Issues.AddLabelsToIssue(ctx, name.Owner(), name.Name(), number, labels)
		return resp, err
	}
	if err := a.callRepo(ctx, repo, Pulls, add); err != nil {
		return fmt.Errorf("label pull request %d in %s: %w", number, repo.Name, err)
	}
	return nil
}

// RequestReviews asks people for a review of a pull request, and teams, which are written ORG/SLUG.
func (a *App) RequestReviews(ctx context.Context, repo policy.Repo, number int, reviewers []string) error {
	var request github.ReviewersRequest
	for _, reviewer := range reviewers {
		if _, slug, isTeam := strings.Cut(reviewer, "/"); isTeam {
			request.TeamReviewers = append(request.TeamReviewers, slug)
		} else {
			request.Reviewers = append(request.Reviewers, reviewer)
		}
	}
	ask := func(client *github.Client, name policy.RepoName) (*github.Response, error) {
		_, resp, err := client.PullRequests.RequestReviewers(ctx, name.Owner(), name.Name(), number, request)
		return resp, err
	}
	if err := a.callRepo(ctx, repo, Pulls, ask); err != nil {
		return fmt.Errorf("request reviews of pull request %d in %s: %w", number, repo.Name, err)
	}
	return nil
}
