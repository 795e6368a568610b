package fakegithub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// SpendGraphQL makes GraphQL report that its rate limit is reached, or stops that.
func (s *Server) SpendGraphQL(spent bool) {
	defer s.locked()()
	s.graphQLSpent = spent
}

// graphQL, like GitHub's, reports failure in a 200.
func (s *Server) graphQL(c *call) answer {
	var posted struct {
		Query     string
		Variables fields
	}
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.UseNumber()
	if err := decoder.Decode(&posted); err != nil {
		s.faultf("GitHub got GraphQL that is no JSON: %v", err)
		return badJSON
	}
	if s.graphQLSpent {
		spent := fields{"type": "RATE_LIMIT", "message": "API rate limit already exceeded"}
		return ok(fields{"data": nil, "errors": []fields{spent}})
	}
	document, err := validate(posted.Query)
	if err != nil {
		if s.stray == nil {
			s.faultf("GitHub got a query that its schema refuses: %v\n%s", err, posted.Query)
		}
		return ok(fields{"errors": []fields{{"message": err.Error()}}})
	}
	x := &execution{call: c, variables: posted.Variables}
	root := x.queries()
	if document.Operations[0].Operation == ast.Mutation {
		root = x.mutations()
	}
	data, _ := x.selections(root, document.Operations[0].SelectionSet, nil)
	if x.errors != nil {
		return ok(fields{"data": data, "errors": x.errors})
	}
	return ok(fields{"data": data})
}

func (x *execution) queries() *object {
	return &object{"Query", nil, fields{
		"viewer": &object{"User", nil, fields{"login": x.token.login, "databaseId": int(x.server.Bot.ID)}},
		"__type": func(arguments fields) any { return describe(fmt.Sprint(arguments["name"])) },
		"repository": func(arguments fields) any {
			owner, name := fmt.Sprint(arguments["owner"]), fmt.Sprint(arguments["name"])
			r, _ := x.server.lookUp(owner, name)
			if !x.sees(r) {
				return notFoundf("Could not resolve to a Repository with the name '%s/%s'.", owner, name)
			}
			r.settle()
			return x.repoObject(r)
		},
		"node": func(arguments fields) any {
			if found := x.node(arguments["id"]); found != nil {
				return found
			}
			return noNode(arguments["id"])
		},
		"nodes": func(arguments fields) any {
			ids, _ := arguments["ids"].([]any)
			return each(ids, x.node)
		},
		"search": func(arguments fields) any { return each(x.search(fmt.Sprint(arguments["query"])), x.issueObject) },
	}}
}

// mutations are those that the door sends. It makes every other write over REST.
func (x *execution) mutations() *object {
	return &object{"Mutation", nil, fields{
		"convertPullRequestToDraft":     x.setDraft("ConvertPullRequestToDraftPayload", true),
		"markPullRequestReadyForReview": x.setDraft("MarkPullRequestReadyForReviewPayload", false),
		"resolveReviewThread":           x.setResolved("ResolveReviewThreadPayload", true),
		"unresolveReviewThread":         x.setResolved("UnresolveReviewThreadPayload", false),
	}}
}

func (x *execution) setResolved(payloadType string, resolved bool) resolver {
	return func(arguments fields) any {
		input, _ := arguments["input"].(fields)
		for _, r := range x.visibleRepos() {
			for _, p := range r.pulls {
				i := slices.IndexFunc(p.threads, func(t *thread) bool { return r.threadID(t.comments[0].ID) == input["threadId"] })
				switch {
				case i < 0:
					continue
				case !x.may(r, "pull_requests", "write") || !x.may(r, "contents", "write"):
					return forbidden
				}
				p.threads[i].resolved = resolved
				return &object{payloadType, r, fields{"thread": x.threadObjects(p)[i]}}
			}
		}
		return noNode(input["threadId"])
	}
}

func (x *execution) setDraft(payloadType string, draft bool) resolver {
	return func(arguments fields) any {
		input, _ := arguments["input"].(fields)
		id := input["pullRequestId"]
		for _, r := range x.visibleRepos() {
			i := slices.IndexFunc(r.pulls, func(p *pull) bool { return r.IDOf(p.Number) == id })
			switch {
			case i < 0:
				continue
			case !x.may(r, "pull_requests", "write") || !x.may(r, "contents", "write"):
				return forbidden
			case r.pulls[i].Closed:
				return fieldError{"UNPROCESSABLE", "Pull request is closed"}
			}
			r.pulls[i].Draft = draft
			return &object{payloadType, r, fields{"pullRequest": x.issueObject(&r.pulls[i].Issue)}}
		}
		return noNode(id)
	}
}

func notFoundf(format string, args ...any) fieldError {
	return fieldError{"NOT_FOUND", fmt.Sprintf(format, args...)}
}

func noNode(id any) fieldError {
	return notFoundf("Could not resolve to a node with the global id of '%s'", id)
}

// node returns nil if the token sees nothing with this id.
func (x *execution) node(id any) *object {
	if login, isUser := strings.CutPrefix(fmt.Sprint(id), "U_"); isUser && x.server.account(login) != nil {
		return x.server.userObject(login)
	}
	all := []*object{{"Team", nil, fields{"id": "T_core", "slug": "core"}}}
	for _, r := range x.visibleRepos() {
		all = append(all, x.repoObject(r))
		all = append(all, each(sampleLabels, r.labelObject)...)
		for _, i := range slices.Concat(r.issues, r.pullsAsIssues()) {
			all = append(append(all, x.issueObject(i)), i.commentObjects()...)
		}
		for _, p := range r.pulls {
			for _, t := range x.threadObjects(p) {
				all = append(append(all, t), t.fields["comments"].([]*object)...)
			}
		}
	}
	for _, candidate := range all {
		if candidate.fields["id"] == id {
			return candidate
		}
	}
	return nil
}

func describe(typeName string) any {
	definition := Schema().Types[typeName]
	if definition == nil {
		return nil
	}
	field := func(f *ast.FieldDefinition) *object { return &object{"__Field", nil, fields{"name": f.Name}} }
	value := func(v *ast.EnumValueDefinition) *object { return &object{"__EnumValue", nil, fields{"name": v.Name}} }
	return &object{"__Type", nil, fields{
		"name": typeName, "fields": each(definition.Fields, field), "enumValues": each(definition.EnumValues, value),
	}}
}
