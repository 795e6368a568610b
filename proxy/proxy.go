// Package proxy is the listener that sandboxes reach: git's smart HTTP, LFS,
// and a run's view of itself. Start at [Proxy.Handler].
//
// It holds HTTP and git's wire format, and asks the services beneath it for each decision.
// A push is read in push.go, and then handed to the pipeline in internal/push.
package proxy

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/fetch"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/lfs"
	"github.com/gitdoor/gitdoor/internal/github/gateway"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Proxy serves sandboxes.
type Proxy struct {
	Config   *config.Source
	Runs     Runs
	Rights   *rights.Service
	Repos    *repos.Directory
	Pushes   *push.Pipeline
	Fetches  *fetch.Service
	LFS      *lfs.Service
	Gateway  *gateway.Gateway
	Upstream *upstream.Client
	Metrics  *metrics.Metrics
	AuthLog  *authlog.Log
	Log      *slog.Logger

	shares *quota.Door
}

// Runs is all that this listener can do with runs. It cannot change one, and it
// can create only the child for a new branch beneath a run's prefix.
type Runs interface {
	Authenticate(ctx context.Context, token runs.Token) (*store.Run, error)
	Holder(ctx context.Context, token runs.Token) (api.RunID, error)
	Find(ctx context.Context, id api.RunID) (*store.Run, error)
	OwnView(ctx context.Context, run *store.Run) (api.OwnRun, error)
	Scope(ctx context.Context, owner *store.Run, name policy.RepoName) (repos.Scope, error)
	ReadScope(ctx context.Context, owner *store.Run, name policy.RepoName) (repos.Scope, error)
	ForPush(ctx context.Context, scope repos.Scope, updates []policy.Update) ([]push.Target, error)
}

// Handler returns the listener's handler.
func (p *Proxy) Handler() http.Handler {
	const repo = " /{owner}/{repo}/"
	p.shares = quota.NewDoor(p.Config.For(context.Background()).Limits.MaxFetchRequestBytes, p.mayGoOn)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.OwnRunPath, p.serveOwnRun)
	mux.HandleFunc("POST "+api.CheckPath, p.serveCheck)
	mux.HandleFunc("POST "+api.SignPath, p.serveSign)
	mux.HandleFunc("POST"+repo+string(gitwire.ReceivePack), p.servePush)
	mux.Handle("GET"+repo+"info/refs", p.inScope(p.serveAdvertisement, writeTextError))
	mux.Handle("POST"+repo+string(gitwire.UploadPack), p.inScope(p.serveFetch, writeFetchError))
	mux.Handle("GET /{owner}/{repo}"+api.PreparedPath, p.inScope(p.servePrepared, writeTextError))
	for pattern, serve := range p.LFS.Routes() {
		method, path, _ := strings.Cut(pattern, " ")
		mux.Handle(method+repo+path, p.inScope(route(serve), lfs.Fail))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeTextError(w, api.Errorf(http.StatusNotFound, api.NotFound,
			"this address serves git and LFS at /OWNER/REPO.git; the admin API has another"))
	})
	githubAPI := p.Gateway.Handler(p.authenticate)
	return p.Config.Handler(p.enter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limits := p.Config.For(r.Context()).Limits
		p.auditFrozen(r)
		var handler http.Handler = mux
		if gateway.Serves(r) {
			handler = githubAPI
		}
		httpx.StallHandler(handler, limits.StallTimeout, limits.RequestTimeout).ServeHTTP(w, r)
	})))
}

// authorize returns the request's run and repository. With an error, the scope
// still has the run if that is known, so that a refused push can be audited.
func (p *Proxy) authorize(r *http.Request) (repos.Scope, error) {
	run, err := p.authenticate(r)
	if err != nil {
		return repos.Scope{Run: run}, err
	}
	name, err := policy.ParseRepoName(r.PathValue("owner") + "/" + r.PathValue("repo"))
	if err != nil {
		return repos.Scope{Run: run}, api.Errorf(http.StatusNotFound, api.NotFound, "%v", err)
	}
	findScope := p.Runs.ReadScope
	if isPush(r) {
		findScope = p.Runs.Scope
	}
	scope, err := findScope(r.Context(), run, name)
	if err != nil {
		return repos.Scope{Run: run}, err
	}
	return scope, nil
}

// route is an operation on a repository, by a run that may read it.
type route func(http.ResponseWriter, *http.Request, repos.Scope) error

func (p *Proxy) inScope(serve route, writeError func(http.ResponseWriter, *api.Error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		scope, err := p.authorize(r)
		if err != nil {
			if isPush(r) {
				p.refuseEarly(r, scope, err)
			}
			writeError(w, p.problem(w, r, err))
			return
		}
		if err := serve(w, r, scope); err != nil {
			writeError(w, p.problem(w, r, err))
		}
	})
}

// problem returns any error as an HTTP answer, and logs what the sandbox is not told.
func (p *Proxy) problem(w http.ResponseWriter, r *http.Request, err error) *api.Error {
	err = explain.Interrupted(r.Context(), err)
	if explain.IsFailure(err) && r.Context().Err() == nil {
		p.Log.ErrorContext(r.Context(), "could not decide", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	explain.SetRetryAfter(w.Header(), err)
	problem := httpx.NameRequest(w, *explain.ToSandbox(err))
	problem.Message = p.Pushes.Secrets.Redact(r.Context(), problem.Message) // it may quote the request
	if problem.Code == policy.Unavailable && isFetch(r) && r.Context().Err() == nil && !quota.IsExceeded(err) {
		p.Metrics.Unavailable.Inc(metrics.FetchOperation)
	}
	if problem.Status != http.StatusUnauthorized {
		return problem
	}
	// On a 401, git and git-lfs ask for a password and drop the text. That helps only if they sent none.
	if tokenOf(r) != "" && strings.HasPrefix(r.UserAgent(), "git") {
		return api.Errorf(http.StatusForbidden, problem.Code,
			"this is no run's token; if it was replaced, use the new one, or ask the bot for the run's env")
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="gitdoor"`)
	return problem
}

// writeTextError sends plain text, which git shows as "remote:" lines.
func writeTextError(w http.ResponseWriter, problem *api.Error) {
	http.Error(w, "gitdoor: "+problem.Error(), problem.Status)
}

// requestBody undoes the gzip that git puts on larger requests.
func requestBody(r *http.Request) (io.Reader, error) {
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(r.Body)
	default:
		return nil, fmt.Errorf("%w: the encoding %.40q is not gzip", gitwire.ErrProtocol, encoding)
	}
}

// drain reads what is left of the request. git loses an answer that comes before that.
func drain(r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // if this fails, nobody is listening
}
