package graphql

import (
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/api"
)

// The door answers a few fields itself. GitHub is asked for __typename in their place.

var rateLimit = Field{"Query", "rateLimit"}

// isEmptyList finds the lists of what belongs to an organization, which gh and GitHub's MCP server ask for unbidden.
func isEmptyList(field Field) bool {
	isOfItem := field.Type == "Issue" || field.Type == "PullRequest"
	return isOfItem && slices.Contains([]string{"projectItems", "projectCards", "issueFieldValues"}, field.Name)
}

var emptyList = map[string]any{
	"nodes": []any{}, "edges": []any{}, "totalCount": 0,
	"pageInfo": map[string]any{"hasNextPage": false, "hasPreviousPage": false},
}

// local stands for a field that the door answers.
func (e *encoder) local(f *ast.Field, field Field, at position) error {
	if strings.HasPrefix(f.Alias, guardPrefix) {
		return errOwnAlias
	}
	for _, selection := range f.SelectionSet {
		if _, isField := selection.(*ast.Field); !isField {
			return api.Deniedf("%.80s takes no fragment; name its fields", f.Name)
		}
	}
	if field == rateLimit {
		e.query.OnlySchema = false
	}
	at.shape.add(f.Alias, field, "").local = f.SelectionSet
	e.text.WriteString(f.Alias + ":__typename")
	return e.directives(f.Directives)
}

// pick returns what a selection asks for of these values. One that they lack is null.
func pick(set ast.SelectionSet, values map[string]any) map[string]any {
	picked := map[string]any{}
	for _, selection := range set {
		field, isField := selection.(*ast.Field)
		if !isField {
			continue
		}
		picked[field.Alias] = values[field.Name]
		if object, isObject := values[field.Name].(map[string]any); isObject {
			picked[field.Alias] = pick(field.SelectionSet, object)
		}
	}
	return picked
}
