package graphql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/api"
)

// Mutation is a request for one mutation. The door does the work by its own calls, and answers itself.
type Mutation struct {
	Name  string
	Input map[string]any

	field *ast.Field
}

// Written is what a mutation made or changed, by GraphQL's names: all that its answer can tell.
type Written map[string]any

var writtenFields = strings.Fields("id url number databaseId fullDatabaseId body state isResolved createdAt updatedAt")

// payloadTypes gives the type of each field that leads from a mutation's answer to what was written.
var payloadTypes = map[string]string{
	"pullRequest":              "PullRequest",
	"issue":                    "Issue",
	"commentEdge":              "IssueCommentEdge",
	"node":                     "IssueComment",
	"comment":                  "PullRequestReviewComment",
	"pullRequestReview":        "PullRequestReview",
	"issueComment":             "IssueComment",
	"pullRequestReviewComment": "PullRequestReviewComment",
	"thread":                   "PullRequestReviewThread",
}

func parseMutation(operation *ast.OperationDefinition, variables map[string]any) (*Mutation, error) {
	if len(operation.SelectionSet) != 1 {
		return nil, api.Deniedf("send one mutation in a request")
	}
	field, isField := operation.SelectionSet[0].(*ast.Field)
	if !isField || len(field.Directives) > 0 || len(field.Arguments) != 1 || field.Arguments[0].Name != "input" {
		return nil, api.BadRequestf("write a mutation as name(input: ...), with no fragment or directive")
	}
	if repeatsVariable(field.Arguments[0].Value, map[string]bool{}) {
		return nil, api.Deniedf("a mutation uses each variable once; give the value again under another name")
	}
	value, err := field.Arguments[0].Value.Value(variables)
	input, isObject := value.(map[string]any)
	if err != nil || !isObject {
		return nil, api.BadRequestf("the input of %.80s is not an object", field.Name)
	}
	// The answer repeats this id under each alias.
	const maxIDBytes = 200
	if id := input["clientMutationId"]; id != nil && len(fmt.Sprint(id)) > maxIDBytes {
		return nil, tooLarge("bytes of clientMutationId", maxIDBytes)
	}
	return &Mutation{Name: field.Name, Input: input, field: field}, nil
}

// repeatsVariable finds an input that could be far larger than its request.
func repeatsVariable(value *ast.Value, seen map[string]bool) bool {
	if value.Kind == ast.Variable {
		repeated := seen[value.Raw]
		seen[value.Raw] = true
		return repeated
	}
	return slices.ContainsFunc(value.Children, func(child *ast.ChildValue) bool {
		return repeatsVariable(child.Value, seen)
	})
}

// CheckAnswer fails if the mutation asks for more than Answer can tell.
func (m *Mutation) CheckAnswer() error {
	_, err := m.Answer(Written{})
	return err
}

// Answer returns the mutation's answer.
func (m *Mutation) Answer(written Written) (Answer, error) {
	payloadType := strings.ToUpper(m.Name[:1]) + m.Name[1:] + "Payload"
	payload, err := m.object(m.field.SelectionSet, payloadType, written)
	return Answer{Data: map[string]any{m.field.Alias: payload}}, err
}

func (m *Mutation) object(set ast.SelectionSet, typeName string, written Written) (map[string]any, error) {
	scalars := map[string]any{"__typename": typeName, "clientMutationId": m.Input["clientMutationId"]}
	for _, name := range writtenFields {
		scalars[name] = written[name]
	}
	object := map[string]any{}
	for _, selection := range set {
		field, isField := selection.(*ast.Field)
		if !isField {
			return nil, api.Deniedf("a mutation's answer takes no fragment; name its fields")
		}
		if scalar, isScalar := scalars[field.Name]; isScalar {
			object[field.Alias] = scalar
			continue
		}
		if payloadTypes[field.Name] == "" {
			return nil, api.Deniedf("a mutation answers only with %s; ask for %.80s in a query",
				strings.Join(writtenFields, ", "), field.Name)
		}
		below, err := m.object(field.SelectionSet, payloadTypes[field.Name], written)
		if err != nil {
			return nil, err
		}
		object[field.Alias] = below
	}
	return object, nil
}
