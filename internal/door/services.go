package door

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/internal/audit/auditpage"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/audit/readlog"
	"github.com/gitdoor/gitdoor/internal/audit/webhook"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/fetch"
	"github.com/gitdoor/gitdoor/internal/git/lfs"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/gateway"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/runs/strangers"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/pullrequest"
	"github.com/gitdoor/gitdoor/internal/ship/rewrite"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/proxy"
)

// services are a door's parts, each after those that it uses.
type services struct {
	// What the door stands on.
	config   *config.Source
	metrics  *metrics.Metrics
	authLog  *authlog.Log
	appKey   []byte // as it was at the start
	app      *githubapp.App
	upstream *upstream.Client
	store    *store.Store
	mirrors  *mirror.Set
	repos    *repos.Directory
	bindings *bindings.Service
	secrets  *secrets.Scanner
	signer   *signing.Signer

	// What it does.
	freezes      *freezes.Service
	rights       *rights.Service
	judge        *judge.Judge
	fetches      *fetch.Service
	lfs          *lfs.Service
	webhooks     *webhook.Sender
	reconciler   *reconcile.Reconciler
	pushes       *push.Pipeline
	runs         *runs.Service
	rewrites     *rewrite.Service
	pullRequests *pullrequest.Service
}

// NewApp returns the GitHub App of a config, for a command that sends no run's text.
func NewApp(cfg config.GitHub) (*githubapp.App, error) {
	workflows := func(context.Context, policy.Repo) (bool, error) { return cfg.Workflows, nil }
	key, err := readAppKey(cfg)
	if err != nil {
		return nil, err
	}
	return newApp(cfg, key, githubapp.Options{Workflows: workflows})
}

func readAppKey(cfg config.GitHub) ([]byte, error) {
	key, err := os.ReadFile(cfg.PrivateKeyFile)
	if err != nil {
		return nil, fmt.Errorf("github.private_key_file: %w", err)
	}
	return key, nil
}

func newApp(cfg config.GitHub, key []byte, options githubapp.Options) (*githubapp.App, error) {
	options.AppID = cfg.AppID
	options.PrivateKey = key
	options.APIURL = cfg.APIURL
	return githubapp.New(options)
}

func (s *services) mayChangeWorkflows(ctx context.Context, repo policy.Repo) (bool, error) {
	rules, err := s.repos.Policy(ctx, repo)
	return s.config.For(ctx).WorkflowsUnder(rules), err
}

// openServices opens the services that hold a resource.
func (d *Door) openServices(ctx context.Context) (err error) {
	s := &d.services
	cfg := s.config.For(ctx)
	s.secrets, err = secrets.New(s.config, s.metrics.Registry, cfg.KeyFiles()...)
	if err != nil {
		return err
	}
	d.log = s.secrets.RedactLog(d.log)
	s.authLog = authlog.New(d.log, s.metrics.Registry)
	d.closers = append(d.closers, s.authLog.Close)
	s.appKey, err = readAppKey(cfg.GitHub)
	if err != nil {
		return err
	}
	s.app, err = newApp(cfg.GitHub, s.appKey, githubapp.Options{
		Allowance: allowance.New(s.metrics.Registry, d.log),
		Workflows: s.mayChangeWorkflows,
		Guard:     func(next http.RoundTripper) http.RoundTripper { return s.secrets.Guard(next, guardedRuns{s}) },
	})
	if err != nil {
		return err
	}
	s.app.Allowance().SetShare(cfg.Limits.APICallsPerHour)
	s.upstream = upstream.New(s.app, cfg.GitHub.GitURL, cfg.Limits.StallTimeout)
	d.closers = append(d.closers, s.app.Close, s.upstream.Close)

	s.store, err = store.Open(ctx, store.Options{
		DataDir:     cfg.DataDir,
		DatabaseURL: cfg.DatabaseURL.Reveal(),
		Log:         d.log,
		Redact:      s.secrets.RedactField,
		OnAppend:    func(err error) { s.metrics.AuditWrites.Inc(metrics.ResultOf(metrics.OK, err)) },
	})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, func() { s.store.Close() })
	if err := s.store.Claim(); err != nil {
		return err
	}

	if err := d.claimCache(cfg.CacheDir); err != nil {
		return err
	}
	s.mirrors, err = mirror.Open(mirror.Options{
		Dir:      cfg.CacheDir,
		Config:   s.config,
		Upstream: s.upstream,
		Metrics:  s.metrics,
		Log:      d.log,

		OnRefresh: func(repo policy.RepoID) { s.reconciler.LookForEscapes(repo) },
	})
	if err != nil {
		return fmt.Errorf("cache_dir: %w", err)
	}
	d.closers = append(d.closers, s.mirrors.Close)
	s.fetches, err = fetch.New(fetch.Options{
		CacheDir:      cfg.CacheDir,
		MaxCacheBytes: cfg.Limits.MaxCacheBytes,
		Store:         s.store,
		Upstream:      s.upstream,
		Mirrors:       s.mirrors,
		Metrics:       s.metrics,
		Log:           d.log,
	})
	if err != nil {
		return fmt.Errorf("cache_dir: %w", err)
	}
	d.closers = append(d.closers, s.fetches.Close)

	s.signer, err = signing.Open(cfg.Signing, s.app, s.metrics.Registry)
	if err != nil {
		return err
	}
	s.repos = repos.New(s.config, s.app)
	s.bindings = bindings.New(s.store, s.app, d.log)
	d.wireServices(ctx)
	return nil
}

