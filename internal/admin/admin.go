// Package admin is the listener for the bot, identity admins, reviewers and
// monitoring. Start at [Routes]: the one table of what is served, and of the
// grant that each route needs. A run's token is never good here.
// It also serves [JobRoutes], which the door puts on the git listener.
package admin

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/github/gateway"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/pullrequest"
	"github.com/gitdoor/gitdoor/internal/ship/rewrite"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Server serves the admin API.
type Server struct {
	Config       *config.Source
	Store        *store.Store
	Runs         *runs.Service
	Rewrites     *rewrite.Service
	PullRequests *pullrequest.Service
	Bindings     *bindings.Service
	Metrics      *metrics.Metrics
	Page         http.Handler                // the reviewers' page, below /audit
	Ready        func(context.Context) error // for /readyz
	Auth         *auth.Authenticator
	AuthLog      *authlog.Log
	Gateway      *gateway.Gateway
	Secrets      *secrets.Scanner
	Log          *slog.Logger

	lastReadings *lru.Cache[string, time.Time] // see recordReading
}

// Route is one operation of the listener.
type Route struct {
	Pattern string         // as http.ServeMux takes it
	Grants  []config.Scope // any one will do; with none, the route is open
	serve   func(*Server, *call) error
}

// call is a request by the holder of a key.
type call struct {
	*http.Request
	w        http.ResponseWriter
	listener authlog.Listener
	caller   auth.Caller
	key      config.APIKey // the caller's
}

// Handler returns the listener's handler.
func (s *Server) Handler() http.Handler {
	s.lastReadings, _ = lru.New[string, time.Time](1 << 10) // fails only for a size of 0
	return s.handler(authlog.Admin, Routes(), "/v1/openapi.yaml lists the API")
}

func (s *Server) handler(listener authlog.Listener, routes []Route, whatThereIs string) http.Handler {
	mux := http.NewServeMux()
	methodsByPath := map[string][]string{}
	for _, route := range routes {
		method, path, _ := strings.Cut(route.Pattern, " ")
		if path != endRunsPath { // for other methods it is the path of a run
			methodsByPath[path] = append(methodsByPath[path], method)
		}
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			s.serve(route, &call{Request: r, w: w, listener: listener})
		})
	}
	for path, methods := range methodsByPath {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(methods, ", "))
			httpx.WriteError(w, api.Errorf(http.StatusMethodNotAllowed, api.BadRequest,
				"this path takes %s", strings.Join(methods, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.writeError(&call{Request: r, w: w}, api.Errorf(http.StatusNotFound, api.NotFound,
			"there is nothing at %.100q; %s", r.URL.Path, whatThereIs))
	})
	return s.Config.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limits := s.Config.For(r.Context()).Limits
		httpx.StallHandler(mux, limits.StallTimeout, limits.RequestTimeout).ServeHTTP(w, r)
	}))
}

func (s *Server) serve(route Route, c *call) {
	err := s.admit(c, route)
	if err != nil && isPage(c.Request) {
		s.askForKey(c, s.problem(c, err))
		return
	}
	if err == nil {
		err = route.serve(s, c)
	}
	if err != nil {
		s.writeError(c, s.hideOtherRun(c, c.hideOtherBinding(err)))
	}
}

func (s *Server) writeError(c *call, err error) { httpx.WriteError(c.w, s.problem(c, err)) }

// problem redacts, since an error may quote a token that was given in place of an id.
func (s *Server) problem(c *call, err error) *api.Error {
	if explain.IsFailure(err) && c.Context().Err() == nil {
		s.Log.ErrorContext(c.Context(), "could not answer a request", "method", c.Method, "path", c.URL.Path, "error", err)
	}
	explained := explain.ToAdmin(err)
	if c.listener == authlog.Git && explained.Code == policy.Unavailable {
		explained = explain.ToSandbox(err) // a failure's own text can name hosts and paths
	}
	problem := httpx.NameRequest(c.w, *explained)
	problem.Message = s.Secrets.Redact(c.Context(), problem.Message)
	return problem
}
