package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

const (
	apiPrefix   = "/api/v3"
	graphQLPath = "/api/graphql"
)

// call is one API request, and what the layers around its endpoint have found.
type call struct {
	*http.Request
	body   []byte
	header http.Header // of the answer
	token  *token
	repo   *Repo
}

func (c *call) decode(into any) bool { return len(c.body) == 0 || json.Unmarshal(c.body, into) == nil }

type answer struct {
	status int
	body   any // marshalled as JSON
}

// endpoint runs under the server's lock.
type endpoint func(*call) answer

type problem struct {
	Message string         `json:"message"`
	Errors  []github.Error `json:"errors,omitempty"`
}

func ok(body any) answer { return answer{http.StatusOK, body} }

func failure(status int, message string) answer { return answer{status, problem{Message: message}} }

var (
	notFound      = failure(http.StatusNotFound, "Not Found")
	badJSON       = failure(http.StatusBadRequest, "Problems parsing JSON")
	notAccessible = failure(http.StatusForbidden, "Resource not accessible by integration")
)

func (s *Server) routeREST(site *http.ServeMux) {
	api := http.NewServeMux()
	route := func(method, path string, e endpoint) { api.Handle(method+" "+apiPrefix+path, s.serve(e)) }
	repoRoute := func(method, path string, e endpoint) {
		route(method, "/repos/{owner}/{repo}"+path, e)
		route(method, "/repositories/{repoID}"+path, e)
	}
	repo := func(method, path, permission string, e endpoint) {
		repoRoute(method, path, s.asToken(s.inRepo(permission, e)))
	}
	route("GET", "/app", s.asApp(s.app))
	route("GET", "/app/installations", s.asApp(s.listInstallations))
	route("POST", "/app/installations/{id}/access_tokens", s.asApp(s.mint))
	route("GET", "/installation/repositories", s.asToken(s.listRepos))
	route("GET", "/users/{login}", s.asToken(s.user))
	route("GET", "/user/{id}", s.asToken(s.user))
	repoRoute("GET", "/installation", s.asApp(s.repoInstallation))
	repo("GET", "", "metadata", getRepo)
	repo("GET", "/collaborators/{login}/permission", "metadata", s.role)
	repo("GET", "/rules/branches/{branch...}", "metadata", listRules)
	repo("GET", "/activity", "contents", listActivity)
	repo("GET", "/pulls", "pull_requests", listPulls)
	repo("POST", "/pulls", "pull_requests", createPull)
	repo("GET", "/pulls/{number}", "pull_requests", onPull(func(c *call, p *pull) answer { return ok(p.json(c.repo)) }))
	repo("PATCH", "/pulls/{number}", "pull_requests", onPull(editPull))
	repo("POST", "/issues/{number}/assignees", "pull_requests", onPull(assign))
	api.Handle("/", s.serve(func(*call) answer { return notFound }))
	api.Handle("POST "+graphQLPath, s.serve(s.asToken(s.graphQL)))
	site.Handle("/", api)
}

func (s *Server) serve(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		w.Header().Set("Date", time.Now().Add(s.clockOffset).UTC().Format(http.TimeFormat))
		reply := e(&call{Request: r, body: body, header: w.Header()})
		text, _ := json.Marshal(reply.body)
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		w.WriteHeader(reply.status)
		_, _ = w.Write(text)
	}
}

func (s *Server) asApp(e endpoint) endpoint {
	return func(c *call) answer {
		if !s.validJWT(c.Header.Get("Authorization")) {
			return failure(http.StatusUnauthorized, "A JSON web token could not be decoded")
		}
		return e(c)
	}
}

func (s *Server) asToken(e endpoint) endpoint {
	return func(c *call) answer {
		scheme, secret, _ := strings.Cut(c.Header.Get("Authorization"), " ")
		t, status := s.authenticate(secret)
		switch {
		case status == http.StatusUnauthorized || (scheme != "Bearer" && scheme != "token"):
			return failure(http.StatusUnauthorized, "Bad credentials")
		case status != 0:
			return failure(status, http.StatusText(status))
		case t.installation != nil && !s.spend(t.installation, c.header):
			message := fmt.Sprintf("API rate limit exceeded for installation ID %d.", t.installation.id)
			return failure(http.StatusForbidden, message)
		}
		c.token = t
		return e(c)
	}
}

func (s *Server) spend(in *installation, header http.Header) bool {
	if !time.Now().Before(in.reset) {
		in.used = 0
		in.reset = wholeSecondAfter(s.rateWindow)
	}
	allowed := in.used < s.rateLimit
	if allowed {
		in.used++
	}
	header.Set("X-Ratelimit-Limit", strconv.Itoa(s.rateLimit))
	header.Set("X-Ratelimit-Used", strconv.Itoa(in.used))
	header.Set("X-Ratelimit-Remaining", strconv.Itoa(s.rateLimit-in.used))
	header.Set("X-Ratelimit-Reset", strconv.FormatInt(in.reset.Unix(), 10))
	header.Set("X-Ratelimit-Resource", "core")
	return allowed
}

