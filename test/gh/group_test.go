package gh_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

func TestAWriteIsForTheRunOfItsBranchAndRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	s := w.EmptySandbox(api.CreateRun{Repo: "acme/api", BranchPrefix: "agent/", Requester: stage.Ivy, Class: policy.Trusted})
	s.Git("clone", "-q", s.RemoteURL, ".")
	c := caller{w, s.Lease}
	expect := func(want int, line, body string) {
		t.Helper()
		status, answer := c.rest(line, body)
		require.Equal(t, want, status, answer)
	}
	const pulls = "repos/acme/api/pulls"
	expect(http.StatusForbidden, "PATCH "+pulls+"/1", `{"title": "Maya's is not the run's"}`)
	expect(http.StatusUnprocessableEntity, "POST "+pulls, `{"head": "agent/one", "base": "main", "title": "Early"}`)
	for _, name := range []string{"one", "two"} {
		s.Git("switch", "-qc", "agent/"+name)
		s.Commit(name)
		s.Git("push", "-q", "origin", "HEAD")
	}
	expect(http.StatusCreated, "POST "+pulls, `{"head": "agent/one", "base": "main", "title": "One", "draft": true}`)
	expect(http.StatusCreated, "POST "+pulls, `{"head": "agent/two", "base": "agent/one", "title": "Two", "draft": true}`)
	expect(http.StatusOK, "PATCH "+pulls+"/2", `{"title": "First"}`)
	assert.Equal(t, "First", w.Repo.Pulls()[1].Title)
	assert.EqualValues(t, "agent/one", w.Last(api.KindAPI).Branch)
	expect(http.StatusForbidden, "PATCH "+pulls+"/1", `{"title": "Nor is it now"}`)

	expect(http.StatusForbidden, "GET repos/"+secretRepo+"/pulls/1", "")
	assert.Equal(t, policy.Refused, w.Last(api.KindRead).Verdict)
	child, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: secretRepo, Branch: "w", Parent: s.ID, ShareToken: true})
	require.NoError(t, err)
	var found struct {
		ID string `json:"node_id"`
	}
	status, answer := c.rest("GET repos/"+secretRepo+"/pulls/1", "")
	require.Equal(t, http.StatusOK, status, answer)
	require.NoError(t, json.Unmarshal([]byte(answer), &found))
	assert.Equal(t, child.ID, w.Last(api.KindRead).Run)
	const comment = `mutation($id: ID!) { addComment(input: {subjectId: $id, body: "Hello"}) { clientMutationId } }`
	assert.NotContains(t, c.graphQL(comment, map[string]any{"id": found.ID}), "errors")
	assert.Equal(t, child.ID, w.Last(api.KindAPI).Run)

	_, err = w.OnCall.Freeze(t.Context(), api.CreateFreeze{Reason: "An incident", Repo: secretRepo})
	require.NoError(t, err)
	assert.Contains(t, c.graphQL(comment, map[string]any{"id": found.ID}), "frozen")
	expect(http.StatusForbidden, "GET repos/"+secretRepo+"/pulls/1", "")
	expect(http.StatusOK, "GET "+pulls+"/1", "")
}
