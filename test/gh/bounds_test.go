package gh_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

func TestASmallRequestCannotGrowInTheDoor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	c := w.caller(w.request(policy.Trusted))
	large := map[string]any{"v": strings.Repeat("x", 500_000)}
	repeated := "[" + strings.Repeat("$v ", 1000) + "]"
	const issues = `query($v: String) { repository(owner: "acme", name: "api") { issues(first: `
	const update = `mutation($v: String) { updateIssue(input: {id: "x", `
	for document, want := range map[string]string{
		issues + repeated + `) { totalCount } } }`:                                      "limit-exceeded",
		update + `labelIds: ` + repeated + `}) { clientMutationId } }`:                  "each variable once",
		update + `clientMutationId: $v}) { a: clientMutationId b: clientMutationId } }`: "limit-exceeded",
	} {
		assert.Contains(t, c.graphQL(document, large), want)
	}
	labels := strings.Join(slices.Repeat([]string{`"a"`}, 200_000), ",")
	status, _ := c.rest("POST repos/acme/api/issues/1/labels", `{"labels": [`+labels+`]}`)
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)
}

func TestAReadCannotChangeItsFormOrItsPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	for _, path := range []string{
		"repos/acme/api/contents?callback=x", "repos/acme/api/contents?ref=maya:main", "search/issues?q=tidy+@acme",
	} {
		status, answer := c.rest("GET "+path, "", "Accept", "application/vnd.github.raw")
		assert.Equal(t, http.StatusForbidden, status, answer)
	}
}

func TestSearchDoesNotFollowANameToAnotherRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	w.Repo.Rename("acme/renamed")
	w.withPull(w.AddRepo("acme/api"))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		_, answer := c.rest("GET search/issues?q=Tidy", "")
		assert.Contains(t, answer, "has been renamed")
	}, 6*githubapp.NameTTL, githubapp.NameTTL/10)
}

func TestAnIssueWithNoBodyStillSaysWhoAsked(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	_, answer := w.caller(w.request(policy.Trusted)).rest("POST repos/acme/api/issues", `{"title": "Flaky"}`)
	assert.Contains(t, answer, "Requested by")
}
