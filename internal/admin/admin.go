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

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/pullrequest"
	"github.com/gitdoor/gitdoor/policy"
)

// Server serves the admin API.
type Server struct {
	*pullrequest.Service
	Page  http.Handler                // the reviewers' page, below /audit
	Ready func(context.Context) error // for /readyz
	Log   *slog.Logger
}

// Route is one operation of the listener.
type Route struct {
	Pattern string         // as http.ServeMux takes it
	Grants  []config.Grant // any one will do; with none, the route is open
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
	// Looked up by hash, a key takes the same time to miss however near the guess.
	keys := map[[sha256.Size]byte]config.APIKey{}
	for _, key := range s.Config.APIKeys {
		keys[sha256.Sum256([]byte(key.Token.Reveal()))] = key
	}
	mux, paths := http.NewServeMux(), map[string][]string{}
	for _, route := range Routes() {
		method, path, _ := strings.Cut(route.Pattern, " ")
		paths[path] = append(paths[path], method)
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			key, known := keys[sha256.Sum256([]byte(credential(r)))]
			c := &call{r, w, key}
			err := s.authorize(c, route, known)
			if err == nil {
				err = route.serve(s, c)
			}
			if err != nil {
				httpx.WriteError(w, s.problem(r, err))
			}
		})
	}
	for path, methods := range paths {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(methods, ", "))
			httpx.WriteError(w, api.Errorf(http.StatusMethodNotAllowed, api.BadRequest, "this path takes %s", strings.Join(methods, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		httpx.WriteError(w, api.Errorf(http.StatusNotFound, api.NotFound, "there is nothing at %.100q; /v1/openapi.yaml lists the API", r.URL.Path))
	})
	return httpx.StallHandler(mux, s.Config.Limits.StallTimeout, s.Config.Limits.RequestTimeout)
}

func isPage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, pagePath) }

// credential returns the request's Bearer token. The read-only page also takes
// a Basic password, since that is what a browser can ask for; the API does not,
// so that no other site can make a browser call it.
func credential(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok && isPage(r) {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (s *Server) authorize(c *call, route Route, known bool) error {
	if len(route.Grants) == 0 || slices.ContainsFunc(route.Grants, func(g config.Grant) bool { return slices.Contains(c.key.Grants, g) }) {
		return nil
	}
	refusal := api.Errorf(http.StatusForbidden, api.Forbidden, "the key %q lacks the grant %s", c.key.Name, route.Grants[0])
	if !known {
		refusal = api.Errorf(http.StatusUnauthorized, api.Unauthenticated,
			"send an API key with the grant %s as Authorization: Bearer; a run's token is not one", route.Grants[0])
		if c.w.Header().Set("WWW-Authenticate", "Bearer"); isPage(c.Request) {
			c.w.Header().Set("WWW-Authenticate", `Basic realm="gitdoor: any name, and an audit:read key as the password"`)
		}
	}
	if route.Grants[0] == config.IdentityWrite && c.Method != http.MethodGet {
		refusal.Message += "; nobody can claim a login for themselves: an identity admin sets the binding"
		if known { // anyone could fill the log with the others
			_, err := s.Store.Append(c.Context(), api.Record{
				Kind: api.KindBinding, Action: "refused", Key: c.key.Name, Verdict: policy.Refused, Code: refusal.Code,
				Reason: fmt.Sprintf("%s %.300q without the grant %s", c.Method, c.URL.Path, config.IdentityWrite),
			})
			return errors.Join(refusal, err)
		}
	}
	return refusal
}

// problem returns any error as the API shows it. One that is no decision is logged.
func (s *Server) problem(r *http.Request, err error) *api.Error {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem
	} else if refusal := judge.Refusal(err); refusal != nil {
		return api.Errorf(http.StatusConflict, refusal.Code, "%s", refusal.Sentence())
	} else if refused, ok := errors.AsType[*githubapp.RefusedError](err); ok {
		return api.Errorf(http.StatusConflict, api.UpstreamRefusal, "GitHub refused the App: %s", policy.Escape(refused.Message))
	} else if errors.Is(err, githubapp.ErrNotFound) {
		return api.Errorf(http.StatusNotFound, api.RepoNotFound, "%s", policy.Escape(err.Error()))
	}
	if r.Context().Err() == nil {
		s.Log.Error("could not answer a request", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	return api.Errorf(http.StatusServiceUnavailable, policy.Unavailable, "%s; try again", policy.Escape(err.Error()))
}
