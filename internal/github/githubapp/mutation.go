package githubapp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// SetDraft turns a pull request into a draft, or marks it ready for review. Only GraphQL can.
func (a *App) SetDraft(ctx context.Context, repo policy.Repo, p Pull, draft bool) error {
	change := switchOf{"markPullRequestReadyForReview", "pullRequest", "isDraft", p.NodeID, draft}
	if draft {
		change.mutation = "convertPullRequestToDraft"
	}
	if err := a.flip(ctx, repo, change); err != nil {
		return fmt.Errorf("change the draft state of pull request %d in %s: %w", p.Number, repo.Name, err)
	}
	return nil
}

// SetResolved resolves a review thread, or opens it again. Only GraphQL can. Its errors are those of [App.Send].
func (a *App) SetResolved(ctx context.Context, repo policy.Repo, thread string, resolved bool) error {
	change := switchOf{"unresolveReviewThread", "thread", "isResolved", thread, resolved}
	if resolved {
		change.mutation = "resolveReviewThread"
	}
	err := a.flip(ctx, repo, change)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Status/100 == 4 {
		return &CallError{*refusal}
	}
	return err
}

// switchOf is a mutation that sets one flag of one object.
type switchOf struct {
	mutation, object, flag string
	id                     string
	on                     bool
}

func (a *App) flip(ctx context.Context, repo policy.Repo, change switchOf) error {
	return a.withRepoToken(ctx, repo, Drafts, func(t *mintedToken, _ policy.RepoName) outcome {
		as := a.asToken(t)
		as.route.Resource = allowance.GraphQL
		as.route.Mutation = true
		return a.attempt(t, as, func(client *github.Client) (*github.Response, error) { return change.send(ctx, client) })
	})
}

func (s switchOf) send(ctx context.Context, client *github.Client) (*github.Response, error) {
	path := "graphql"
	if strings.HasSuffix(client.BaseURL.Path, "/api/v3/") {
		path = "../graphql"
	}
	req, err := client.NewRequest(http.MethodPost, path, struct {
		Query     string            `json:"query"`
		Variables map[string]string `json:"variables"`
	}{
		fmt.Sprintf("mutation($id: ID!) { %s(input: {%sId: $id}) { %[2]s { %s } } }", s.mutation, s.object, s.flag),
		map[string]string{"id": s.id},
	})
	if err != nil {
		return nil, err
	}
	var result struct {
		Data   map[string]map[string]map[string]bool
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
	if on, isShown := result.Data[s.mutation][s.object][s.flag]; !isShown || on != s.on {
		return resp, fmt.Errorf("%w: it does not show the change", ErrBadAnswer)
	}
	return resp, nil
}
