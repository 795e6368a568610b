package rewrite_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestRewriteChangesNothingUnlessItsConditionsHold(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll)
	s := w.Sandbox("w")
	refused := func(request api.RewriteRequest, code policy.Code) {
		tip := w.Tip("w")
		_, err := w.Bot.Rewrite(t.Context(), s.ID, request)
		doortest.RequireCode(t, err, http.StatusConflict, code)
		assert.Equal(t, code, w.Last(api.KindRewrite).Code)
		assert.Equal(t, tip, w.Tip("w"))
	}
	refused(api.RewriteRequest{DryRun: true}, api.BranchAbsent)
	forged := s.Commit("Forged", doortest.AsRaj)
	s.Push()
	refused(api.RewriteRequest{ExpectedTip: oid.ID{1}}, api.BranchMoved)

	dry, err := w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, forged, w.Tip("w"))
	s.End()
	_, err = w.Bot.Rewrite(t.Context(), s.ID, api.RewriteRequest{ExpectedTip: dry.OldTip})
	require.NoError(t, err)
	assert.Equal(t, dry.Tip.String(), w.Tip("w"))

	w.Sandbox("w")
	refused(api.RewriteRequest{}, api.Superseded)
}
