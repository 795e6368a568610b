package selftest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
)

// ghHost is what gh takes the door for. Every connection of gh's goes to a Unix socket, whatever the host.
const ghHost = "gitdoor.invalid"

// checkRealGH has the user's gh do what an agent would, with none of the user's own config.
func (s *session) checkRealGH(ctx context.Context) (finding, error) {
	if s.GH == "" {
		return finding{}, skip("gh is not on PATH")
	}
	stop, err := s.serveOnSocket(ctx)
	if err != nil {
		return finding{}, err
	}
	defer func() { _ = stop() }()
	commands := [][]string{{"view"}, {"checks"}, {"comment", "--body", "By gitdoor selftest, with gh."}, {"ready"}}
	if s.Team != "" {
		commands = append([][]string{{"edit", "--add-reviewer", s.repo.Name.Owner() + "/" + s.Team}}, commands...)
	}
	var done []string
	for _, command := range commands {
		args := append([]string{"pr", command[0], fmt.Sprint(s.pull)}, command[1:]...)
		out, err := s.gh(ctx, args...)
		isChecks := command[0] == "checks"
		switch {
		case isChecks && strings.Contains(out, "the App lacks"):
			continue // that command is optional, and doctor names what it takes
		case isChecks && !strings.Contains(out, "gitdoor: ") && !strings.Contains(out, "GraphQL: "):
			// It exits with 1 or 8 for checks that are absent, failed or pending.
		case err != nil:
			return finding{}, fmt.Errorf("gh pr %s: %w: %.500s", command[0], err, out)
		}
		done = append(done, command[0])
	}
	return foundf("gh pr %s worked", strings.Join(done, ", ")), nil
}

func (s *session) gh(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, s.GH, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "GH_CONFIG_DIR=" + s.dir, "GH_HOST=" + ghHost,
		"GH_REPO=" + ghHost + "/" + string(s.repo.Name), "GH_ENTERPRISE_TOKEN=" + s.pushed.lease.Token,
	}
	for name, value := range s.pushed.lease.Env {
		if strings.HasPrefix(name, "GH_") { // these turn off prompts, updates and telemetry
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// serveOnSocket passes gh's requests on to the temporary door, and names the socket in gh's config.
func (s *session) serveOnSocket(ctx context.Context) (stop func() error, err error) {
	door, err := url.Parse(s.pushed.lease.Env[api.EnvURL])
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(s.dir, "gh")
	config := fmt.Sprintf("version: \"1\"\nhttp_unix_socket: %q\n", socket)
	if err := os.WriteFile(filepath.Join(s.dir, "config.yml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: httputil.NewSingleHostReverseProxy(door), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	return server.Close, nil
}
