package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/transform"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/github/gateway/graphql"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

const howToGrant = "the door's operator can add that to the App, and the installation's owner must approve it"

// asAPIError returns GitHub's refusal as an *api.Error, and any other error as it is.
func asAPIError(err error) error {
	if missing, ok := errors.AsType[*githubapp.PermissionError](err); ok {
		return api.Errorf(http.StatusForbidden, api.UpstreamRefusal, "%v; %s", missing, howToGrant)
	}
	refusal, ok := errors.AsType[*githubapp.CallError](err)
	if !ok {
		return err
	}
	code := api.UpstreamRefusal
	if refusal.Status == http.StatusNotFound {
		code = api.NotFound
	}
	return api.Errorf(refusal.Status, code, "GitHub says: %s", policy.Escape(refusal.Message))
}

// nameMissingPermissions adds to GitHub's 403 what the App lacks, which GitHub does not say.
func (c *call) nameMissingPermissions(ctx context.Context, repo target, err error) error {
	refusal, ok := errors.AsType[*githubapp.CallError](err)
	if !ok || refusal.Status != http.StatusForbidden {
		return err
	}
	return api.Errorf(http.StatusForbidden, api.UpstreamRefusal, "GitHub says: %s%s",
		policy.Escape(refusal.Message), c.missingPermissions(ctx, repo))
}

// missingPermissions returns words to add to a refusal, or "" if the App is not known to lack any.
func (c *call) missingPermissions(ctx context.Context, repo target) string {
	missing, err := c.App.MissingReads(ctx, repo.tokenFor)
	if err != nil || len(missing) == 0 {
		return ""
	}
	return "; the App lacks " + strings.Join(missing, ", ") + "; " + howToGrant
}

// writeError answers in the forms that gh prints: a message in JSON, and for GraphQL in a 200.
func (c *call) writeError(ctx context.Context, err error) {
	err = asAPIError(err)
	if explain.IsFailure(err) && ctx.Err() == nil {
		c.Log.ErrorContext(ctx, "could not answer a call to GitHub's API", "method", c.r.Method, "error", err)
	}
	problem := explain.ToSandbox(err)
	message := "gitdoor: " + c.Secrets.Redact(ctx, problem.Error()) // it may quote the request
	status := problem.Status
	if wait := explain.RetryAfter(err); wait > 0 {
		explain.SetRetryAfter(c.w.Header(), err)
		c.heldUntil = time.Now().Add(wait)
		status = http.StatusTooManyRequests // by which GitHub's clients know to wait
	}
	if c.isGraphQL() && problem.Status != http.StatusUnauthorized {
		c.writeJSON(http.StatusOK, graphql.Answer{Errors: []graphql.Error{{Type: string(problem.Code), Message: message}}})
		return
	}
	c.writeJSON(status, map[string]string{"message": message, "code": string(problem.Code)})
}

// writeJSON leaves "<" and "&" as GitHub does, since an agent reads what `gh api` prints.
func (c *call) writeJSON(status int, value any) {
	c.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	c.describeShare()
	c.w.WriteHeader(status)
	out := transform.NewWriter(c.w, tagRemover{})
	defer out.Close()
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // only a client that left can fail it
}
