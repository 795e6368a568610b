// Package graphql keeps a sandbox's GraphQL inside one repository. It does no I/O. Start at [Parse].
//
// A query is checked twice. On its way out, every field must be a served one (fields.go), and the
// document is written anew (query.go). On its way back, every repository, issue and pull
// request must prove that it belongs to the query's one repository, or it is dropped (guard.go).
// The caller is told who wrote each text that is left (authors.go).
//
// A mutation is only read here (mutation.go). This package cannot write one for upstream.
package graphql

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// The limits of a document. gh's largest is about 3 kB, and 13 fields deep.
const (
	maxDocumentBytes = 32 << 10
	maxQueryBytes    = 64 << 10 // with its variables, each of which can be used many times
	maxTokens        = 4000
	maxDepth         = 30   // of fields and fragments
	maxSelections    = 2000 // with each use of a fragment counted
	maxAliases       = 30
	maxEncodedBytes  = 256 << 10 // with fragments written out
	maxPoints        = 100       // of GitHub's rate limit
)

// Request is a document with one operation: either a Query or a Mutation.
type Request struct {
	Query    *Query
	Mutation *Mutation
}

// Parse reads the body of a request. A query that names no repository is about own.
// Every error is an *api.Error.
func Parse(body []byte, own policy.RepoName) (Request, error) {
	var posted struct {
		Query     string
		Variables map[string]any
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&posted); err != nil {
		return Request{}, api.BadRequestf("the body is not the JSON of a GraphQL request: %.200s", err)
	}
	if len(posted.Query) > maxDocumentBytes {
		return Request{}, tooLarge("bytes", maxDocumentBytes)
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: posted.Query}, maxTokens)
	if err != nil {
		return Request{}, api.BadRequestf("the query does not parse: %.200s", err)
	}
	if len(document.Operations) != 1 {
		return Request{}, api.BadRequestf("send one operation, not %d", len(document.Operations))
	}
	operation := document.Operations[0]
	variables, err := valuesOf(operation.VariableDefinitions, posted.Variables)
	if err != nil {
		return Request{}, err
	}
	switch operation.Operation {
	case ast.Query:
		if len(body) > maxQueryBytes {
			return Request{}, tooLarge("bytes, with its variables", maxQueryBytes)
		}
		query, err := parseQuery(document, variables, own)
		return Request{Query: query}, err
	case ast.Mutation:
		mutation, err := parseMutation(operation, variables)
		return Request{Mutation: mutation}, err
	default:
		return Request{}, api.Deniedf("the door serves no %s; send a query", operation.Operation)
	}
}

// valuesOf returns the value of each declared variable that has one, given or by default.
func valuesOf(declared ast.VariableDefinitionList, given map[string]any) (map[string]any, error) {
	values := map[string]any{}
	for _, definition := range declared {
		if value, isGiven := given[definition.Variable]; isGiven {
			values[definition.Variable] = value
			continue
		}
		if definition.DefaultValue == nil {
			continue
		}
		value, err := definition.DefaultValue.Value(nil)
		if err != nil {
			return nil, api.BadRequestf("the default of $%.80s is not valid", definition.Variable)
		}
		values[definition.Variable] = value
	}
	return values, nil
}

func tooLarge(unit string, limit int) error {
	return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
		"the query is past the door's limit of %d %s; ask for less at once", limit, unit)
}
