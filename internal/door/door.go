// Package door puts a whole door together from its config. Start at [Open],
// then [Door.Serve]. It may use every package but the commands.
//
// Its folders are plumbing, which any package may use: config reads gitdoor.yaml, metrics
// names what is counted, explain words an error for a user, and httpx and lists are small helpers.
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

	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Door is a door whose listeners are bound.
type Door struct {
	URL       string // for sandboxes
	AdminURL  string
	HealthURL string // empty without health_listen

	log          *slog.Logger
	services     services
	listeners    []listener
	closers      []func()
	certificates atomic.Pointer[certificates]

	warm, stopping atomic.Bool
}

// listenerName is a listener's key in the config.
type listenerName string

const (
	listenKey       listenerName = "listen"
	adminListenKey  listenerName = "admin_listen"
	healthListenKey listenerName = "health_listen"
)

type listener struct {
	net.Listener
	server      *http.Server
	connections *httpx.Connections
	abort       context.CancelCauseFunc // cuts its requests
}

// Open checks what a door needs, opens its store and binds its listeners. It
// calls GitHub only for a binding that the file names for the first time.
func Open(ctx context.Context, cfg config.Config, log *slog.Logger) (_ *Door, err error) {
	d := &Door{log: audit.LogCallers(log)}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	if _, err := gitcmd.Version(ctx); err != nil {
		return nil, err
	}
	d.services.metrics = metrics.New()
	certificates, err := loadCertificates(&cfg)
	if err != nil {
		return nil, err
	}
	d.useCertificates(certificates)
	gitListener, url, err := d.listen(listenKey, cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	cfg.PublicURL = cmp.Or(cfg.PublicURL, url)
	adminListener, url, err := d.listen(adminListenKey, cfg.AdminListen)
	if err != nil {
		return nil, fmt.Errorf("admin_listen: %w", err)
	}
	d.URL = cfg.PublicURL
	d.AdminURL = url
	d.services.config = config.NewSource(&cfg)
	if err := d.openServices(ctx); err != nil {
		return nil, err
	}
	if err := d.services.webhooks.Register(ctx, cfg.Webhooks); err != nil {
		return nil, err
	}
	// The record of a restore must be the first after the backup's.
	if err := d.freezeIfRestored(ctx); err != nil {
		return nil, err
	}
	if err := d.services.bindings.Sync(ctx, cfg.Bindings); err != nil {
		return nil, err
	}
	if err := d.services.auditSettings(ctx, "loaded", cfg.Settings); err != nil {
		return nil, err
	}
	d.services.app.KeepTokensWarm(d.hasLiveRun)
	sandboxes, operators := d.handlers()
	d.serveOn(gitListener, sandboxes, cfg.Limits, quota.MaxConnections())
	d.serveOn(adminListener, operators, cfg.Limits, quota.MaxConnections()/4)
	if cfg.HealthListen == "" {
		return d, nil
	}
	healthListener, url, err := d.listen(healthListenKey, cfg.HealthListen)
	if err != nil {
		return nil, fmt.Errorf("health_listen: %w", err)
	}
	d.HealthURL = url
	d.serveOn(healthListener, onlyHealth(operators), cfg.Limits, quota.MaxConnections()/16)
	return d, nil
}

func (d *Door) freezeIfRestored(ctx context.Context) error {
	freeze, restored, err := d.services.freezes.FreezeIfRestored(ctx)
	if err != nil {
		return fmt.Errorf("find out whether the store was restored: %w", err)
	}
	if restored {
		d.log.Warn("the door starts frozen", "reason", freeze.Reason, "to_lift", "gitdoor unfreeze "+freeze.ID)
	}
	return nil
}

// onlyHealth passes on the admin listener's routes that need no key.
func onlyHealth(operators http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", operators)
	mux.Handle("GET /readyz", operators)
	mux.Handle("GET /metrics", operators)
	return mux
}

func (d *Door) serveOn(socket net.Listener, handler http.Handler, limits config.Limits, maxConnections int) {
	requests, abort := quota.WithAbort()
	server := &http.Server{
		Handler:           audit.Identify(handler),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: limits.StallTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	d.listeners = append(d.listeners, listener{socket, server, httpx.LimitConnections(server, maxConnections), abort})
}

// hasLiveRun errs towards yes, which costs one token.
func (d *Door) hasLiveRun(ctx context.Context, repo policy.RepoID) bool {
	live, err := d.services.store.HasLiveRun(ctx, repo)
	if err != nil {
		return true
	}
	return live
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

func (d *Door) listen(name listenerName, address string) (net.Listener, string, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	d.closers = append(d.closers, func() { socket.Close() })
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return (*d.certificates.Load())[name], nil }
	if (*d.certificates.Load())[name] == nil {
		return socket, "http://" + socket.Addr().String(), nil
	}
	secure := tls.NewListener(socket, &tls.Config{GetCertificate: certificate})
	return secure, "https://" + socket.Addr().String(), nil
}

func (d *Door) close() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
}
