package githubapp

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// SetDraft turns a pull request into a draft, or marks it ready for review.
// Only GraphQL can.
func (a *App) SetDraft(ctx context.Context, repo policy.Repo, p Pull, draft bool) error {
	mutation := "markPullRequestReadyForReview"
	if draft {
		mutation = "convertPullRequestToDraft"
	}
	err := a.withRepoToken(ctx, repo, Drafts, func(t *mintedToken, _ policy.RepoName) outcome {
		as := a.asToken(t)
		as.route.Resource = allowance.GraphQL
		as.route.Mutation = true
		return a.attempt(t, as, func(client *github.Client) (*github.Response, error) {
			return changeDraft(ctx, client, mutation, p.NodeID, draft)
		})
	})
	if err != nil {
		return fmt.Errorf("change the draft state of pull request %d in %s: %w", p.Number, repo.Name, err)
	}
	return nil
}

func changeDraft(
	ctx context.Context, client *github.Client, mutation, nodeID string, draft bool,
) (*github.Response, error) {
	path := "graphql"
	if strings.HasSuffix(client.BaseURL.Path, "/api/v3/") {
		path = "../graphql"
	}
	req, err := client.NewRequest(http.MethodPost, path, struct {
		Query     string            `json:"query"`
		Variables map[string]string `json:"variables"`
	}{
		"mutation($id: ID!) { " + mutation + "(input: {pullRequestId: $id}) { pullRequest { isDraft } } }",
		map[string]string{"id": nodeID},
	})
	if err != nil {
		return nil, err
	}
	var result struct {
		Data   map[string]struct{ PullRequest *struct{ IsDraft bool } }
		Errors []struct{ Type, Message string }
	}
	resp, err := client.Do(ctx, req, &result)
	if err != nil {
		return resp, err
	}
	// GraphQL reports failure in a 200.
	if len(result.Errors) > 0 {
		switch first := result.Errors[0]; first.Type {
		case "NOT_FOUND":
			return resp, &StatusError{http.StatusNotFound, first.Message}
		case "FORBIDDEN":
			return resp, &StatusError{http.StatusForbidden, first.Message}
		default:
			return resp, &StatusError{http.StatusUnprocessableEntity, first.Message}
		}
	}
	if pull := result.Data[mutation].PullRequest; pull == nil || pull.IsDraft != draft {
		return resp, fmt.Errorf("%w: it does not show the change", ErrBadAnswer)
	}
	return resp, nil
}
