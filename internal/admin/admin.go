// Package admin is the listener for the bot, identity admins, reviewers and
// monitoring. Start at [Routes]: the one table of what is served, and of the
// grant that each route needs. A run's token is never good here.
package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/auditpage"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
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
	AuthLog      *authlog.Log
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
	w   http.ResponseWriter
	key config.APIKey
}

// Handler returns the listener's handler.
func (s *Server) Handler() http.Handler {
	s.lastReadings, _ = lru.New[string, time.Time](1 << 10) // fails only for a size of 0
	mux := http.NewServeMux()
	methodsByPath := map[string][]string{}
	for _, route := range Routes() {
		method, path, _ := strings.Cut(route.Pattern, " ")
		if path != endRunsPath { // for other methods it is the path of a run
			methodsByPath[path] = append(methodsByPath[path], method)
		}
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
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
			"there is nothing at %.100q; /v1/openapi.yaml lists the API", r.URL.Path))
	})
	return s.Config.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limits := s.Config.For(r.Context()).Limits
		httpx.StallHandler(mux, limits.StallTimeout, limits.RequestTimeout).ServeHTTP(w, r)
	}))
}

func (s *Server) serve(route Route, w http.ResponseWriter, r *http.Request) {
	key, known := findKey(s.Config.For(r.Context()).APIKeys, credential(r))
	c := &call{Request: r.WithContext(audit.WithKey(r.Context(), key.Name)), w: w, key: key}
	s.noteCredential(c, route, known)
	if isPage(r) && !c.mayUse(route) {
		s.askForKey(c, known)
		return
	}
	if err := s.authorize(c, route, known); err != nil {
		s.writeError(c, err)
		return
	}
	if err := route.serve(s, c); err != nil {
		s.writeError(c, err)
	}
}

func (s *Server) noteCredential(c *call, route Route, known bool) {
	switch {
	case known && c.mayUse(route):
		s.AuthLog.KeyUsed(c.Context())
	case known:
		s.AuthLog.Failed(c.Context(), authlog.MissingGrant, "")
	case !c.mayUse(route) && authlog.HasCredential(c.Request):
		s.AuthLog.Failed(c.Context(), authlog.UnknownKey, "")
	}
}

// writeError redacts, since an error may quote a token that was given in place of an id.
func (s *Server) writeError(c *call, err error) {
	if explain.IsFailure(err) && c.Context().Err() == nil {
		s.Log.ErrorContext(c.Context(), "could not answer a request", "method", c.Method, "path", c.URL.Path, "error", err)
	}
	problem := httpx.NameRequest(c.w, *explain.ToAdmin(err))
	problem.Message = s.Secrets.Redact(c.Context(), problem.Message)
	httpx.WriteError(c.w, problem)
}

// findKey compares hashes, so that a guess takes the same time to miss however near it is.
func findKey(keys []config.APIKey, token string) (config.APIKey, bool) {
	hash := sha256.Sum256([]byte(token))
	for _, key := range keys {
		if sha256.Sum256([]byte(key.Token.Reveal())) == hash {
			return key, true
		}
	}
	return config.APIKey{}, false
}

func isPage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, pagePath) }

// credential returns the request's Bearer token. The read-only page also takes
// a Basic password, since that is what a browser can ask for; the API does not,
// so that no other site can make a browser call it.
func credential(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok && isPage(r) {
		return password
	}
	return httpx.BearerToken(r)
}

// askForKey refuses a request for the page. A browser asks for a password again only
// after a 401, so it gets one even for a valid key that lacks the grant.
func (s *Server) askForKey(c *call, known bool) {
	status := http.StatusUnauthorized
	var why string
	switch {
	case known:
		why = fmt.Sprintf("The key %q cannot read the audit log: it lacks the grant %s.", c.key.Name, config.AuditRead)
	case credential(c.Request) != "":
		why = "This door has no such key. A run's token is not one."
	}
	if _, _, fromBrowser := c.BasicAuth(); known && !fromBrowser {
		status = http.StatusForbidden
	}
	c.w.Header().Set("WWW-Authenticate", `Basic realm="gitdoor: any name, and an audit:read key as the password"`)
	auditpage.AskForKey(c.w, s.Log, status, why)
}

func (c *call) mayUse(route Route) bool {
	granted := func(grant config.Scope) bool { return slices.Contains(c.key.Scopes, grant) }
	return len(route.Grants) == 0 || auditpage.IsAsset(c.URL.Path) || slices.ContainsFunc(route.Grants, granted)
}

func (s *Server) authorize(c *call, route Route, known bool) error {
	if c.mayUse(route) {
		return nil
	}
	needed := route.Grants[0]
	refusal := api.Errorf(http.StatusForbidden, api.Forbidden, "the key %q lacks the grant %s", c.key.Name, needed)
	if !known {
		refusal = api.Errorf(http.StatusUnauthorized, api.Unauthenticated,
			"send an API key with the grant %s as Authorization: Bearer; a run's token is not one", needed)
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if needed != config.IdentityWrite || c.Method == http.MethodGet {
		return refusal
	}
	refusal.Message += "; nobody can claim a login for themselves: an identity admin sets the binding"
	if !known {
		return refusal // if these were audited, anyone could fill the log
	}
	_, err := s.Store.Append(c.Context(), api.Record{
		Kind:    api.KindBinding,
		Action:  "refused",
		Key:     c.key.Name,
		Verdict: policy.Refused,
		Code:    refusal.Code,
		Reason:  fmt.Sprintf("%s %.300q without the grant %s", c.Method, c.URL.Path, needed),
	})
	return errors.Join(refusal, err)
}
