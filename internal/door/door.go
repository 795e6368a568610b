// Package door puts a whole door together from its config. Start at [Open],
// then [Door.Serve].
package door

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/gitdoor/gitdoor/internal/admin"
	"github.com/gitdoor/gitdoor/internal/admin/auditpage"
	"github.com/gitdoor/gitdoor/internal/bindings"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/gitcmd"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/lfs"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/pullrequest"
	"github.com/gitdoor/gitdoor/internal/relay"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/rewrite"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/proxy"
)

// Door is a door whose listeners are bound.
type Door struct {
	URL      string // for sandboxes
	AdminURL string

	log       *slog.Logger
	runs      *runs.Service
	relay     *relay.Relay
	listeners []listener
	closers   []func()

	warm, stopping atomic.Bool
}

type listener struct {
	net.Listener
	server *http.Server
}

// Open checks what a door needs, opens its store and binds its listeners. It
// calls GitHub only for a binding that the file names for the first time.
func Open(ctx context.Context, cfg config.Config, log *slog.Logger) (_ *Door, err error) {
	d := &Door{log: log}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	if _, err := gitcmd.Version(ctx); err != nil {
		return nil, err
	}
	gitListener, url, err := d.listen(cfg.Listen, cfg.TLS)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	cfg.PublicURL = cmp.Or(cfg.PublicURL, url)
	adminListener, url, err := d.listen(cfg.AdminListen, cfg.AdminTLS)
	if err != nil {
		return nil, fmt.Errorf("admin_listen: %w", err)
	}
	d.URL, d.AdminURL = cfg.PublicURL, url
	if err := d.openServices(ctx, &cfg); err != nil {
		return nil, err
	}
	s := d.runs
	objects := lfs.New(&cfg, s.Store, s.Upstream, s.Metrics)
	d.relay = &relay.Relay{Store: s.Store, Upstream: s.Upstream, Mirrors: s.Mirrors, LFS: objects, Metrics: s.Metrics, Log: log}
	sandboxes, err := proxy.New(s, d.relay, objects, log)
	if err != nil {
		return nil, fmt.Errorf("cache_dir: %w", err)
	}
	d.closers = append(d.closers, sandboxes.Close)
	operators := &admin.Server{
		Service: &pullrequest.Service{Service: &rewrite.Service{Service: s, Relay: d.relay}},
		Page:    auditpage.New(s.Store, log), Ready: d.ready, Log: log,
	}
	for socket, handler := range map[net.Listener]http.Handler{gitListener: sandboxes.Handler(), adminListener: operators.Handler()} {
		d.listeners = append(d.listeners, listener{socket, &http.Server{
			Handler: handler, ReadHeaderTimeout: cfg.Limits.StallTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		}})
	}
	return d, nil
}

// NewApp returns the GitHub App of a config.
func NewApp(cfg config.GitHub, onRateLimit func(remaining, limit int)) (*githubapp.App, error) {
	key, err := os.ReadFile(cfg.PrivateKeyFile)
	if err != nil {
		return nil, fmt.Errorf("github.private_key_file: %w", err)
	}
	return githubapp.New(githubapp.Options{AppID: cfg.AppID, PrivateKey: key, APIURL: cfg.APIURL, Workflows: cfg.Workflows, OnRateLimit: onRateLimit})
}

func (d *Door) openServices(ctx context.Context, cfg *config.Config) (err error) {
	s := &runs.Service{Config: cfg, Metrics: metrics.New()}
	d.runs = s
	s.App, err = NewApp(cfg.GitHub, func(remaining, limit int) {
		s.Metrics.RateRemaining.Set(float64(remaining))
		s.Metrics.RateLimit.Set(float64(limit))
	})
	if err != nil {
		return err
	}
	s.Upstream, s.Repos = upstream.New(s.App, cfg.GitHub.GitURL, cfg.Limits.StallTimeout), repos.New(cfg, s.App)
	d.closers = append(d.closers, s.App.Close, s.Upstream.Close)

	s.Store, err = store.Open(ctx, store.Options{
		DataDir: cfg.DataDir, DatabaseURL: cfg.DatabaseURL.Reveal(), Log: d.log,
		OnAppend: func(err error) { s.Metrics.AuditWrites.Inc(metrics.ResultOf(metrics.OK, err)) },
	})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, func() { s.Store.Close() })
	if err := cmp.Or(s.Store.Claim(), d.claimCache(cfg.CacheDir)); err != nil {
		return err
	}
	s.Mirrors, err = mirror.Open(mirror.Options{Dir: cfg.CacheDir, Limits: cfg.Limits, Upstream: s.Upstream, Metrics: s.Metrics, Log: d.log})
	if err != nil {
		return fmt.Errorf("cache_dir: %w", err)
	}
	d.closers = append(d.closers, s.Mirrors.Close)
	s.Judge = &judge.Judge{Store: s.Store, App: s.App, Upstream: s.Upstream, Repos: s.Repos, Limits: cfg.Limits}
	s.Bindings = bindings.New(s.Store, s.App)
	return s.Bindings.Sync(ctx, cfg.Bindings)
}

// claimCache keeps a second door out: each clears the quarantine as it starts.
func (d *Door) claimCache(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cache_dir: %w", err)
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	d.closers = append(d.closers, func() { lock.Close() })
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("cache_dir: %w", err)
	}
	if !locked {
		return fmt.Errorf("another door is using %s; give each door its own cache_dir", dir)
	}
	return nil
}

func (d *Door) listen(address string, files config.TLS) (net.Listener, string, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	d.closers = append(d.closers, func() { socket.Close() })
	if !files.Enabled() {
		return socket, "http://" + socket.Addr().String(), nil
	}
	certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return nil, "", fmt.Errorf("its certificate: %w", err)
	}
	return tls.NewListener(socket, &tls.Config{Certificates: []tls.Certificate{certificate}}), "https://" + socket.Addr().String(), nil
}

func (d *Door) close() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
}
