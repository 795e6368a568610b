// Package githubapi adds to the GitHub stand-in what gh uses: issues, comments, checks,
// workflow runs, releases, search, and GraphQL. Start at [New].
//
// It checks each query and each value of its answers against GitHub's published schema.
// It obeys a token's permissions, but lets every token read every repository, and its search
// ignores the text. So whatever keeps a sandbox in its repository is the door's own doing.
package githubapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

// AllPermissions returns the permissions of an App with which every gh command works.
func AllPermissions() map[string]string {
	return map[string]string{
		"contents": "write", "pull_requests": "write", "issues": "write", "actions": "write",
		"checks": "read", "statuses": "read",
	}
}

// Server is the added surface.
type Server struct {
	// Stray, if set, is where every field leads that can hold a repository, an issue or a pull
	// request. Each made-up text then names its repository. It needs a pull request.
	Stray *Repo
	// AllowInvalid lets a query be invalid without failing the test.
	AllowInvalid bool

	t      testing.TB
	github *fakegithub.Server

	mu     sync.Mutex
	repos  []*Repo
	writes []Write
	grant  fakegithub.TokenScope // of the request that holds mu
}

// Write is a request that could change something, other than for a token.
type Write struct {
	Line  string // the method and the path below the API's root
	Body  string
	Grant fakegithub.TokenScope
}

// New puts the surface in front of a stand-in.
func New(t testing.TB, github *fakegithub.Server) *Server {
	s := &Server{t: t, github: github}
	github.Intercept(s.intercept)
	return s
}

// TakeWrites returns the writes since it was last called.
func (s *Server) TakeWrites() []Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.writes
	s.writes = nil
	return writes
}

// request is a call with an installation token.
type request struct {
	*http.Request
	w    http.ResponseWriter
	path string // below the API's root
	body []byte
}

func (s *Server) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if strings.HasPrefix(r.URL.Path, storagePath) {
		s.serveStorage(w, r)
		return
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.HasPrefix(r.URL.Path, "/api/") || !slices.Contains(s.github.Tokens(), token) {
		next.ServeHTTP(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	path := strings.TrimPrefix(strings.TrimPrefix(r.URL.EscapedPath(), "/api/"), "v3/")
	if !s.serve(&request{r, w, path, body}, s.github.ScopeOf(token)) {
		next.ServeHTTP(w, r)
	}
}

// serve returns false for what the stand-in behind it should answer.
func (s *Server) serve(r *request, grant fakegithub.TokenScope) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant = grant
	if r.path == "graphql" {
		return s.serveGraphQL(r)
	}
	if r.Method != http.MethodGet {
		s.writes = append(s.writes, Write{r.Method + " " + r.path, string(r.body), grant})
	}
	return isGateways(grant) && s.serveREST(r)
}

// isGateways tells the tokens for a sandbox's calls from those for the door's own.
func isGateways(grant fakegithub.TokenScope) bool {
	onlyReads := grant.Permissions["pull_requests"] == "read"
	writesOneThing := grant.Permissions["contents"] == "" && len(grant.Permissions) == 2
	return onlyReads || writesOneThing
}

func (s *Server) may(permission, level string) bool {
	held := s.grant.Permissions[permission]
	return held == level || held == "write"
}

func (s *Server) serveGraphQL(r *request) bool {
	var posted struct {
		Query     string
		Variables map[string]any
	}
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.UseNumber()
	if err := decoder.Decode(&posted); err != nil {
		s.t.Errorf("GitHub got GraphQL that is no JSON: %v", err)
	}
	if !strings.HasPrefix(strings.TrimSpace(posted.Query), "query") {
		s.writes = append(s.writes, Write{"POST graphql", string(r.body), s.grant})
		return false
	}
	document, err := validate(posted.Query)
	if err != nil {
		if !s.AllowInvalid {
			s.t.Errorf("GitHub got a query that its schema refuses: %v\n%s", err, posted.Query)
		}
		r.reply(http.StatusOK, fields{"errors": []fields{{"message": err.Error()}}})
		return true
	}
	x := &execution{server: s, variables: posted.Variables}
	data, _ := x.selections(s.root(), document.Operations[0].SelectionSet, nil)
	answer := fields{"data": data}
	if x.errors != nil {
		answer["errors"] = x.errors
	}
	r.reply(http.StatusOK, answer)
	return true
}

func (r *request) reply(status int, body any) {
	r.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	r.w.WriteHeader(status)
	_ = json.NewEncoder(r.w).Encode(body)
}

func (s *Server) root() *object {
	return &object{"Query", nil, fields{
		"viewer": user(s.github.Bot.Login),
		"__type": func(arguments fields) any { return describe(fmt.Sprint(arguments["name"])) },
		"repository": func(arguments fields) any {
			name := fmt.Sprint(arguments["owner"], "/", arguments["name"])
			for _, repo := range s.repos {
				if strings.EqualFold(repo.Name, name) {
					return repo.object()
				}
			}
			return fieldError{"NOT_FOUND", "Could not resolve to a Repository with the name '" + name + "'."}
		},
		"node": func(arguments fields) any {
			if found := s.node(arguments["id"]); found != nil {
				return found
			}
			return fieldError{"NOT_FOUND", fmt.Sprintf("Could not resolve to a node with the id '%s'", arguments["id"])}
		},
		"nodes": func(arguments fields) any {
			var found []*object
			for _, id := range arguments["ids"].([]any) {
				found = append(found, s.node(id))
			}
			return found
		},
		"search": func(arguments fields) any {
			var found []*object
			for _, issue := range s.search(fmt.Sprint(arguments["query"])) {
				found = append(found, issue.object())
			}
			return found
		},
	}}
}

// search knows only whether the text asks for issues or for pull requests.
func (s *Server) search(text string) []*issue {
	var found []*issue
	for _, repo := range s.repos {
		if !strings.Contains(text, "type:pr") && !strings.Contains(text, "is:pr") {
			found = append(found, repo.issues...)
		}
		if !strings.Contains(text, "type:issue") && !strings.Contains(text, "is:issue") {
			found = append(found, repo.pulls()...)
		}
	}
	return found
}

func (s *Server) node(id any) *object {
	all := []*object{user("raj"), user("ivy-dev"), {"Team", nil, fields{"id": "T_core", "slug": "core"}}}
	for _, repo := range s.repos {
		all = append(all, repo.object())
		all = append(all, repo.labels(Labels)...)
		for _, issue := range slices.Concat(repo.issues, repo.pulls()) {
			all = append(all, issue.object(), issue.thread())
		}
	}
	for _, candidate := range all {
		if candidate.fields["id"] == id {
			return candidate
		}
	}
	return nil
}

func user(login string) *object {
	return &object{"User", nil, fields{"id": "U_" + login, "login": login, "name": login}}
}

func describe(typeName string) any {
	definition := Schema().Types[typeName]
	if definition == nil {
		return nil
	}
	var fieldList, valueList []*object
	for _, field := range definition.Fields {
		fieldList = append(fieldList, &object{"__Field", nil, fields{"name": field.Name}})
	}
	for _, value := range definition.EnumValues {
		valueList = append(valueList, &object{"__EnumValue", nil, fields{"name": value.Name}})
	}
	return &object{"__Type", nil, fields{"name": typeName, "fields": fieldList, "enumValues": valueList}}
}