func (s *Server) repoOf(c *call) (r *Repo, moved bool) {
	if id, err := strconv.ParseInt(c.PathValue("repoID"), 10, 64); err == nil {
		return s.repos[policy.RepoID(id)], false
	}
	return s.lookUp(c.PathValue("owner"), c.PathValue("repo"))
}

func (s *Server) redirect(c *call, r *Repo) answer {
	to := *c.URL
	oldPrefix := apiPrefix + "/repos/" + c.PathValue("owner") + "/" + c.PathValue("repo")
	to.Path = fmt.Sprintf("/repositories/%d", r.ID) + strings.TrimPrefix(to.Path, oldPrefix)
	c.header.Set("Location", s.APIURL+to.RequestURI())
	if c.Method == http.MethodGet {
		return failure(http.StatusMovedPermanently, "Moved Permanently")
	}
	return failure(http.StatusTemporaryRedirect, "Moved Permanently")
}

func (s *Server) inRepo(permission string, e endpoint) endpoint {
	return func(c *call) answer {
		level := "write"
		if c.Method == http.MethodGet {
			level = "read"
		}
		r, moved := s.repoOf(c)
		switch {
		case !c.token.sees(r):
			return notFound
		case moved:
			return s.redirect(c, r)
		case permission == "pull_requests" && r.pullsOff:
			return notFound
		case permission != "metadata" && !c.token.may(r, permission, level):
			return notAccessible
		}
		r.settle()
		c.repo = r
		return e(c)
	}
}

// page returns the part of a list that the request asks for, and links to the next.
func page[T any](c *call, all []T) []T {
	size := c.pageSize()
	number, _ := strconv.Atoi(c.URL.Query().Get("page"))
	number = max(number, 1)
	if number*size < len(all) {
		c.linkToNext("page", number+1)
	}
	return append([]T{}, all[min((number-1)*size, len(all)):min(number*size, len(all))]...)
}

func (c *call) pageSize() int {
	size, _ := strconv.Atoi(c.URL.Query().Get("per_page"))
	if size < 1 {
		return 30
	}
	return min(size, 100)
}

// linkToNext links to the same request with one parameter changed.
func (c *call) linkToNext(parameter string, value int) {
	query := c.URL.Query()
	query.Set(parameter, strconv.Itoa(value))
	c.header.Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, c.URL.EscapedPath(), query.Encode()))
}

func (s *Server) app(*call) answer {
	return ok(map[string]any{"id": s.AppID, "slug": slug, "permissions": s.options.Permissions})
}

type installationJSON struct {
	ID          int64             `json:"id"`
	Account     *github.User      `json:"account"`
	Permissions map[string]string `json:"permissions"`
	SuspendedAt *time.Time        `json:"suspended_at"`
}

func (s *Server) installationJSON(in *installation) installationJSON {
	out := installationJSON{ID: in.id, Account: &github.User{Login: &in.owner}, Permissions: s.options.Permissions}
	if in.suspended {
		out.SuspendedAt = new(wholeSecondAfter(-time.Minute))
	}
	return out
}

func (s *Server) listInstallations(c *call) answer {
	var all []installationJSON
	for _, owner := range slices.Sorted(maps.Keys(s.installations)) {
		all = append(all, s.installationJSON(s.installations[owner]))
	}
	return ok(page(c, all))
}

func (s *Server) repoInstallation(c *call) answer {
	r, moved := s.repoOf(c)
	switch {
	case r == nil || !r.installed:
		return notFound
	case moved:
		return s.redirect(c, r)
	}
	return ok(s.installationJSON(r.installation()))
}

func getRepo(c *call) answer {
	return ok(struct {
		*github.Repository
		HasPulls bool `json:"has_pull_requests"`
	}{c.repo.json(), !c.repo.pullsOff})
}

func (s *Server) listRepos(c *call) answer {
	var all []*github.Repository
	for _, id := range slices.Sorted(maps.Keys(s.repos)) {
		if c.token.covers(s.repos[id]) {
			all = append(all, s.repos[id].json())
		}
	}
	return ok(github.ListRepositories{TotalCount: new(len(all)), Repositories: page(c, all)})
}

func (a *account) json() *github.User {
	return &github.User{Login: new(a.Login), ID: new(int64(a.ID)), Type: new(a.kind)}
}

func (s *Server) user(c *call) answer {
	a := s.account(c.PathValue("login"))
	if id, _ := strconv.ParseInt(c.PathValue("id"), 10, 64); id != 0 {
		a = s.accounts[policy.UserID(id)]
	}
	if a == nil || (a.managedBy != "" && c.token.installation != s.installationOn(a.managedBy)) {
		return notFound
	}
	return ok(a.json())
}

func (s *Server) role(c *call) answer {
	a := s.account(c.PathValue("login"))
	switch {
	case !c.token.covers(c.repo):
		return notAccessible
	case a == nil || a.kind == "Organization":
		return notFound
	}
	permission := c.repo.permission(a)
	role := cmp.Or(c.repo.roles[a.ID], permission)
	return ok(github.RepositoryPermissionLevel{Permission: &permission, RoleName: &role, User: a.json()})
}
