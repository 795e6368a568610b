package sandboxclient_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestClientKeepsAnIDInItsPlaceInThePath(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	const odd policy.Principal = "webhook:a/b?c#d%2F"
	binding, err := w.Admin.PutBinding(t.Context(), odd, api.PutBinding{Login: "raj"})
	require.NoError(t, err)
	assert.Equal(t, odd, binding.Principal)
	require.NoError(t, w.Admin.DeleteBinding(t.Context(), odd))
	for _, id := range []api.RunID{"", ".", "..", "../bindings", "x?y"} {
		_, err := w.Bot.Run(t.Context(), id)
		doortest.RequireCode(t, err, http.StatusNotFound, api.NotFound)
		doortest.RequireCode(t, w.Bot.EndRun(t.Context(), id), http.StatusNotFound, api.NotFound)
	}
}

func TestClientFindsARecordButNotItsNeighbour(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("One")
	s.Push()
	s.End()
	push := w.Last(api.KindPush)
	found, err := w.Reviewer.Record(t.Context(), push.Seq)
	require.NoError(t, err)
	assert.Equal(t, push, found)
	for _, seq := range []api.Seq{0, push.Seq + 1, 999} {
		_, err = w.Reviewer.Record(t.Context(), seq)
		doortest.RequireCode(t, err, http.StatusNotFound, api.NotFound)
	}
	assert.Equal(t, w.Records(api.AuditFilter{}), w.Records(api.AuditFilter{Limit: 1}))
}

func TestClientNamesAnAnswerThatIsNotTheDoors(t *testing.T) {
	t.Parallel()
	for status, words := range map[int]string{http.StatusBadGateway: `502 Bad Gateway: "<html>"`, http.StatusOK: "read the answer"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>")
		}))
		defer server.Close()
		client := &sandboxclient.Client{URL: server.URL + "/"}
		_, err := client.Run(t.Context(), "x")
		assert.ErrorContains(t, err, words)
		assert.Error(t, client.EndRun(t.Context(), "x"), "a login page must not pass for an ended run")
		assert.Error(t, client.Ready(t.Context()))
	}
}
