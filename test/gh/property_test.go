package gh_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/github/gateway/graphql"
	"github.com/gitdoor/gitdoor/policy"
)

var allowedFields = graphql.ServedFields()

// The guards go by the types in fields.txt, so a wrong type there would be a hole.
func TestTheAllowedFieldsAreGitHubsAndAllThatCanLeaveAreGuarded(t *testing.T) {
	t.Parallel()
	schema := fakegithub.Schema()
	for field, known := range allowedFields {
		resultType := known.Holds
		published := schema.Types[field.Type].Fields.ForName(field.Name)
		require.NotNil(t, published, field)
		if resultType == "" {
			require.True(t, schema.Types[published.Type.Name()].IsLeafType(), field)
			continue
		}
		require.Equal(t, published.Type.Name(), resultType, field)
		for _, leaving := range []string{"Repository", "Issue", "PullRequest"} {
			require.True(t, graphql.IsGuarded(resultType) || !fakegithub.CanBe(resultType, leaving), field)
		}
	}
}

// generator makes requests from GitHub's whole schema, mostly of parts that the door allows.
type generator struct {
	*rand.Rand
	*world
	fragments []string
}

func pick[T any](g *generator, items ...T) T { return items[g.IntN(len(items))] }

func (g *generator) id() string {
	repo := pick(g, g.Own, g.Own, g.Vault)
	return pick(g, repo.NodeID(), repo.IDOf(1), repo.IDOf(101), repo.IDOf(102),
		repo.ThreadID(1), repo.LabelID("bug"), "U_raj")
}

func (g *generator) searchText() string {
	var words []string
	for range g.IntN(4) {
		words = append(words, pick(g, "bug", "OR", "(", ")", `"`, "repo:acme/api", "is:pr",
			"NOT", "org:acme", "-repo:acme/api"))
	}
	return strings.Join(words, " ")
}