// wireServices gives each service what it uses.
func (d *Door) wireServices(ctx context.Context) {
	s := &d.services
	s.freezes = &freezes.Service{Store: s.store, Repos: s.repos}
	s.rights = rights.New(rights.Options{Freezes: s.freezes, App: s.app, Repos: s.repos, Bindings: s.bindings})
	s.metrics.CountFreezes(s.freezes.Count)
	s.judge = &judge.Judge{
		Config:   s.config,
		Store:    s.store,
		App:      s.app,
		Upstream: s.upstream,
		Repos:    s.repos,
	}
	s.webhooks = webhook.New(s.config, s.store, s.metrics.Registry, d.log)
	s.lfs = lfs.New(lfs.Options{
		Config:   s.config,
		Store:    s.store,
		Upstream: s.upstream,
		Repos:    s.repos,
		Secrets:  s.secrets,
		Metrics:  s.metrics,
	})
	d.closers = append(d.closers, s.lfs.Close)
	s.reconciler = &reconcile.Reconciler{
		Store:    s.store,
		Upstream: s.upstream,
		Mirrors:  s.mirrors,
		App:      s.app,
		LFS:      s.lfs,
		Metrics:  s.metrics,
		Log:      d.log,
	}
	s.pushes = push.New(ctx, push.Options{
		Config:     s.config,
		Store:      s.store,
		Upstream:   s.upstream,
		Mirrors:    s.mirrors,
		Repos:      s.repos,
		Judge:      s.judge,
		Reconciler: s.reconciler,
		Metrics:    s.metrics,
		Log:        d.log,
		Secrets:    s.secrets,
		Signer:     s.signer,
		Checks:     push.Checks(),
	})
	s.runs = &runs.Service{
		Signer:     s.signer,
		Secrets:    s.secrets,
		Config:     s.config,
		Store:      s.store,
		App:        s.app,
		Upstream:   s.upstream,
		Mirrors:    s.mirrors,
		Repos:      s.repos,
		Bindings:   s.bindings,
		Rights:     s.rights,
		Freezes:    s.freezes,
		Reads:      readlog.New(s.store),
		Strangers:  strangers.New(strangers.Options{Config: s.config, Store: s.store, App: s.app, Repos: s.repos}),
		Judge:      s.judge,
		Reconciler: s.reconciler,
		Metrics:    s.metrics,
	}
	s.rewrites = &rewrite.Service{
		Config:     s.config,
		Store:      s.store,
		App:        s.app,
		Upstream:   s.upstream,
		Mirrors:    s.mirrors,
		Runs:       s.runs,
		Pushes:     s.pushes,
		Reconciler: s.reconciler,
		Metrics:    s.metrics,
	}
	s.pullRequests = &pullrequest.Service{
		Store:    s.store,
		App:      s.app,
		Upstream: s.upstream,
		Runs:     s.runs,
		Rewrites: s.rewrites,
		Repos:    s.repos,
		Secrets:  s.secrets,
		Metrics:  s.metrics,
	}
}

// handlers returns what the two listeners serve.
func (d *Door) handlers() (sandboxes, operators http.Handler) {
	s := &d.services
	githubAPI := gateway.New(gateway.Options{
		Config:       s.config,
		Store:        s.store,
		App:          s.app,
		Repos:        s.repos,
		Runs:         s.runs,
		PullRequests: s.pullRequests,
		Secrets:      s.secrets,
		Registry:     s.metrics.Registry,
		Log:          d.log,
	})
	forSandboxes := &proxy.Proxy{
		Config:   s.config,
		Runs:     s.runs,
		Rights:   s.rights,
		Repos:    s.repos,
		Pushes:   s.pushes,
		Fetches:  s.fetches,
		Gateway:  githubAPI,
		AuthLog:  s.authLog,
		LFS:      s.lfs,
		Upstream: s.upstream,
		Metrics:  s.metrics,
		Log:      d.log,
	}
	forOperators := &admin.Server{
		Gateway:      githubAPI,
		Config:       s.config,
		Store:        s.store,
		Runs:         s.runs,
		Rewrites:     s.rewrites,
		PullRequests: s.pullRequests,
		Bindings:     s.bindings,
		Metrics:      s.metrics,
		Page:         auditpage.New(s.store, s.reconciler, d.log),
		Ready:        d.ready,
		Auth:         auth.New(s.config, s.store, auth.NewIssuers(d.log), s.appKey),
		AuthLog:      s.authLog,
		Secrets:      s.secrets,
		Log:          d.log,
	}
	return withJobs(forSandboxes.Handler(), forOperators.JobHandler()), forOperators.Handler()
}

// withJobs adds to the git listener the calls of GitHub Actions' jobs.
func withJobs(sandboxes, jobs http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path+"/", api.JobRunsPath+"/") {
			jobs.ServeHTTP(w, r)
			return
		}
		sandboxes.ServeHTTP(w, r)
	})
}
