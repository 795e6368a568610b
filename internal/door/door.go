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

	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/gitcmd"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/policy"
)

// Door is a door whose listeners are bound.
type Door struct {
	URL      string // for sandboxes
	AdminURL string

	log       *slog.Logger
	services  services
	listeners []listener
	closers   []func()

	warm, stopping atomic.Bool
}

type listener struct {
	net.Listener
	server      *http.Server
	connections *httpx.Connections
	abort       context.CancelCauseFunc // cuts its requests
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
	d.URL = cfg.PublicURL
	d.AdminURL = url
	d.services.config = config.NewSource(&cfg)
	if err := d.openServices(ctx); err != nil {
		return nil, err
	}
	d.services.app.KeepTokensWarm(d.hasLiveRun)
	sandboxes, operators, err := d.handlers(ctx)
	if err != nil {
		return nil, err
	}
	d.serveOn(gitListener, sandboxes, cfg.Limits, share.MaxConnections())
	d.serveOn(adminListener, operators, cfg.Limits, share.MaxConnections()/4)
	return d, nil
}

func (d *Door) serveOn(socket net.Listener, handler http.Handler, limits config.Limits, maxConnections int) {
	requests, abort := share.WithAbort()
	server := &http.Server{
		Handler:           handler,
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
	return live || err != nil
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
	secure := tls.NewListener(socket, &tls.Config{Certificates: []tls.Certificate{certificate}})
	return secure, "https://" + socket.Addr().String(), nil
}

func (d *Door) close() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
}
