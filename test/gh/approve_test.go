package gh_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAWriteOfARunWithAPrefixCanBeApproved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/", Requester: stage.Ivy, Class: policy.Untrusted})
	const comments, body = "POST repos/acme/api/issues/101/comments", `{"body": "Looking into it"}`
	status, answer := c.rest(comments, body)
	require.Equal(t, http.StatusForbidden, status, answer)

	c.approve(api.Approval{Action: c.actions()[0].ID})
	status, answer = c.rest(comments, body)
	assert.Equal(t, http.StatusCreated, status, answer)
}

func TestAnApprovalsRecordHoldsNoObservedSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write, secrets: observe}")
	c := w.caller(w.request(policy.Untrusted))
	secret := "ghp_" + rand.Text() + "a1b2c3d4e5"
	c.rest("POST repos/acme/api/issues/101/labels", `{"labels": ["`+secret+`"]}`)
	require.NotEmpty(t, w.Last(api.KindAPI).Content.Secrets)

	c.approve(api.Approval{Action: c.actions()[0].ID})
	assert.Contains(t, w.Last(api.KindApproval).Reason, "[redacted]")
	assert.NotContains(t, fmt.Sprint(w.Records(api.AuditFilter{})), secret)
}

func TestAWriteOnAnIssueIsForTheRunThatIsAboutIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(api.CreateRun{Repo: "acme/api", Branch: "first", Requester: stage.Ivy, Class: policy.Untrusted})
	child := w.caller(api.CreateRun{Repo: "acme/api", Branch: "second", Parent: c.ID, ShareToken: true, Issue: 101})
	_, answer := c.rest("POST repos/acme/api/issues/101/comments", `{"body": "Looking into it"}`)
	require.Len(t, child.actions(), 1)
	assert.Contains(t, answer, fmt.Sprintf("action %s of run %s", child.actions()[0].ID, child.ID))
}
