package fakegithub

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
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
	server *Server
	body   []byte
	header http.Header // of the answer
	token  *token
	repo   *Repo
}

func (c *call) decode(into any) bool { return len(c.body) == 0 || json.Unmarshal(c.body, into) == nil }

func (c *call) accepts(form string) bool { return strings.Contains(c.Header.Get("Accept"), form) }

// level returns the level of a permission that the call needs.
func (c *call) level() string {
	if c.Method == http.MethodGet {
		return "read"
	}
	return "write"
}

type answer struct {
	status int
	body   any // marshalled as JSON, unless it is raw or nil
}

// raw is a body that is sent as it is.
type raw []byte

// endpoint runs under the server's lock.
type endpoint func(*call) answer

type problem struct {
	Message string         `json:"message"`
	Errors  []github.Error `json:"errors,omitempty"`
}

func ok(body any) answer { return answer{http.StatusOK, body} }

func created(body any) answer { return answer{http.StatusCreated, body} }

func invalid(rejection *github.Error) answer {
	return answer{http.StatusUnprocessableEntity, problem{"Validation Failed", []github.Error{*rejection}}}
}

func failure(status int, message string) answer { return answer{status, problem{Message: message}} }

var (
	notFound      = failure(http.StatusNotFound, "Not Found")
	badJSON       = failure(http.StatusBadRequest, "Problems parsing JSON")
	notAccessible = failure(http.StatusForbidden, "Resource not accessible by integration")
)

func (s *Server) routeREST(site *http.ServeMux) {
	api := &router{s, http.NewServeMux(), http.NewServeMux()}
	routeApp(api)
	routeAccounts(api)
	routePulls(api)
	routeIssues(api)
	routeComments(api)
	routeReviews(api)
	routeCommits(api)
	routeSamples(api)
	api.repo("GET ", "metadata", func(c *call) answer { return ok(c.repo.fullJSON()) })
	api.repo("GET /rules/branches/{branch...}", "metadata", listRules)
	api.repo("GET /activity", "contents", listActivity)
	api.route("GET /search/issues", s.asToken(searchIssues))
	api.main.Handle("POST "+graphQLPath, s.serve(s.asToken(s.graphQL)))
	api.main.Handle("/", s.serve(func(*call) answer { return notFound }))
	api.first.Handle("/", api.main)
	site.Handle("/", api.first)
	site.HandleFunc("GET "+downloadsPath+"{name}", s.serveDownload)
}

// router adds REST's routes. A pattern is a method and a path below the API's root, or below a repository.
type router struct {
	*Server
	// first has the routes such as pulls/comments/{id}, which one mux would not take beside pulls/{number}/reviews.
	first, main *http.ServeMux
}

func (api *router) route(pattern string, e endpoint) {
	mux := api.main
	if strings.Contains(pattern, "s/comments/") {
		mux = api.first
	}
	mux.Handle(strings.Replace(pattern, " ", " "+apiPrefix, 1), api.serve(e))
}

// belowRepo routes a call by the repository's name and by its id.
func (api *router) belowRepo(pattern string, e endpoint) {
	api.route(strings.Replace(pattern, " ", " /repos/{owner}/{repo}", 1), e)
	api.route(strings.Replace(pattern, " ", " /repositories/{repoID}", 1), e)
}

// repo routes a call whose token needs a permission in the repository.
func (api *router) repo(pattern, permission string, e endpoint) {
	api.belowRepo(pattern, api.asToken(api.inRepo(permission, e)))
}

func (s *Server) serve(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		status, text := s.respond(e, &call{Request: r, server: s, body: body, header: w.Header()})
		w.WriteHeader(status)
		_, _ = w.Write(text)
	}
}

func (s *Server) respond(e endpoint, c *call) (status int, text []byte) {
	defer s.locked()()
	c.header.Set("Date", time.Now().Add(s.clockOffset).UTC().Format(http.TimeFormat))
	reply := e(c)
	switch body := reply.body.(type) {
	case nil:
		return reply.status, nil
	case raw:
		c.header.Set("Content-Type", "application/vnd.github.raw")
		return reply.status, body
	default:
		c.header.Set("Content-Type", "application/json; charset=utf-8")
		return reply.status, must(json.Marshal(body))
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

func (s *Server) authenticated(e endpoint) endpoint {
	return func(c *call) answer {
		scheme, secret, _ := strings.Cut(c.Header.Get("Authorization"), " ")
		t, status := s.authenticate(secret)
		switch {
		case status == http.StatusUnauthorized || (scheme != "Bearer" && scheme != "token"):
			return failure(http.StatusUnauthorized, "Bad credentials")
		case status != 0:
			return failure(status, http.StatusText(status))
		}
		c.token = t
		return e(c)
	}
}

// asToken takes a token, and counts the call against its rate limit.
func (s *Server) asToken(e endpoint) endpoint { return s.authenticated(s.limited(e)) }

func (s *Server) repoOf(c *call) (r *Repo, moved bool) {
	if id, err := strconv.ParseInt(c.PathValue("repoID"), 10, 64); err == nil {
		return s.repos[policy.RepoID(id)], false
	}
	return s.lookUp(c.PathValue("owner"), c.PathValue("repo"))
}

// urlByID returns the call's URL, with the repository's id in place of any name.
func (c *call) urlByID(r *Repo) url.URL {
	to := *c.URL
	byName := apiPrefix + "/repos/" + c.PathValue("owner") + "/" + c.PathValue("repo")
	if below, isByName := strings.CutPrefix(to.Path, byName); isByName {
		to.Path = fmt.Sprint(apiPrefix, "/repositories/", r.ID, below)
	}
	return to
}

func (s *Server) redirect(c *call, r *Repo) answer {
	to := c.urlByID(r)
	c.header.Set("Location", s.GitURL+to.RequestURI())
	if c.Method == http.MethodGet {
		return failure(http.StatusMovedPermanently, "Moved Permanently")
	}
	return failure(http.StatusTemporaryRedirect, "Moved Permanently")
}

func (s *Server) inRepo(permission string, e endpoint) endpoint {
	return func(c *call) answer {
		r, moved := s.repoOf(c)
		switch {
		case !c.sees(r):
			return notFound
		case moved:
			return s.redirect(c, r)
		case permission == "pull_requests" && r.pullsOff:
			return notFound
		case permission != "metadata" && !c.may(r, permission, c.level()):
			return notAccessible
		}
		r.settle()
		c.repo = r
		return e(c)
	}
}

// page returns the part of a list that the request asks for, and links to the next and the last.
func page[T any](c *call, all []T) []T {
	size := c.pageSize()
	number, _ := strconv.Atoi(c.URL.Query().Get("page"))
	number = max(number, 1)
	last := max((len(all)+size-1)/size, 1)
	if number < last {
		c.link("next", "page", number+1)
	}
	if number != last {
		c.link("last", "page", last)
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

// link links to the same request with one parameter changed. Like GitHub, it names a repository by its id.
func (c *call) link(relation, parameter string, value int) {
	to := *c.URL
	if c.repo != nil {
		to = c.urlByID(c.repo)
	}
	query := to.Query()
	query.Set(parameter, strconv.Itoa(value))
	link := fmt.Sprintf("<%s%s?%s>; rel=%q", c.server.GitURL, to.EscapedPath(), query.Encode(), relation)
	c.header.Set("Link", strings.Join(append(c.header.Values("Link"), link), ", "))
}
