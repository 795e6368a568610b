package gh_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

func TestWhichRepositoriesARunReads(t *testing.T) {
	t.Parallel()
	w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
	for _, name := range []policy.RepoName{"acme/lib", "acme/closed", "public/tool"} {
		w.withPull(w.AddRepo(name)).SetPublic(name == "public/tool")
	}
	w.Start("repos: {acme/lib: {policy: {public_reads: true}}, acme/closed: {policy: {api: off}}}")
	request := w.request(policy.Trusted)
	request.ReadRepos = []policy.RepoPattern{"acme/lib", "acme/closed"}
	inAPI := w.caller(request)
	request = w.request(policy.Trusted)
	request.Repo = "acme/lib"
	inLib := w.caller(request)
	for _, test := range []struct {
		c          caller
		repo, want string
	}{
		{inAPI, "ACME/Api", "Retries never stop in acme/api"},
		{inAPI, "acme/lib", "Retries never stop in acme/lib"},
		{inAPI, "acme/closed", "api-denied: GitHub's API is off for acme/closed"},
		{inAPI, "acme/vault", "forbidden: "},
		{inAPI, "public/tool", "forbidden: "},
		{inLib, "public/tool", "Retries never stop in public/tool"},
		{inLib, "acme/vault", "is no public repository"},
	} {
		owner, name, _ := strings.Cut(test.repo, "/")
		_, issue := test.c.rest("GET repos/"+test.repo+"/issues/101", "")
		_, found := test.c.rest("GET search/issues?q=repo:"+test.repo, "")
		queried := test.c.graphQL(fmt.Sprintf(`{repository(owner: %q, name: %q) {issue(number: 101) {title}}}`,
			owner, name), nil)
		for _, answer := range []string{issue, found, queried} {
			assert.Contains(t, answer, test.want)
			assert.NotContains(t, answer, "stop in "+secretRepo)
		}
	}
	for _, token := range w.GitHub.Tokens() {
		if grant := w.GitHub.ScopeOf(token); grant.Permissions["issues"] != "" {
			assert.Len(t, grant.Repos, 1)
			assert.NotContains(t, fmt.Sprint(grant.Permissions), "write")
		}
	}
}

func TestWritesStartOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const comment = "POST repos/acme/api/issues/101/comments"
	refused := func(c caller, line string, status int, words string) {
		t.Helper()
		got, answer := c.rest(line, `{"body": "B"}`)
		assert.Equal(t, status, got, answer)
		assert.Contains(t, answer, words)
	}
	c := w.caller(w.request(policy.Trusted))
	refused(c, comment, http.StatusForbidden, "policy.api: write")
	require.EqualValues(t, 1, w.Metric(`gitdoor_api_requests_total{access="write",result="denied"}`))

	w.Start("policy: {api: write, read_repos: [acme/vault]}")
	refused(c, "POST repos/acme/vault/issues/101/comments", http.StatusForbidden, "writes only in acme/api")
	for _, input := range []string{
		fmt.Sprintf(`addComment(input: {subjectId: %q, body: "B"})`, w.Vault.IDOf(101)),
		fmt.Sprintf(`createIssue(input: {repositoryId: %q, title: "T"})`, w.Vault.NodeID()),
		fmt.Sprintf(`addLabelsToLabelable(input: {labelableId: %q, labelIds: [%q]})`,
			w.Own.IDOf(101), w.Vault.LabelID("bug")),
	} {
		assert.Contains(t, c.graphQL("mutation {"+input+"{__typename}}", nil), "must be the id of")
	}
	refused(w.caller(api.CreateRun{Repo: "acme/api", Access: api.Read, Requester: "slack:UIVY", Class: policy.Trusted}),
		comment, http.StatusForbidden, "this run only reads")
	refused(caller{world: w}, comment, http.StatusUnauthorized, "unauthenticated")
	require.Empty(t, w.sent())
	refused(c, comment, http.StatusCreated, "issuecomment")

	w.Start("policy: {api: off}")
	refused(c, "GET repos/acme/api", http.StatusForbidden, "policy.api: read")
	require.NoError(t, w.Bot.EndRun(t.Context(), c.ID))
	refused(c, "GET repos/acme/api", http.StatusForbidden, "run-ended")
}

