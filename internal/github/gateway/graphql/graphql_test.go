package graphql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/gateway/graphql"
	"github.com/gitdoor/gitdoor/policy"
)

func parse(query string) (graphql.Request, error) {
	body, _ := json.Marshal(map[string]any{"query": query, "variables": map[string]any{"n": json.Number("1e2")}})
	return graphql.Parse(body, "acme/api")
}

func inRepo(selections string) string {
	return `{repository(owner: "acme", name: "api") {` + selections + `}}`
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	var doubling, aliases string
	for i := range 31 {
		aliases += fmt.Sprintf(" a%d: id", i)
	}
	for i := range 20 {
		doubling += fmt.Sprintf(" fragment F%d on Repository {...F%d ...F%[2]d}", i, i+1)
	}
	const costly = `pullRequests(first: $n) {nodes {reviews(last: 100) {nodes {comments(first: 1) {totalCount}}}}}`
	for query, want := range map[string]string{
		inRepo(`forks {totalCount}`):                                        "field Repository.forks",
		inRepo(`owner {... on User {repositories {nodes}}}`):                "field User.repositories",
		`{organization(login: "acme") {id}}`:                                "field Query.organization",
		inRepo(`gitdoorID: diskUsage`):                                      "the door's own",
		inRepo(`id @defer`):                                                 "@defer",
		inRepo(`parent`):                                                    "only if it holds an object",
		inRepo(`id`) + inRepo(`id`):                                         "one operation",
		`subscription {x}`:                                                  "no subscription",
		`mutation {a(input: {}) {id} b(input: {}) {id}}`:                    "one mutation",
		`{search(type: REPOSITORY, query: "") {issueCount}}`:                "type: ISSUE",
		`{search(type: ISSUE, query: "org:acme") {issueCount}}`:             "one repository",
		`{search(type: ISSUE, query: "a) OR (b") {issueCount}}`:             "pair each parenthesis",
		`{node(id: "x") {id} repository(owner: "acme", name: "lib") {id}}`:  "both acme/api and acme/lib",
		inRepo(`defaultBranchRef {compare(headRef: "raj:main") {aheadBy}}`): "another repository",
		inRepo(aliases):                                                     "30 aliases",
		inRepo(strings.Repeat("# pad\n", 6000)):                             "32768 bytes",
		inRepo(`...F`) + `fragment F on Repository {...F}`:                  "30 levels",
		inRepo(`...F0`) + doubling + ` fragment F20 on Repository {id}`:     "2000 fields",
		`query($n: Int)` + inRepo(costly):                                   "100 points",
	} {
		_, err := parse(query)
		assert.ErrorContains(t, err, want, "%.200s", query)
	}
}

func TestAnAnswerKeepsOnlyItsRepositorysObjectsAndErrors(t *testing.T) {
	t.Parallel()
	request, err := parse(`{
		repository(owner: "acme", name: "api") {parent {issue(number: 1) {id}} issue(number: 2) {id}}
		search(type: ISSUE, query: "x") {issueCount edges {node {... on Issue {id}}}}}`)
	require.NoError(t, err)
	decoder := json.NewDecoder(strings.NewReader(`{"data": {
		"repository": {"gitdoorID": 7, "issue": null, "parent": {"gitdoorID": 8, "issue": null}},
		"search": {"issueCount": 50, "edges": [
			{"node": {"gitdoorIn": {"gitdoorID": 8}, "id": "theirs"}},
			{"node": {"id": "unproven"}},
			{"node": {"gitdoorIn": {"gitdoorID": 7}, "id": "ours"}}]}},
		"errors": [
			{"path": ["repository", "parent", "issue"], "message": "theirs"},
			{"path": ["search", "edges", 0, "node", "id"], "message": "theirs"},
			{"path": ["repository", "issue"], "message": "ours"}]}`))
	decoder.UseNumber()
	var answer graphql.Answer
	require.NoError(t, decoder.Decode(&answer))
	request.Query.Filter(&answer, 7, nil)
	filtered, err := json.Marshal(answer)
	require.NoError(t, err)
	assert.JSONEq(t, `{"data": {
		"repository": {"issue": null, "parent": null},
		"search": {"issueCount": 1, "edges": [{"node": {"id": "ours"}}]}},
		"errors": [{"path": ["repository", "issue"], "message": "ours"}]}`, string(filtered))
}

// FuzzParse holds that what the door sends is what it checked: parsed again, it is one query of
// allowed fields, about the same repository.
func FuzzParse(f *testing.F) {
	f.Add(inRepo(`parent {name} issues(first: 3, labels: ["a\"b", """c"""]) @include(if: true) {nodes {...F}}`) +
		`fragment F on Issue {t: title}`)
	f.Add(`query Q($n: Int, $q: String! = "a OR (b repo:acme/lib)") ` +
		`{search(type: ISSUE, query: $q, first: $n) {issueCount nodes {__typename}}}`)
	f.Add(`query($o: String = "acme") {repository(owner: $o, name: "lib", name: "api") {id} viewer {login}}`)
	f.Add(inRepo(`pullRequest(number: 1) {projectItems {nodes {id}} reviewThreads {edges {node {viewerCanResolve}}}}`))
	f.Add(`mutation {resolveReviewThread(input: {threadId: "x"}) {thread {isResolved}}}`)
	f.Add(`mutation {addComment(input: {subjectId: "x", body: "y"}) {commentEdge {node {url}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		request, err := parse(text)
		if err != nil {
			require.NotEqual(t, policy.Unavailable, api.CodeOf(err))
			return
		}
		if request.Mutation != nil {
			_ = request.Mutation.CheckAnswer()
			return
		}
		// The door's aliases are refused from a sandbox, so they are renamed here.
		renamed := strings.ReplaceAll(string(request.Query.Body), "gitdoor", "guarded")
		again, err := graphql.Parse([]byte(renamed), "acme/api")
		if api.CodeOf(err) == policy.LimitExceeded || strings.Contains(text, "gitdoor") {
			return
		}
		require.NoError(t, err, "%s", request.Query.Body)
		require.NotNil(t, again.Query)
		require.Equal(t, request.Query.Repo.Lower(), again.Query.Repo.Lower())
	})
}
