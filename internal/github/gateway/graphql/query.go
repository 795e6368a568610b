package graphql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/gateway/search"
	"github.com/gitdoor/gitdoor/policy"
)

// Query is a query that passed the check on its way out.
type Query struct {
	// Repo is the one repository that it is about.
	Repo policy.RepoName
	// Body is the request to send to GitHub.
	Body []byte
	// Points is what it costs of GitHub's rate limit.
	Points int
	// OnlySchema is set if it asks about nothing but GitHub's schema.
	OnlySchema bool

	shape *shape
	// isOverview is set for gh's default views of pull requests, which mention checks in passing.
	isOverview bool
}

// encoder checks a query's selections while it writes them anew, with fragments written out.
type encoder struct {
	query     *Query
	own       policy.RepoName
	fragments ast.FragmentDefinitionList
	variables map[string]any
	used      map[string]bool // the variables that the text refers to
	text      strings.Builder

	selections int
	aliases    int
	pages      int // how many lists GitHub will have to page through, at most
}

// position is where in the query a selection stands.
type position struct {
	typeName string
	shape    *shape
	depth    int
	copies   int // how many objects the answer can hold here
}

func parseQuery(document *ast.QueryDocument, variables map[string]any, own policy.RepoName) (*Query, error) {
	operation := document.Operations[0]
	query := &Query{shape: &shape{}, OnlySchema: true, isOverview: operation.Name == "PullRequestStatus"}
	e := &encoder{query: query, own: own, fragments: document.Fragments, variables: variables, used: map[string]bool{}}
	root := position{typeName: "Query", shape: query.shape, copies: 1}
	if err := e.selectionSet(operation.SelectionSet, root, ""); err != nil {
		return nil, err
	}
	for _, root := range query.shape.below {
		if root.is("Query", "search") && !root.hasGuard() {
			return nil, api.Deniedf("a search must ask for its results, which the door checks; " +
				"for a count, add first: 1 and nodes {__typename}")
		}
	}
	query.Repo = cmp.Or(query.Repo, own)
	query.Points = max(1, e.pages/100)
	maps.DeleteFunc(variables, func(name string, _ any) bool { return !e.used[name] })
	header, err := e.header(operation)
	if err != nil {
		return nil, err
	}
	query.Body, err = json.Marshal(map[string]any{"query": header + e.text.String(), "variables": variables})
	if err != nil {
		return nil, api.BadRequestf("the variables are not valid: %.200s", err)
	}
	return query, nil
}

// header declares the variables that are still in use. GitHub refuses one that is not.
func (e *encoder) header(operation *ast.OperationDefinition) (string, error) {
	var declarations []string
	for _, name := range slices.Sorted(maps.Keys(e.used)) {
		definition := operation.VariableDefinitions.ForName(name)
		if definition == nil {
			return "", api.BadRequestf("the variable $%.80s is not declared", name)
		}
		declaration := "$" + name + ":" + definition.Type.String()
		if definition.DefaultValue != nil {
			declaration += "=" + e.value(definition.DefaultValue)
		}
		declarations = append(declarations, declaration)
	}
	return "query " + operation.Name + inParentheses(declarations), nil
}

func (e *encoder) selectionSet(set ast.SelectionSet, at position, guard string) error {
	at.depth++
	if at.depth > maxDepth {
		return tooLarge("levels", maxDepth)
	}
	e.text.WriteString("{" + guard + " " + authorGuards[at.typeName])
	for _, selection := range set {
		e.selections++
		if e.selections > maxSelections {
			return tooLarge("fields", maxSelections)
		}
		if e.text.Len() > maxEncodedBytes {
			return tooLarge("bytes, with its fragments written out", maxEncodedBytes)
		}
		e.text.WriteString(" ")
		if err := e.selection(selection, at); err != nil {
			return err
		}
	}
	e.text.WriteString("}")
	return nil
}

func (e *encoder) selection(selection ast.Selection, at position) error {
	switch s := selection.(type) {
	case *ast.Field:
		return e.field(s, at)
	case *ast.InlineFragment:
		return e.fragment(cmp.Or(s.TypeCondition, at.typeName), s.Directives, s.SelectionSet, at)
	case *ast.FragmentSpread:
		definition := e.fragments.ForName(s.Name)
		if definition == nil {
			return api.BadRequestf("the fragment %.80s is not defined", s.Name)
		}
		return e.fragment(definition.TypeCondition, s.Directives, definition.SelectionSet, at)
	default:
		return api.BadRequestf("the query holds an unknown kind of selection")
	}
}

// fragment needs no guard of its repository: it applies to the object of the enclosing field, which has one.
func (e *encoder) fragment(typeName string, directives ast.DirectiveList, set ast.SelectionSet, at position) error {
	at.typeName = typeName
	e.text.WriteString("...on " + typeName)
	if err := e.directives(directives); err != nil {
		return err
	}
	return e.selectionSet(set, at, "")
}

func (e *encoder) field(f *ast.Field, at position) error {
	field := Field{at.typeName, f.Name}
	if field == rateLimit || isEmptyList(field) {
		return e.local(f, field, at)
	}
	known, isServed := served[field]
	resultType := known.Holds
	if !isServed && f.Name != "__typename" {
		return deniedField(field)
	}
	if holdsObject := resultType != ""; holdsObject != (len(f.SelectionSet) > 0) {
		return api.BadRequestf("%s.%s takes a selection of fields only if it holds an object", at.typeName, f.Name)
	}
	if field == (Field{"PullRequest", "reactionGroups"}) {
		e.query.isOverview = true
	}
	if err := e.name(f); err != nil {
		return err
	}
	arguments, err := e.arguments(field, f.Arguments)
	if err != nil {
		return err
	}
	e.text.WriteString(inParentheses(arguments))
	if err := e.directives(f.Directives); err != nil {
		return err
	}
	if resultType == "" {
		at.shape.addScalar(f.Alias, field)
		return nil
	}

	below := position{typeName: resultType, shape: at.shape.add(f.Alias, field, resultType), depth: at.depth}
	below.copies, err = e.countPages(f, at.copies)
	if err != nil {
		return err
	}
	return e.selectionSet(f.SelectionSet, below, guards[resultType])
}

