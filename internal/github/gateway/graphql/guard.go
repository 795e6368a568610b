package graphql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

// A guard is a selection that the door adds to a field, to learn which repository its object is in.
const (
	guardPrefix = "gitdoor"
	guardID     = guardPrefix + "ID"
	guardIn     = guardPrefix + "In"

	askID       = guardID + ":databaseId"
	askIn       = guardIn + ":repository{" + askID + "}"
	askIfIssues = "...on Issue{" + askIn + "}...on PullRequest{" + askIn + "}"
)

// guards holds the guard of each type that can be a repository, an issue or a pull request.
// An object that no part of its guard applies to, such as a person behind Node, is dropped.
var guards = map[string]string{
	"Repository":         askID,
	"Issue":              askIn,
	"PullRequest":        askIn,
	"IssueOrPullRequest": askIfIssues,
	"SearchResultItem":   askIfIssues,
	"Node": askIfIssues + "...on Repository{" + askID + "}" +
		"...on IssueComment{" + askIn + "}...on PullRequestReviewThread{" + askIn + "}" +
		"...on PullRequestReview{" + askIn + "}...on PullRequestReviewComment{" + askIn + "}",
}

// IsGuarded reports whether an object of the type must prove which repository it is in.
func IsGuarded(typeName string) bool { return guards[typeName] != "" }

// shape is what the answer holds under one key. Fragments on different types may put
// different fields under one key, and then the strictest of them counts.
type shape struct {
	guarded bool
	fields  []Field
	below   map[string]*shape
	scalars map[string][]Field
	local   ast.SelectionSet // what is asked of a field that the door answers itself
}

func (s *shape) add(key string, field Field, resultType string) *shape {
	if s.below == nil {
		s.below = map[string]*shape{}
	}
	if s.below[key] == nil {
		s.below[key] = &shape{}
	}
	child := s.below[key]
	child.guarded = child.guarded || IsGuarded(resultType)
	child.fields = append(child.fields, field)
	return child
}

func (s *shape) addScalar(key string, field Field) {
	if s.scalars == nil {
		s.scalars = map[string][]Field{}
	}
	s.scalars[key] = lists.AppendNew(s.scalars[key], field)
}

func (s *shape) is(typeName, name string) bool {
	return slices.Contains(s.fields, Field{typeName, name})
}

// hasGuard reports whether anything at or below the key must prove which repository it is in.
func (s *shape) hasGuard() bool {
	for _, below := range s.below {
		if below.hasGuard() {
			return true
		}
	}
	return s.guarded
}

// Answer is GitHub's answer to a query. Its numbers are json.Number.
type Answer struct {
	Data   map[string]any `json:"data"`
	Errors []Error        `json:"errors,omitempty"`
}

// Error is an entry of an answer's errors.
type Error struct {
	Type    string `json:"type,omitempty"`
	Path    []any  `json:"path,omitempty"`
	Message string `json:"message"`
}

// IsForbidden reports whether the token lacked a permission.
func (e Error) IsForbidden() bool { return e.Type == "FORBIDDEN" }

// Found is what the caller has yet to judge of an answer.
type Found struct {
	Texts  []Text
	Claims []Claim
}

// Filter removes from the answer all that is not of the repository with this id, and the guards.
// share has the fields of rateLimit.
func (q *Query) Filter(answer *Answer, repo policy.RepoID, share map[string]any) Found {
	f := filter{repo: json.Number(strconv.FormatInt(int64(repo), 10)), share: share}
	// The errors come first, while their paths still match the data.
	answer.Errors = slices.DeleteFunc(answer.Errors, func(e Error) bool {
		return !f.mayShow(e.Path, answer.Data, q.shape) || q.isInPassing(e, answer.Data)
	})
	f.object(answer.Data, q.shape, written{})
	for key, root := range q.shape.below {
		value, isAnswered := answer.Data[key]
		if root.is("Query", "node") && isAnswered && value == nil {
			// One message serves an id of another repository and an id of nothing.
			message := fmt.Sprintf("gitdoor: api-denied: the id is of no issue or pull request in %s", q.Repo)
			answer.Errors = append(answer.Errors, Error{Type: "NOT_FOUND", Path: []any{key}, Message: message})
		}
	}
	if answer.Data == nil && len(answer.Errors) == 0 {
		answer.Errors = []Error{{Message: "gitdoor: GitHub could not answer the query"}}
	}
	return f.found
}

// isInPassing reports whether the App may not see a detail of an item that it does see. That is
// left null, as for a team among the reviewers. Checks are a detail only to gh's overviews.
func (q *Query) isInPassing(e Error, data any) bool {
	const itemDepth = 2 // as in repository.pullRequest
	if !e.IsForbidden() || len(e.Path) <= itemDepth {
		return false
	}
	s := q.shape
	for _, step := range e.Path[:itemDepth] {
		data, s = descend(data, s, step)
		if data == nil || s == nil {
			return false
		}
	}
	return q.isOverview || !slices.Contains(e.Path, any("statusCheckRollup"))
}

