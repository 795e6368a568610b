package githubapp

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
)

var draftOfTopic = NewPull{Head: "fix/a&b", Base: "main", Title: "Retry", Body: "Why.", Draft: true}

func (w *world) openDraft() Pull {
	w.commit("fix/a&b", w.commit("main"))
	pull, err := w.app.CreatePull(w.Context(), w.repo, draftOfTopic)
	require.NoError(w, err)
	return pull
}

func TestPullFromOpeningToReady(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	pull := w.openDraft()
	assert.Equal(t, w.git("rev-parse", "fix/a&b"), pull.Head.String())
	assert.Equal(t, Pull{Number: 1, NodeID: pull.NodeID, URL: w.github.GitURL + "/acme/api/pull/1",
		Author: "gitdoor-demo[bot]", Title: "Retry", Body: "Why.", Draft: true, Base: "main", Head: pull.Head}, pull)

	_, err := w.app.EditPull(t.Context(), w.repo, 1, "Retry twice", "")
	require.NoError(t, err)
	for _, role := range []string{"triage", "write"} {
		w.stored.SetRole("ivy-dev", role)
		assigned, err := w.app.Assign(t.Context(), w.repo, 1, "Ivy-Dev")
		require.NoError(t, err)
		assert.Equal(t, role == "write", assigned)
	}
	for _, draft := range []bool{false, true, false} {
		require.NoError(t, w.app.SetDraft(t.Context(), w.repo, pull, draft))
		assert.Equal(t, draft, w.stored.Pulls()[0].Draft)
	}
	now, err := w.app.Pull(t.Context(), w.repo, 1)
	require.NoError(t, err)
	pull.Title, pull.Body, pull.Draft, pull.Assignees = "Retry twice", "", false, []string{"ivy-dev"}
	assert.Equal(t, pull, now)

	_, err = w.app.Pull(t.Context(), w.repo, 2)
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestRefusedPullCarriesGitHubsWords(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.openDraft()
	w.git("branch", "same", "main")
	for want, ask := range map[string]NewPull{
		"A pull request already exists for acme:fix/a&b.": draftOfTopic,
		"No commits between main and same":                {Head: "same", Base: "main", Title: "T"},
		"head is invalid":                                 {Head: "absent", Base: "main", Title: "T"},
		"title is missing_field":                          {Head: "same", Base: "main"},
	} {
		_, err := w.app.CreatePull(t.Context(), w.repo, ask)
		refused, ok := AsRefusal(err)
		require.True(t, ok, err)
		assert.Equal(t, &StatusError{http.StatusUnprocessableEntity, "Validation Failed: " + want}, refused)
	}
}

func TestOpenPullsAreThisBranchsOnly(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.openDraft()
	w.commit("other", "main")
	w.git("branch", "release", "main")
	for _, p := range []NewPull{{Head: "other", Base: "main"}, {Head: "fix/a&b", Base: "other"},
		{Head: "fix/a&b", Base: "release"}} {
		_, err := w.stored.OpenPull(p.Head, p.Base, "T", "")
		require.NoError(t, err)
	}
	w.stored.ClosePull(3)
	w.stored.Retarget(4, "other")
	list := func() (found []string) {
		pulls, err := w.app.OpenPulls(t.Context(), w.repo, "fix/a&b")
		require.NoError(t, err)
		for _, p := range pulls {
			found = append(found, fmt.Sprint(p.Number, " into ", p.Base))
		}
		return found
	}
	assert.Equal(t, []string{"1 into main", "4 into other"}, list())

	w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.RawQuery = ""
		next.ServeHTTP(out, r)
	})
	assert.Equal(t, []string{"1 into main", "4 into other"}, list(), "though GitHub ignores the query")
	w.answer("/pulls", reply(http.StatusOK, `[{"number": 9, "head": {"ref": "fix/a&b", "repo": {"id": 1}}}]`))
	assert.Empty(t, list(), "a fork's branch of the same name")
}

func TestPullsFollowARename(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.openDraft()
	w.stored.Rename("acme/core")
	_, err := w.app.EditPull(t.Context(), w.repo, 1, "Edited", "")
	require.NoError(t, err)
	assert.Equal(t, "Edited", w.stored.Pulls()[0].Title)

	w.stored.Rename("beta/core")
	pulls, err := w.app.OpenPulls(t.Context(), w.repo, "fix/a&b")
	require.NoError(t, err)
	assert.Len(t, pulls, 1)
}

func TestHeadCanLag(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	old := w.openDraft().Head.String()
	w.stored.LagHead(2)
	tip := w.commit("fix/a&b", old)
	for _, want := range []string{old, old, tip} {
		pull, err := w.app.Pull(t.Context(), w.repo, 1)
		require.NoError(t, err)
		assert.Equal(t, want, pull.Head.String())
	}
}

func TestGraphQLFailsInA200(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	pull := w.openDraft()
	require.NoError(t, w.app.SetDraft(t.Context(), w.repo, pull, true))
	assert.ErrorIs(t, w.app.SetDraft(t.Context(), w.repo, Pull{NodeID: "PR_absent"}, false), ErrNotFound)
	w.stored.ClosePull(1)
	assert.ErrorAs(t, w.app.SetDraft(t.Context(), w.repo, pull, false), new(*StatusError))

	w.answer("/graphql", reply(http.StatusOK, `{"data": {"markPullRequestReadyForReview": null}}`))
	assert.ErrorContains(t, w.app.SetDraft(t.Context(), w.repo, pull, false), "does not show the change")
	w.answer("/graphql", reply(http.StatusOK, `{"errors": [{"type": "RATE_LIMITED"}]}`))
	assert.ErrorAs(t, w.app.SetDraft(t.Context(), w.repo, pull, false), new(*allowance.LimitError))
	_, err := w.app.Pull(t.Context(), w.repo, 1)
	assert.NoError(t, err, "REST has its own budget")
}

func TestAPIAtTheRootOfItsHost(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	w.github.Intercept(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		assert.False(t, strings.HasPrefix(r.URL.Path, "/api"), r.URL.Path)
		r.URL.Path = strings.Replace("/api/v3"+r.URL.Path, "/v3/graphql", "/graphql", 1)
		next.ServeHTTP(out, r)
	})
	w.github.APIURL = w.github.GitURL
	w.restart(Options{})
	require.NoError(t, w.app.SetDraft(t.Context(), w.repo, w.openDraft(), false))
	assert.False(t, w.stored.Pulls()[0].Draft)
}
