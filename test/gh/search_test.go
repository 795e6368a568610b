package gh_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

// searchPage is what a REST search tells of its results.
type searchPage struct {
	items    int
	total    int
	hasLinks bool
}

func (c caller) searchPage(paging string) searchPage {
	address := c.URL + "/api/v3/search/issues?q=night&" + paging
	request, err := http.NewRequestWithContext(c.T.Context(), http.MethodGet, address, nil)
	require.NoError(c.T, err)
	request.Header.Set("Authorization", "token "+c.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.T, err)
	defer response.Body.Close()
	require.Equal(c.T, http.StatusOK, response.StatusCode)
	var found struct {
		Total int `json:"total_count"`
		Items []any
	}
	require.NoError(c.T, json.NewDecoder(response.Body).Decode(&found))
	return searchPage{len(found.Items), found.Total, response.Header.Get("Link") != ""}
}

// The stand-in's search is one that has escaped: it finds the run's four, then the vault's four.
func TestOnlyAPageOfTheRepositorysOwnResultsTellsOfOtherPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.caller(w.request(policy.Trusted))
	for paging, want := range map[string]searchPage{
		"per_page=2":         {items: 2, total: 8, hasLinks: true},
		"per_page=5":         {items: 4, total: 4},
		"per_page=2&page=3":  {},
		"per_page=2&page=50": {},
	} {
		assert.Equal(t, want, c.searchPage(paging), paging)
	}

	const (
		info    = `n: issueCount info: pageInfo {__typename more: hasNextPage endCursor} `
		ended   = `"info": {"__typename": "PageInfo", "more": false, "endCursor": null}`
		goesOn  = `"info": {"__typename": "PageInfo", "more": true, "endCursor": "1"}`
		nodes   = `nodes {... on Issue {number}}`
		edges   = `edges {node {... on Issue {number}}}`
		skipped = `edges {__typename node @skip(if: true) {__typename}}`
	)
	for _, test := range []struct{ paging, results, want string }{
		{`first: 1`, nodes, `"n": 8, "nodes": [{"number": 101}], ` + goesOn},
		{`first: 1`, edges, `"n": 8, "edges": [{"node": {"number": 101}}], ` + goesOn},
		{`first: 2, after: "3"`, nodes, `"n": 1, "nodes": [{}], ` + ended},
		{`first: 2, after: "4"`, edges, `"n": 0, "edges": [], ` + ended},
		{`first: 2, after: "8"`, nodes, `"n": 0, "nodes": [], ` + ended},
		{`first: 0`, nodes, `"n": 0, "nodes": [], ` + ended},
		{`first: 6`, `nodes @skip(if: true) {__typename}`, `"n": 0, ` + ended},
		{`first: 6`, skipped, `"n": 0, "edges": [], ` + ended},
	} {
		query := fmt.Sprintf(`{search(type: ISSUE, query: "night", %s) {%s}}`, test.paging, info+test.results)
		assert.JSONEq(t, `{"data": {"search": {`+test.want+`}}}`, c.graphQL(query, nil), query)
	}
	for _, selections := range []string{`issueCount`, `edges {__typename}`} {
		answer := c.graphQL(`{search(type: ISSUE, query: "night", first: 6) {`+selections+`}}`, nil)
		assert.Contains(t, answer, "api-denied: a search must ask for its results")
	}
}
