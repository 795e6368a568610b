package explain_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

func TestEveryErrorOfAPushHasItsCodeAndAWayOut(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		err  error
		code policy.Code
		hint string
	}{
		{api.Errorf(http.StatusForbidden, api.CallerRefused, "ivy may not write"), policy.CallerRefused, "tell whoever asked"},
		{api.Errorf(http.StatusForbidden, api.Forbidden, "another repository"), policy.RefNotAllowed, "status"},
		{api.Errorf(http.StatusServiceUnavailable, policy.Unavailable, "no such user"), policy.Unavailable, "try again"},
		{&quota.Error{Reason: "too often", RetryAfter: 7 * time.Second}, policy.Unavailable, "in 7s"},
		{&packfile.LimitError{Limit: "max_objects", Max: 3}, policy.LimitExceeded, "push less"},
		{&packfile.MissingBaseError{}, policy.MissingObject, "--no-thin"},
		{&allowance.LimitError{}, policy.Unavailable, "GitHub's limit"},
		{context.DeadlineExceeded, policy.Unavailable, "try again"},
	} {
		refusal := explain.Push(fmt.Errorf("wrapped: %w", test.err))
		assert.Equal(t, test.code, refusal.Code, "%v", test.err)
		assert.Contains(t, refusal.Sentence(), test.hint)
	}
}

func TestOnlyAnAdminSeesTheTextOfAFailure(t *testing.T) {
	t.Parallel()
	const private = "db.corp.test"
	for _, err := range []error{
		errors.New("dial " + private),
		&url.Error{Op: "Get", URL: private, Err: errors.New("refused")},
		&githubapp.StatusError{Status: http.StatusBadGateway, Message: private},
	} {
		assert.True(t, explain.IsFailure(err))
		assert.Equal(t, http.StatusServiceUnavailable, explain.ToSandbox(err).Status)
		assert.NotContains(t, explain.ToSandbox(err).Message, private)
		assert.Contains(t, explain.ToAdmin(err).Message, private)
	}
}

func TestACutRequestSaysWhyItWasCut(t *testing.T) {
	t.Parallel()
	frozen := &policy.Refusal{Code: policy.Frozen}
	ctx, cut := context.WithCancelCause(t.Context())
	cut(frozen)
	assert.Equal(t, frozen, explain.Interrupted(ctx, context.Canceled))
	assert.NoError(t, explain.Interrupted(ctx, nil))
}