var errOwnAlias = api.Deniedf("aliases that begin with %q are the door's own; choose another", guardPrefix)

func (e *encoder) name(f *ast.Field) error {
	if f.Alias == f.Name {
		e.text.WriteString(f.Name)
		return nil
	}
	e.aliases++
	if e.aliases > maxAliases {
		return tooLarge("aliases", maxAliases)
	}
	if strings.HasPrefix(f.Alias, guardPrefix) {
		return errOwnAlias
	}
	e.text.WriteString(f.Alias + ":" + f.Name)
	return nil
}

// countPages adds a field to the query's cost as GitHub reckons it, and returns the copies below it.
func (e *encoder) countPages(f *ast.Field, copies int) (int, error) {
	const maxPageSize = 100 // GitHub refuses more
	size := max(e.number(f.Arguments, "first"), e.number(f.Arguments, "last"))
	if size <= 0 {
		return copies, nil
	}
	e.pages += copies
	if e.pages/100 > maxPoints {
		return 0, tooLarge("points of GitHub's rate limit", maxPoints)
	}
	return copies * min(size, maxPageSize), nil
}

// arguments returns each as "name:value". Those that choose a repository are replaced by what was checked.
func (e *encoder) arguments(field Field, given ast.ArgumentList) ([]string, error) {
	checked, err := e.checkArguments(field, given)
	if err != nil {
		return nil, err
	}
	var arguments []string
	for _, name := range slices.Sorted(maps.Keys(checked)) {
		arguments = append(arguments, name+":"+quote(checked[name]))
	}
	for _, argument := range given {
		if _, isChecked := checked[argument.Name]; !isChecked {
			arguments = append(arguments, argument.Name+":"+e.value(argument.Value))
		}
	}
	return arguments, nil
}

func (e *encoder) checkArguments(field Field, given ast.ArgumentList) (map[string]string, error) {
	if field.Type == "Query" && field.Name != "__type" {
		e.query.OnlySchema = false
	}
	switch field {
	case Field{"Query", "repository"}:
		name, err := policy.ParseRepoName(e.string(given, "owner") + "/" + e.string(given, "name"))
		if err != nil {
			return nil, api.BadRequestf("%v", err)
		}
		return map[string]string{"owner": name.Owner(), "name": name.Name()}, e.setRepo(name)
	case Field{"Query", "node"}:
		return nil, e.setRepo(e.own)
	case Field{"Query", "search"}:
		if kind := e.string(given, "type"); kind != "ISSUE" && kind != "ISSUE_ADVANCED" {
			return nil, api.Deniedf("the door searches only issues and pull requests; use type: ISSUE")
		}
		text, name, err := search.Confine(e.string(given, "query"), e.own)
		if err != nil {
			return nil, err
		}
		return map[string]string{"query": text}, e.setRepo(name)
	case Field{"Ref", "compare"}:
		head := e.string(given, "headRef")
		if strings.Contains(head, ":") {
			return nil, api.Deniedf("%.80q is in another repository; compare with a branch of this one", head)
		}
		return map[string]string{"headRef": head}, nil
	}
	return nil, nil
}

func (e *encoder) setRepo(name policy.RepoName) error {
	if e.query.Repo != "" && e.query.Repo.Lower() != name.Lower() {
		return api.Deniedf("this query is about both %s and %s; send one for each", e.query.Repo, name)
	}
	e.query.Repo = name
	return nil
}

func (e *encoder) directives(directives ast.DirectiveList) error {
	for _, directive := range directives {
		condition := directive.Arguments.ForName("if")
		if (directive.Name != "include" && directive.Name != "skip") || condition == nil {
			return api.Deniedf("the door does not serve the directive @%.80s; use @include(if:) or @skip(if:)", directive.Name)
		}
		e.text.WriteString("@" + directive.Name + "(if:" + e.value(condition.Value) + ")")
	}
	return nil
}

// string returns an argument's value as text, or "" unless it is a scalar.
func (e *encoder) string(arguments ast.ArgumentList, name string) string {
	argument := arguments.ForName(name)
	if argument == nil {
		return ""
	}
	value, err := argument.Value.Value(e.variables)
	if err != nil {
		return ""
	}
	switch value.(type) {
	case nil, []any, map[string]any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}

// number returns an argument's value, or 0 if it is no number.
func (e *encoder) number(arguments ast.ArgumentList, name string) int {
	number, _ := strconv.ParseFloat(e.string(arguments, name), 64) // JSON may spell 100 as 1e2
	return int(min(number, 1e6))
}

func (e *encoder) value(value *ast.Value) string {
	var parts []string
	switch value.Kind {
	case ast.Variable:
		e.used[value.Raw] = true
		return "$" + value.Raw
	case ast.StringValue, ast.BlockValue:
		return quote(value.Raw)
	case ast.ListValue:
		for _, child := range value.Children {
			parts = append(parts, e.value(child.Value))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case ast.ObjectValue:
		for _, child := range value.Children {
			parts = append(parts, child.Name+":"+e.value(child.Value))
		}
		return "{" + strings.Join(parts, ",") + "}"
	default:
		return value.Raw // a number or a name
	}
}

// quote relies on each JSON string being a GraphQL string with the same meaning.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func inParentheses(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "(" + strings.Join(items, ",") + ")"
}