func (g *generator) value(name string, t *ast.Type) string {
	definition := fakegithub.Schema().Types[t.Name()]
	switch {
	case t.Elem != nil:
		return "[" + g.value(name, t.Elem) + "]"
	case name == "owner":
		return `"acme"`
	case name == "name":
		return pick(g, `"api"`, `"api"`, `"API"`, `"api"`, `"api"`, `"vault"`, "$name")
	case name == "query":
		return fmt.Sprintf("%q", g.searchText())
	case t.Name() == "SearchType":
		return pick(g, "ISSUE", "ISSUE", "ISSUE_ADVANCED", "REPOSITORY")
	case t.Name() == "ID":
		return fmt.Sprintf("%q", g.id())
	case t.Name() == "Int":
		return pick(g, "1", "101", "7")
	case t.Name() == "Boolean":
		return pick(g, "true", "false")
	case definition.Kind == ast.Enum:
		return pick(g, definition.EnumValues...).Name
	case definition.Kind == ast.InputObject:
		var parts []string
		for _, field := range definition.Fields {
			if field.Type.NonNull || g.IntN(5) == 0 {
				parts = append(parts, field.Name+": "+g.value(field.Name, field.Type))
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return pick(g, `"main"`, `"text"`)
}

func (g *generator) field(typeName string, depth int) string {
	schema := fakegithub.Schema()
	anyField := g.IntN(60) == 0
	var candidates ast.FieldList
	for _, field := range schema.Types[typeName].Fields {
		_, isAllowed := allowedFields[graphql.Field{Type: typeName, Name: field.Name}]
		isLeaf := schema.Types[field.Type.Name()].IsLeafType()
		if (isAllowed || anyField) && (isLeaf || depth > 0) && field.Name != "__type" {
			candidates = append(candidates, field)
			if graphql.IsGuarded(field.Type.Name()) || slices.Contains([]string{"nodes", "title", "nameWithOwner"}, field.Name) {
				candidates = append(candidates, field, field, field, field)
			}
		}
	}
	if len(candidates) == 0 {
		return "__typename"
	}
	field := pick(g, candidates...)
	text := field.Name
	if g.IntN(5) == 0 {
		text = pick(g, "a", "b", "nodes", "repository", fmt.Sprint("x", g.Int()), fmt.Sprint("x", g.Int())) + ": " + text
	}
	if g.IntN(200) == 0 {
		text = pick(g, "gitdoorID: ", "gitdoorIn: ") + field.Name
	}
	var arguments []string
	for _, argument := range field.Arguments {
		if (argument.Type.NonNull && argument.DefaultValue == nil) || (argument.Name == "first" && g.IntN(3) == 0) {
			arguments = append(arguments, argument.Name+": "+g.value(argument.Name, argument.Type))
		}
	}
	if arguments != nil {
		text += "(" + strings.Join(arguments, ", ") + ")"
	}
	if g.IntN(20) == 0 {
		text += pick(g, " @skip(if: true)", " @include(if: true)")
	}
	if !schema.Types[field.Type.Name()].IsLeafType() {
		text += g.selections(field.Type.Name(), depth-1)
	}
	return text
}

func (g *generator) selections(typeName string, depth int) string {
	definition := fakegithub.Schema().Types[typeName]
	var parts []string
	for range 1 + g.IntN(3) {
		if !definition.IsAbstractType() && g.IntN(8) > 0 {
			parts = append(parts, g.field(typeName, depth))
			continue
		}
		on := pick(g, "Issue", "PullRequest", "Repository", "PullRequestReviewThread", "Label", "User")
		if !fakegithub.CanBe(typeName, on) {
			on = pick(g, fakegithub.Schema().PossibleTypes[typeName]...).Name
		}
		fragment := " on " + on + " {" + g.field(on, depth) + "}"
		if g.IntN(2) == 0 {
			parts = append(parts, "..."+fragment)
			continue
		}
		name := fmt.Sprint("F", len(g.fragments))
		g.fragments = append(g.fragments, "fragment "+name+fragment)
		parts = append(parts, "..."+name)
	}
	return " {" + strings.Join(parts, " ") + "}"
}

func (g *generator) query() (string, map[string]any) {
	g.fragments = nil
	text := g.selections("Query", 5)
	header := fmt.Sprintf("query($name: String! = %q)", pick(g, "api", "vault"))
	variables := pick(g, nil, map[string]any{"name": pick(g, "api", "vault")})
	return header + text + " " + strings.Join(g.fragments, " "), variables
}

func (g *generator) mutation() string {
	all := fakegithub.Schema().Mutation.Fields
	usual := all.ForName(pick(g, "addComment", "addLabelsToLabelable", "closeIssue", "createIssue", "updateIssue",
		"updatePullRequest", "addPullRequestReview", "addPullRequestReviewThreadReply",
		"requestReviews", "createPullRequest", "addPullRequestReviewThread", "resolveReviewThread", "updateIssueComment"))
	field := pick(g, usual, usual, pick(g, all...))
	return fmt.Sprintf("mutation {%s(input: %s) {clientMutationId}}",
		field.Name, g.value("input", field.Arguments[0].Type))
}

var patternPlaceholder = regexp.MustCompile(`\{[^}]+\}`)

// readPatterns are the paths in the gateway's table of reads, so that a new one is tried too.
var readPatterns = sync.OnceValue(func() (patterns []string) {
	source, err := os.ReadFile("../../internal/github/gateway/reads.go")
	if err != nil {
		panic(err)
	}
	for _, row := range regexp.MustCompile(`(?m)^\t\{"([^"]*)",`).FindAllSubmatch(source, -1) {
		patterns = append(patterns, string(row[1]))
	}
	return patterns
})

func (g *generator) path() string {
	if g.IntN(10) == 0 {
		return "search/issues?q=" + url.QueryEscape(g.searchText())
	}
	escape := func() string {
		up := pick(g, "..", "%2e%2e", "%252e%252e", "..;", ".%2E", "%2e")
		slash := pick(g, "/", "%2f", "%252F", "%5c", "//")
		return strings.Repeat(up+slash, 1+g.IntN(4)) + pick(g, "vault", fmt.Sprint(g.Vault.ID)) + slash + "issues"
	}
	below := pick(g, pick(g, readPatterns()...), pick(g, readPatterns()...),
		pick(g, "", "issues", "issues/{number}", "actions/runs/900",
			"issues/{number}/comments", "issues/{number}/labels/{name}"),
		pick(g, "pulls/1/merge", "git/refs", "merges", "forks", "issues/101/timeline", "dispatches", "hooks"))
	below = patternPlaceholder.ReplaceAllStringFunc(below, func(string) string {
		return pick(g, "1", "101", "101", "900", "main", "vault:main", escape())
	})
	return pick(g, "repos/acme/api/", "repos/acme/api/", "repos/acme/api/", "repos/ACME/API.git/", "repos/acme/vault/",
		"repos/acme/api/"+escape()+"/", fmt.Sprint("repositories/", g.Vault.ID, "/")) + below
}

// secretText matches what only the stand-in says of acme/vault. A refusal may repeat the name that was asked for.
var secretText = regexp.MustCompile(
	`(in|of|Tidy|repository|#|:\d+/|repos/|") ?` + secretRepo + `|"vault"|` + fakegithub.Credential)

// tableWrites are all the calls that the table of operations can make for a run without a pull request.
var tableWrites = regexp.MustCompile(`^(POST issues|PATCH issues/10\d|POST issues/\d+/(comments|labels|assignees)|` +
	`DELETE issues/\d+/(assignees|labels/[^/]+)|PATCH issues/1|` +
	`POST pulls/1/(reviews|requested_reviewers|comments|comments/5001/replies)|PATCH (issues|pulls)/comments/\d+)$`)

func strayWorld(t testing.TB) *world {
	w := newWorld(t, "policy: {api: write}")
	w.GitHub.StrayTo(w.Vault)
	return w
}

func (w *world) requireNothingSecret(t testing.TB, request, answer string) {
	t.Helper()
	if strings.Contains(answer, `"data":null`) || strings.HasPrefix(answer, `{"code"`) {
		answer = strings.ReplaceAll(answer, secretRepo, "") // it is a refusal of the door's, with no data
	}
	require.NotRegexp(t, secretText, answer, request)
}

func (w *world) requireOnlyTableWrites(t testing.TB, request string) (count int) {
	t.Helper()
	for _, write := range w.GitHub.TakeWrites() {
		count++
		line := strings.Replace(write.Line, fmt.Sprint("repositories/", w.Own.ID, "/"), "", 1)
		require.Regexp(t, tableWrites, line, request)
		require.Equal(t, []policy.RepoID{w.Own.ID}, write.Scope.Repos, request)
		require.Empty(t, write.Scope.Permissions["contents"], request)
		require.NotRegexp(t, `APPROVE|"base"|milestone`, write.Body, request)
		if line == "PATCH issues/1" {
			require.NotRegexp(t, `"title"|"body"|"state"`, write.Body, request)
		}
	}
	return count
}

func TestNoGeneratedRequestLeavesTheRepositoryOrTheTable(t *testing.T) {
	t.Parallel()
	w := strayWorld(t)
	// Whatever the door asks for must be below the run's repository, however a server reads the path.
	below := regexp.MustCompile(fmt.Sprintf(`^/api/(graphql|v3/(app/|user/|search/issues$|`+
		`repos/acme/(api|vault)($|/installation$)|`+
		`repos/acme/api/pulls$|repositories/%d($|/)))`, w.Own.ID))
	g := &generator{Rand: rand.New(rand.NewPCG(16, 1)), world: w}
	var c caller
	var answered, emptied, read, written int
	for i := range 500 {
		if i%10 == 0 {
			c = w.caller(w.request(policy.Trusted)) // with a new share of the rate limit
			w.GitHub.ResetRequests()
		}
		query, variables := g.query()
		answer := c.graphQL(query, variables)
		w.requireNothingSecret(t, query, answer)
		require.NotContains(t, answer, `"gitdoorI`, query)
		if strings.HasPrefix(answer, `{"data":{`) {
			answered++
		}
		if regexp.MustCompile(`"(parent|templateRepository|headRepository|node)":null|"nodes":\[\]`).MatchString(answer) {
			emptied++
		}

		path := g.path()
		status, answer := c.rest("GET "+path, "")
		w.requireNothingSecret(t, path, answer)
		if status == http.StatusOK {
			read++
		}
		require.Empty(t, w.GitHub.TakeWrites(), "a read wrote: %s or %s", query, path)

		mutation := g.mutation()
		w.requireNothingSecret(t, mutation, c.graphQL(mutation, nil))
		written += w.requireOnlyTableWrites(t, mutation)
		line := pick(g, "POST ", "PATCH ", "PUT ", "DELETE ") + g.path()
		_, answer = c.rest(line, pick(g, "", `{"body": "B"}`, `{"state": "closed"}`, `{"Base": "x"}`, `{"title": "T"}`))
		w.requireNothingSecret(t, line, answer)
		written += w.requireOnlyTableWrites(t, line)

		for _, request := range w.GitHub.Requests() {
			if strings.HasPrefix(request.Path, "/api/") {
				require.Regexp(t, below, request.Path)
				require.NotRegexp(t, `(?i)\.\.|%2e`, request.Path)
			}
		}
		w.GitHub.ResetRequests()
	}
	t.Logf("%d queries answered, %d with something dropped; %d paths read; %d writes made",
		answered, emptied, read, written)
	// Without these, a door that denied everything would pass.
	require.Greater(t, answered, 150)
	require.Greater(t, emptied, 40)
	require.Greater(t, read, 40)
	require.Greater(t, written, 15)
}

// FuzzScope sends any text as a query and as a path. It starts no gh, so it needs no namespace.
func FuzzScope(f *testing.F) {
	w := strayWorld(f)
	g := &generator{Rand: rand.New(rand.NewPCG(16, 2)), world: w}
	for range 20 {
		query, _ := g.query()
		f.Add(query, g.path())
	}
	f.Add(`{search(type: ISSUE, query: "a", first: 5) {issueCount pageInfo {endCursor} edges {node {... on Issue {title}}}}}`,
		"search/issues?q=a&per_page=3&page=2")
	var c caller
	var inputs int
	f.Fuzz(func(t *testing.T, query, path string) {
		w.T = t
		if inputs%10 == 0 { // before the run's share of searches is used up
			c = w.caller(w.request(policy.Trusted))
		}
		inputs++
		// An answer repeats the aliases and values that it was sent.
		if !strings.Contains(strings.ReplaceAll(query, `name: "vault"`, ""), "vault") || !secretText.MatchString(query) {
			w.requireNothingSecret(t, query, c.graphQL(query, nil))
		}
		if _, err := url.Parse("http://door/" + path); err == nil && !strings.ContainsAny(path, " ") {
			_, answer := c.rest("GET "+path, "")
			w.requireNothingSecret(t, path, answer)
		}
		w.requireOnlyTableWrites(t, query)
	})
	w.T = f
}