func TestNoCredentialOfGitHubsReachesTheSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	for path, want := range map[string]string{
		"":                   `"url":"` + w.URL + `/api/v3/repos/acme/api"`,
		"/readme":            `"download_url":null`,
		"/tarball/v1":        "the bytes of v1",
		"/releases/assets/3": "the bytes of assets",
	} {
		for _, accept := range []string{"*/*", "application/vnd.github.object+json"} {
			status, answer := c.rest("GET repos/acme/api"+path, "", "Accept", accept)
			assert.Equal(t, http.StatusOK, status)
			assert.Contains(t, answer, want)
			assert.NotContains(t, answer, fakegithub.Credential)
		}
	}
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/api-storage/"):
			panic(http.ErrAbortHandler)
		case strings.HasSuffix(r.URL.Path, "/labels"):
			http.Error(rw, fmt.Sprintf(`{"message": %q}`, r.Header.Get("Authorization")), http.StatusBadRequest)
		case strings.HasSuffix(r.URL.Path, "/issues/101"): // as for an issue that was transferred
			http.Redirect(rw, r, w.GitHub.APIURL+"/repos/acme/vault/issues/101", http.StatusMovedPermanently)
		default:
			next.ServeHTTP(rw, r)
		}
	})
	for _, path := range []string{"tarball/v1", "labels", "issues/101"} {
		status, answer := c.rest("GET repos/acme/api/"+path, "")
		assert.GreaterOrEqual(t, status, 400)
		assert.NotRegexp(t, "ghs_|"+fakegithub.Credential+"|"+secretRepo, answer+w.Log())
	}
}

// It is not parallel, since it counts what the whole process allocates.
func TestAnArchiveStreamsInBoundedMemory(t *testing.T) {
	const size = 128 << 20
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
		fmt.Sprint(w.URL, "/api/v3/repos/acme/api/tarball/", size), nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "token "+c.Token)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	copied, err := io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	runtime.ReadMemStats(&after)
	require.EqualValues(t, size, copied)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/4))
}

func TestARunSpendsOnlyItsOwnShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "limits: {api_calls_per_hour: 200}")
	greedy, other := w.caller(w.request(policy.Trusted)), w.caller(w.request(policy.Trusted))
	const costly = `{repository(owner: "acme", name: "api") {pullRequests(first: 100) {nodes {
		reviews(first: 90) {nodes {comments(first: 1) {totalCount}}}}}}}`
	for range 3 {
		require.NotContains(t, greedy.graphQL(costly, nil), "errors")
	}
	require.Contains(t, greedy.graphQL(costly, nil), "try again in ")
	require.NotContains(t, other.graphQL(costly, nil), "errors")
}

func TestAPermissionWorksAsSoonAsItIsApproved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	approve := w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/installation") {
			next.ServeHTTP(rw, r)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		_, _ = io.WriteString(rw, strings.Replace(answer.Body.String(), `"actions":"write",`, "", 1))
	})
	c := w.caller(w.request(policy.Trusted))
	lines := []string{"GET repos/acme/api/actions/runs", "POST repos/acme/api/actions/runs/900/rerun-failed-jobs"}
	for _, line := range lines {
		_, answer := c.rest(line, "")
		require.Regexp(t, "the App lacks (actions:read|the permission actions:write); ", answer)
	}
	approve()
	for _, line := range lines {
		status, answer := c.rest(line, "")
		require.Less(t, status, 300, answer)
	}
}

func TestAnOwnerWithTheNameOfAnAPIPathIsStillGits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {read_repos: [graphql/*, repos/*, api/*]}")
	s := w.EmptySandbox(w.request(policy.Trusted))
	for _, name := range []policy.RepoName{"graphql/graphql-js", "repos/tool", "api/docs"} {
		w.AddRepo(name)
		require.Contains(t, s.Git("ls-remote", "https://github.com/"+string(name)+".git"), "refs/heads/main")
	}
}
