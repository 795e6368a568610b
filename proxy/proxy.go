// Package proxy is the listener that sandboxes reach: git's smart HTTP, LFS,
// and a run's view of itself. Nothing else is served here.
//
// Start at push.go. A push is authenticated, spooled and resolved in a
// quarantine, judged, and its verdict stored; only then do its commands, encoded
// anew, and its pack go upstream. What cannot be decided is refused.
package proxy

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fetchcache"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/lfs"
	"github.com/gitdoor/gitdoor/internal/relay"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Proxy serves sandboxes.
type Proxy struct {
	*runs.Service
	relay *relay.Relay
	lfs   *lfs.Service
	log   *slog.Logger

	slots      *slots
	advertised *lru.Cache[api.RunID, upstream.Branches]
	listings   *lru.Cache[listingKey, *listing]
	answers    *fetchcache.Cache[answerKey]
	uploads    *semaphore.Weighted // of git upload-pack
}

// New returns the proxy of a door.
func New(service *runs.Service, relay *relay.Relay, lfs *lfs.Service, log *slog.Logger) (*Proxy, error) {
	limits := service.Config.Limits
	advertised, advertisedErr := lru.New[api.RunID, upstream.Branches](4096)
	listings, listingsErr := lru.New[listingKey, *listing](256)
	cache, cacheErr := fetchcache.New[answerKey](filepath.Join(service.Config.CacheDir, "answers"), limits.MaxCacheBytes, service.Metrics.CacheBytes)
	return &Proxy{
		Service: service, relay: relay, lfs: lfs, log: log,
		slots: newSlots(limits, service.Metrics.PushesInFlight), advertised: advertised, listings: listings,
		answers: cache, uploads: semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0))),
	}, errors.Join(advertisedErr, listingsErr, cacheErr)
}

// Close waits for the work that requests left behind.
func (p *Proxy) Close() { p.answers.Wait() }

// route is an operation on a repository, by a run that may read it.
type route func(http.ResponseWriter, *http.Request, access) error

// Handler returns the listener's handler.
func (p *Proxy) Handler() http.Handler {
	const repo = " /{owner}/{repo}/"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.OwnRunPath, p.ownRun)
	mux.HandleFunc("POST "+api.CheckPath, p.check)
	mux.HandleFunc("POST"+repo+string(gitwire.ReceivePack), p.push)
	mux.Handle("GET"+repo+"info/refs", p.inScope(p.advertise, sayInText))
	mux.Handle("POST"+repo+string(gitwire.UploadPack), p.inScope(p.fetch, sayInText))
	for pattern, serve := range p.lfs.Routes() {
		method, path, _ := strings.Cut(pattern, " ")
		mux.Handle(method+repo+path, p.inScope(func(w http.ResponseWriter, r *http.Request, a access) error {
			return serve(w, r, lfs.Caller{Run: a.run, Target: a.Target, MayWrite: a.mayWrite()})
		}, lfs.Fail))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		sayInText(w, api.Errorf(http.StatusNotFound, api.NotFound, "this address serves git and LFS at /OWNER/REPO.git; the admin API has another"))
	})
	return httpx.StallHandler(mux, p.Config.Limits.StallTimeout, p.Config.Limits.RequestTimeout)
}

// access is a run, and a repository that it may read.
type access struct {
	run *store.Run
	repos.Scope
}

func (a access) mayWrite() bool { return a.Own && a.run.Access == api.Write }

// authenticate returns the request's run, even with the refusal that it has ended.
func (p *Proxy) authenticate(r *http.Request) (*store.Run, error) {
	_, token, isBasic := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
		token = bearer
	}
	run, err := p.Authenticate(r.Context(), runs.Token(token))
	if err != nil {
		return nil, storeFailure(err)
	} else if ended := runs.CheckLive(run, time.Now()); ended != nil {
		return run, ended
	}
	return run, nil
}

// authorize returns as much of the request's access as there is, even with an error.
func (p *Proxy) authorize(r *http.Request) (a access, err error) {
	if a.run, err = p.authenticate(r); err != nil {
		return a, err
	}
	name, err := policy.ParseRepoName(r.PathValue("owner") + "/" + r.PathValue("repo"))
	if err != nil {
		return a, api.Errorf(http.StatusNotFound, api.NotFound, "%v", err)
	}
	a.Scope, err = p.Repos.Scope(r.Context(), a.run, name)
	return a, err
}

func (p *Proxy) inScope(serve route, fail func(http.ResponseWriter, *api.Error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		a, err := p.authorize(r)
		if err == nil {
			err = serve(w, r, a)
		} else if r.URL.Query().Get("service") == string(gitwire.ReceivePack) && a.run != nil {
			// git gives up here, so this is all that there will be of the push.
			p.auditRefusal(r.Context(), pushRecord(a.run), p.refusal(r, err))
		}
		if err != nil {
			fail(w, p.problem(w, r, err))
		}
	})
}

func sayInText(w http.ResponseWriter, problem *api.Error) {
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

// detach returns a context that the client's leaving ends only until keep is called.
func detach(r *http.Request, limit time.Duration) (ctx context.Context, keep func() bool, cancel context.CancelFunc) {
	ctx, cancel = context.WithTimeout(context.WithoutCancel(r.Context()), limit)
	return ctx, context.AfterFunc(r.Context(), cancel), cancel
}