type filter struct {
	repo    json.Number
	share   map[string]any
	dropped int
	found   Found
}

// belongs reports whether a guard shows that the value is of the repository.
func (f *filter) belongs(value any) bool {
	object, _ := value.(map[string]any)
	if in, ok := object[guardIn].(map[string]any); ok {
		object = in
	}
	return object[guardID] == any(f.repo)
}

func (f *filter) object(object map[string]any, s *shape, pull written) {
	pull = f.noteTexts(object, s, pull)
	delete(object, guardID)
	delete(object, guardIn)
	for key, below := range s.below {
		value, isAnswered := object[key]
		if !isAnswered {
			continue
		}
		if below.local != nil {
			object[key] = f.local(below)
			continue
		}
		droppedBefore := f.dropped
		object[key] = f.value(value, below, pull)
		if !below.is("Query", "search") {
			continue
		}
		page, _ := object[key].(map[string]any)
		if left := countResults(page, below); left == 0 || f.dropped > droppedBefore {
			endSearch(page, below, left)
		}
	}
}

func (f *filter) local(s *shape) map[string]any {
	if s.is(rateLimit.Type, rateLimit.Name) {
		return pick(s.local, f.share)
	}
	return pick(s.local, emptyList)
}

// value returns nil for an object that is dropped.
func (f *filter) value(value any, s *shape, pull written) any {
	switch v := value.(type) {
	case []any:
		return f.list(v, s, pull)
	case map[string]any:
		if s.guarded && !f.belongs(v) {
			return nil
		}
		f.object(v, s, pull)
	}
	return value
}

// list leaves no gap for what it drops, since gh would show one as issue 0.
func (f *filter) list(items []any, s *shape, pull written) []any {
	kept := []any{}
	for _, item := range items {
		item = f.value(item, s, pull)
		if item != nil && !isEmptyEdge(item, s) && !isUnprovenResult(item, s) {
			kept = append(kept, item)
		} else if s.is("SearchResultItemConnection", "nodes") || s.is("SearchResultItemConnection", "edges") {
			f.dropped++
		}
	}
	return kept
}

func isEmptyEdge(item any, s *shape) bool {
	edge, _ := item.(map[string]any)
	for key, below := range s.below {
		node, isAnswered := edge[key]
		if below.guarded && strings.HasSuffix(below.fields[0].Type, "Edge") && isAnswered && node == nil {
			return true
		}
	}
	return false
}

// isUnprovenResult finds an edge of a search that has no node, and so no guard.
func isUnprovenResult(item any, s *shape) bool {
	if !s.is("SearchResultItemConnection", "edges") {
		return false
	}
	edge, _ := item.(map[string]any)
	for key, below := range s.below {
		if below.guarded && edge[key] != nil {
			return false
		}
	}
	return true
}

func countResults(page map[string]any, s *shape) int {
	count := 0
	for key := range s.below {
		items, _ := page[key].([]any)
		count = max(count, len(items))
	}
	return count
}

// endSearch makes a page say that the results left on it are all there are. It is for a page
// that does not show that the search stayed in its repository: the count could be of others.
func endSearch(page map[string]any, s *shape, left int) {
	for key, value := range page {
		if _, isCount := value.(json.Number); isCount {
			page[key] = left
		}
	}
	for key := range s.below {
		pageInfo, _ := page[key].(map[string]any) // the rest are lists
		for name, value := range pageInfo {
			if _, isFlag := value.(bool); isFlag {
				pageInfo[name] = false
			} else if value != "PageInfo" { // a cursor, not __typename
				pageInfo[name] = nil
			}
		}
	}
}

// mayShow reports whether an error's path leads only through objects of the repository.
// An error about another's could tell what that one holds.
func (f *filter) mayShow(path []any, data any, s *shape) bool {
	for i, step := range path {
		data, s = descend(data, s, step)
		if s == nil {
			return true
		}
		_, isList := data.([]any)
		if !s.guarded || isList || f.belongs(data) {
			continue
		}
		// GitHub found nothing here: either the repository that was checked by name, or a field of ours.
		isLast := i == len(path)-1
		if data != nil || s.is("Query", "node") || (!isLast && !s.is("Query", "repository")) {
			return false
		}
	}
	return true
}

// descend takes one step of a path: a key of an object, or an index of a list.
func descend(data any, s *shape, step any) (any, *shape) {
	if key, isKey := step.(string); isKey {
		object, _ := data.(map[string]any)
		return object[key], s.below[key]
	}
	items, _ := data.([]any)
	index, err := strconv.Atoi(fmt.Sprint(step))
	if err != nil || index < 0 || index >= len(items) {
		return nil, s
	}
	return items[index], s
}
