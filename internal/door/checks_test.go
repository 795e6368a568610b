package door_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestNewCheckIsMetOnEveryWayUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	const reason = "the new check refuses this"
	var allowed atomic.Value // the one tip that passes
	allowed.Store("")
	w.AddCheck(func(_ context.Context, p *push.Push) error {
		if p.Update.New.String() == allowed.Load() {
			return nil
		}
		return &policy.Refusal{Code: policy.LimitExceeded, Reason: reason}
	})
	s := w.Sandbox("w")

	// This push would take the judge's fast path.
	tip := s.Commit("Work")
	assert.Contains(t, s.Refused(policy.LimitExceeded), reason)
	_, answer := w.HTTP(http.MethodPost, w.URL+api.CheckPath+"?tip="+tip, s.Token, s.Pack(tip, "^origin/main"))
	assert.Contains(t, answer, reason)

	tip = s.Commit("Forged", doortest.AsRaj)
	allowed.Store(tip)
	s.Push()
	assert.Contains(t, s.Refused(policy.LimitExceeded, "origin", ":w"), reason)

	// The branch as it is passes, and what a rewrite makes of it does not.
	_, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{})
	require.ErrorContains(t, err, reason)
	_, err = w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.ErrorContains(t, err, reason)
	assert.Equal(t, tip, w.Tip("w"))

	allowed.Store("")
	_, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
	require.ErrorContains(t, err, reason)
}
