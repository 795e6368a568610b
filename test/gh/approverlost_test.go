package gh_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAnApprovedWriteNeedsAnApproverWhoStillMay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	w.BindRaj()
	c := w.caller(w.request(policy.Untrusted))
	const comments, body = "POST repos/acme/api/issues/101/comments", `{"body": "Looking into it"}`
	c.rest(comments, body)
	approveAs := func(who policy.Principal) {
		_, err := w.Bot.Approve(t.Context(), c.ID, api.Approval{Approver: who, Class: policy.Trusted, Action: c.actions()[0].ID})
		require.NoError(t, err)
	}
	mend := w.failMinting()
	approveAs(stage.Raj)
	mend()
	w.Repo.SetRole("raj", "none")
	status, answer := c.rest(comments, body)
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "raj may not write")

	approveAs(stage.Ivy)
	status, answer = c.rest(comments, body)
	assert.Equal(t, http.StatusCreated, status, answer)
}
