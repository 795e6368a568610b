package selftest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// requester is the principal of every run.
const requester policy.Principal = "selftest:requester"

// ownDoor is a door on loopback that nobody else has a key to.
type ownDoor struct {
	*sandboxclient.Client
	log  *doorLog
	stop func()
}

// startDoor starts a door with its files in dir. It serves until it is stopped, even if ctx ends.
func startDoor(
	ctx context.Context, operator *config.Config, signing config.Signing, dir string, account policy.Account,
) (*ownDoor, error) {
	key := "gdk_" + rand.Text()
	grants := []config.Scope{config.RunsWrite, config.AuditRead}
	rules := config.DefaultPolicy()
	rules.Author = policy.RecordMode           // so that there is something to rewrite
	rules.Ship = policy.ShipTrusted            // so that a pull request can be marked ready
	rules.API = config.APIWrite                // so that a comment can be tried
	rules.RequesterNeeds = config.NeedsBinding // the login only lends its name, and no person is asking
	limits := operator.Limits
	limits.MaxCacheBytes = -1 // with no room for answers of its own, the door passes each clone on to GitHub
	// The config is built anew, not copied, so that no setting of the operator's can
	// lead this door to their database, their files or their listeners.
	cfg := config.Config{
		Listen:      "127.0.0.1:0",
		AdminListen: "127.0.0.1:0",
		DataDir:     filepath.Join(dir, "data"),
		CacheDir:    filepath.Join(dir, "cache"),
		GitHub:      operator.GitHub,
		Signing:     signing,
		Limits:      limits,
		Policy:      rules,
		APIKeys:     []config.APIKey{{Name: "selftest", Token: config.Secret(key), Scopes: grants}},
		Bindings:    []config.Binding{{Principal: requester, Login: account.Login, ID: account.ID}},
	}
	log := &doorLog{}
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: dropTime}))
	serving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d, err := door.Open(serving, cfg, logger)
	if err != nil {
		cancel()
		return nil, err
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := d.Serve(serving); err != nil {
			logger.Error("the door stopped", "error", err)
		}
	})
	stop := func() {
		cancel()
		running.Wait()
	}
	return &ownDoor{Client: &sandboxclient.Client{URL: d.AdminURL, Key: key}, log: log, stop: stop}, nil
}

// mayYetApply reports whether GitHub may have a push of the run's that it has not answered.
func (d *ownDoor) mayYetApply(ctx context.Context, run api.RunID) bool {
	page, err := d.Audit(ctx, api.AuditFilter{Run: run})
	unanswered := func(record api.Record) bool { return record.Outcome == api.Unknown }
	return err != nil || slices.ContainsFunc(page.Records, unanswered)
}

func dropTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

// doorLog keeps the door's warnings, which hold the causes that it does not tell a sandbox.
type doorLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *doorLog) Write(line []byte) (int, error) {
	const maxLines = 10
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) < maxLines {
		l.lines = append(l.lines, "door: "+strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// take returns the lines so far, and forgets them.
func (l *doorLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.lines
	l.lines = nil
	return lines
}
