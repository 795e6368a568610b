package fakegithub

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
)

// object is a GraphQL object. A field holds a scalar, an *object, a []*object or a resolver.
// One that it lacks is made up from the schema.
type object struct {
	typeName string
	repo     *Repo
	fields   fields
}

type (
	fields   = map[string]any
	resolver = func(arguments map[string]any) any
	// fieldError is a field's value if GitHub would answer with an error there.
	fieldError struct{ kind, message string }
)

var forbidden = fieldError{"FORBIDDEN", "Resource not accessible by integration"}

// execution answers one query. Each value is checked against the schema's type.
type execution struct {
	*call
	variables map[string]any
	errors    []fields
}

// selections returns false if a non-null field is null, which makes the whole object null.
func (x *execution) selections(o *object, set ast.SelectionSet, path []any) (fields, bool) {
	var keys []string
	merged := map[string]*ast.Field{}
	x.collect(o, set, func(field *ast.Field) {
		if merged[field.Alias] == nil {
			keys = append(keys, field.Alias)
			merged[field.Alias] = new(*field)
			return
		}
		merged[field.Alias].SelectionSet = slices.Concat(merged[field.Alias].SelectionSet, field.SelectionSet)
	})
	answer := fields{}
	for _, key := range keys {
		value, ok := x.field(o, merged[key], append(slices.Clone(path), key))
		if !ok {
			return nil, false
		}
		answer[key] = value
	}
	return answer, true
}

func (x *execution) collect(o *object, set ast.SelectionSet, add func(*ast.Field)) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if x.isIncluded(s.Directives) {
				add(s)
			}
		case *ast.InlineFragment:
			if x.isIncluded(s.Directives) && (s.TypeCondition == "" || CanBe(s.TypeCondition, o.typeName)) {
				x.collect(o, s.SelectionSet, add)
			}
		case *ast.FragmentSpread:
			if x.isIncluded(s.Directives) && CanBe(s.Definition.TypeCondition, o.typeName) {
				x.collect(o, s.Definition.SelectionSet, add)
			}
		}
	}
}

func (x *execution) isIncluded(directives ast.DirectiveList) bool {
	return !slices.ContainsFunc(directives, func(d *ast.Directive) bool {
		return d.ArgumentMap(x.variables)["if"] == (d.Name == "skip")
	})
}

func (x *execution) field(o *object, field *ast.Field, path []any) (any, bool) {
	if field.Name == "__typename" {
		return o.typeName, true
	}
	fieldType := field.Definition.Type
	arguments := field.ArgumentMap(x.variables)
	value, isSet := o.fields[field.Name]
	if !isSet {
		value = x.makeUp(o, field.Name, fieldType)
	}
	if resolve, ok := value.(resolver); ok {
		value = resolve(arguments)
	}
	if failure, ok := value.(fieldError); ok {
		x.errors = append(x.errors, fields{"type": failure.kind, "message": failure.message, "path": path})
		return nil, !fieldType.NonNull
	}
	if items, ok := value.([]*object); ok && strings.HasSuffix(fieldType.NamedType, "Connection") {
		value = connection(o.repo, fieldType.NamedType, items, arguments)
	}
	return x.complete(value, fieldType, field, path)
}

func (x *execution) complete(value any, t *ast.Type, field *ast.Field, path []any) (any, bool) {
	switch v := value.(type) {
	case nil:
		x.check(!t.NonNull, value, t, path)
		return nil, true
	case []*object:
		x.check(t.Elem != nil, "a list", t, path)
		list := []any{}
		for i, item := range v {
			var element any
			if item != nil {
				element = item
			}
			done, ok := x.complete(element, t.Elem, field, append(slices.Clone(path), i))
			if !ok {
				return nil, !t.NonNull
			}
			list = append(list, done)
		}
		return list, true
	case *object:
		x.check(CanBe(t.NamedType, v.typeName), v.typeName, t, path)
		answer, ok := x.selections(v, field.SelectionSet, path)
		if !ok {
			return nil, !t.NonNull
		}
		return answer, true
	default:
		x.check(isScalarOf(t.NamedType, value), value, t, path)
		return value, true
	}
}

