// Package stage sets up a door in front of the GitHub stand-in, all on loopback,
// for the demo, the benchmark and the tests. Start at [New].
package stage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// The two people on a stage. Ivy is bound; Raj has an account, and no binding.
const (
	Ivy policy.Principal = "slack:UIVY"
	Raj policy.Principal = "slack:URAJ"
)

// Stage is a stand-in, and the keys and directory of the doors before it.
type Stage struct {
	Dir         string
	GitHub      *fakegithub.Server
	BotKey      string
	AdminKey    string
	AuditKey    string
	IncidentKey string
}

// New starts a stand-in that knows Ivy and Raj, with its files under dir.
func New(dir string, options fakegithub.Options) (*Stage, error) {
	options.Dir = filepath.Join(dir, "github")
	github, err := fakegithub.Start(options)
	if err != nil {
		return nil, err
	}
	github.AddUser("ivy-dev", 4242)
	github.AddUser("raj", 5150)
	return &Stage{
		Dir:         dir,
		GitHub:      github,
		BotKey:      "bot-" + rand.Text(),
		AdminKey:    "admin-" + rand.Text(),
		AuditKey:    "audit-" + rand.Text(),
		IncidentKey: "incident-" + rand.Text(),
	}, nil
}

// Close stops the stand-in.
func (s *Stage) Close() { s.GitHub.Close() }

// Files are where one door keeps its things.
type Files struct{ Config, DataDir, CacheDir string }

// Configure writes the config of the door with this name, and returns its files.
// Extra is more YAML, with top-level keys that are not set here. An empty listen
// address is a free port.
func (s *Stage) Configure(name, listen, adminListen, extra string) (Files, error) {
	dir := filepath.Join(s.Dir, name)
	files := Files{filepath.Join(dir, "gitdoor.yaml"), filepath.Join(dir, "data"), filepath.Join(dir, "data", "cache")}
	const free = "127.0.0.1:0"
	text := fmt.Sprintf(`listen: %s
admin_listen: %s
data_dir: ./data
github: {app_id: %d, private_key_file: app.pem, api_url: %q, git_url: %q,
  noreply_domain: users.noreply.github.com, capture_github_com: true}
api_keys:
  - {name: bot, token: %q, grants: [runs:write]}
  - {name: identity-admin, token: %q, grants: [identity:write]}
  - {name: security, token: %q, grants: [audit:read]}
  - {name: on-call, token: %q, grants: [incident:write]}
bindings:
  %s: {login: ivy-dev}
%s
`, cmp.Or(listen, free), cmp.Or(adminListen, free), s.GitHub.AppID, s.GitHub.APIURL, s.GitHub.GitURL,
		s.BotKey, s.AdminKey, s.AuditKey, s.IncidentKey, Ivy, extra)
	return files, errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "app.pem"), s.GitHub.PrivateKey, 0o600),
		os.WriteFile(files.Config, []byte(text), 0o600))
}

// Clients call one door, each with one grant.
type Clients struct{ Bot, Admin, Reviewer, OnCall *sandboxclient.Client }

// Clients returns the clients of the door with this admin URL.
func (s *Stage) Clients(adminURL string) Clients {
	with := func(key string) *sandboxclient.Client { return &sandboxclient.Client{URL: adminURL, Key: key} }
	return Clients{with(s.BotKey), with(s.AdminKey), with(s.AuditKey), with(s.IncidentKey)}
}

// Door is a door that is serving in this process.
type Door struct {
	*door.Door
	Files
	Clients
	// Stop shuts the door down and waits for it. It may be called twice.
	Stop func() error
}

// Serve starts a door on its files, logging JSON lines to log.
func (s *Stage) Serve(files Files, log io.Writer) (*Door, error) {
	cfg, err := config.Load(files.Config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	d, err := door.Open(ctx, *cfg, slog.New(slog.NewJSONHandler(log, nil)))
	if err != nil {
		cancel()
		return nil, err
	}
	done := make(chan struct{})
	var failure error
	go func() {
		defer close(done)
		failure = d.Serve(ctx)
	}()
	return &Door{d, files, s.Clients(d.AdminURL), func() error {
		cancel()
		<-done
		return failure
	}}, nil
}