func (x *execution) check(fits bool, value any, t *ast.Type, path []any) {
	if !fits {
		x.server.faultf("the stand-in answers %v with %v, where GitHub's schema has %s", path, value, t)
	}
}

func isScalarOf(typeName string, value any) bool {
	definition := Schema().Types[typeName]
	switch v := value.(type) {
	case bool:
		return typeName == "Boolean"
	case int:
		return typeName == "Int" || typeName == "Float"
	case string:
		isText := definition.Kind == ast.Scalar && !slices.Contains([]string{"Boolean", "Int", "Float"}, typeName)
		return isText || definition.EnumValues.ForName(v) != nil
	}
	return false
}

// connection returns the page of the items that first, last and after ask for. A cursor is an index.
func connection(repo *Repo, typeName string, items []*object, arguments map[string]any) *object {
	number := func(name string) int {
		n, _ := strconv.Atoi(fmt.Sprint(arguments[name]))
		return min(max(n, 0), len(items))
	}
	start, end := number("after"), len(items)
	if arguments["first"] != nil {
		end = min(start+number("first"), end)
	}
	if arguments["last"] != nil {
		start = max(end-number("last"), start)
	}
	edgeType := Schema().Types[typeName].Fields.ForName("edges").Type.Name()
	edges := []*object{}
	for _, item := range items[start:end] {
		edges = append(edges, &object{edgeType, repo, fields{"node": item}})
	}
	pageInfo := &object{"PageInfo", repo, fields{"hasNextPage": end < len(items), "endCursor": strconv.Itoa(end)}}
	return &object{typeName, repo, fields{
		"nodes": items[start:end], "edges": edges, "pageInfo": pageInfo,
		"totalCount": len(items), "issueCount": len(items),
	}}
}

// makeUp returns a value of the type: the emptiest, or after StrayTo one that leads to that repository if it can.
func (x *execution) makeUp(o *object, name string, t *ast.Type) any {
	definition := Schema().Types[t.Name()]
	isScalar := definition.Kind == ast.Scalar || definition.Kind == ast.Enum
	switch {
	case o.typeName == "Mutation":
		return fieldError{"UNPROCESSABLE", "The stand-in does not know this mutation"}
	case name == "repository" && o.repo != nil:
		return x.repoObject(o.repo)
	case t.Elem != nil && (isScalar || x.server.stray == nil):
		return []*object{}
	case t.Elem != nil:
		return []*object{x.makeUpObject(o, definition)}
	case strings.HasSuffix(definition.Name, "Connection") && x.server.stray == nil:
		return []*object{}
	case strings.HasSuffix(definition.Name, "Connection"):
		return []*object{x.makeUpObject(o, Schema().Types[definition.Fields.ForName("nodes").Type.Name()])}
	case !t.NonNull && x.server.stray == nil:
		return nil
	case definition.Kind == ast.Enum:
		return definition.EnumValues[0].Name
	case isScalar:
		return makeUpScalar(o, definition.Name)
	}
	return x.makeUpObject(o, definition)
}

func makeUpScalar(o *object, typeName string) any {
	switch {
	case typeName == "Boolean":
		return false
	case typeName == "Int" || typeName == "Float":
		return 0
	case typeName == "DateTime":
		return someTime.Format(time.RFC3339)
	case o.repo != nil && o.repo.server.stray != nil:
		return "of " + string(o.repo.name)
	}
	return ""
}

func (x *execution) makeUpObject(parent *object, definition *ast.Definition) *object {
	if r := x.server.stray; r != nil {
		for _, stray := range []*object{x.repoObject(r), x.issueObject(r.issues[0]), x.issueObject(&r.pulls[0].Issue)} {
			if CanBe(definition.Name, stray.typeName) {
				return stray
			}
		}
	}
	if definition.Kind != ast.Object {
		definition = Schema().PossibleTypes[definition.Name][0]
	}
	return &object{definition.Name, parent.repo, nil}
}
