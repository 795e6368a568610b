package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gitdoor/gitdoor/api"
)

const (
	// ghRelayFile, in the home, names the socket of the relay that gh is set to use.
	ghRelayFile   = "gh-relay"
	ghRelayPrefix = "gitdoor-gh-" // of the socket's directory
	ghRelayPoll   = 250 * time.Millisecond
)

// SetupGHAhead does the slowest step of [Sandbox.Setup], and may run beside [Sandbox.Clone].
// Let it return before Setup begins, which repeats the step if it has failed, and says why.
func (s *Sandbox) SetupGHAhead(ctx context.Context) {
	_, runErr := s.Run(ctx) // gh's config is not changed for a token that the door refuses
	in, err := newInstaller()
	if errors.Join(runErr, err) != nil {
		return
	}
	s.ghIsSetUp = s.setUpGH(ctx, in) == nil
}

// setUpGH makes gh use the door, also when it is given a github.com URL. It changes
// only gh's own config, so no other program's traffic goes anywhere new.
func (s *Sandbox) setUpGH(ctx context.Context, in installer) error {
	if _, err := exec.LookPath("gh"); err != nil || s.ghIsSetUp {
		return nil
	}
	host, direct := api.GHHost(s.URL)
	return in.changeGH(host, func() error {
		if direct {
			return s.logGHIn(ctx, host)
		}
		return s.setUpGHRelay(ctx, in, host)
	})
}

func (s *Sandbox) logGHIn(ctx context.Context, host string) error {
	if err := runGH(ctx, "", "config", "set", "--host", ghHome, ghAPIHostKey, host); err != nil {
		return err
	}
	// With this, gh works under a harness that drops GH_ENTERPRISE_TOKEN.
	return runGH(ctx, s.Token, "auth", "login", "--hostname", host, "--with-token", "--insecure-storage")
}

// setUpGHRelay is for a door that gh cannot dial. gh then sends everything to a socket, behind
// which a process of ours passes it on to the door.
func (s *Sandbox) setUpGHRelay(ctx context.Context, in installer, host string) error {
	dir, err := os.MkdirTemp("", ghRelayPrefix) // in the home, the path could be too long for a socket
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, "socket")
	if err := writeJSON(filepath.Join(in.home, ghRelayFile), socket); err != nil {
		return err
	}
	if err := s.startGHRelay(in.program, socket); err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	if err := runGH(ctx, "", "config", "set", ghSocketKey, socket); err != nil {
		return err
	}
	// gh takes a remote for GitHub's only if it has a token for that host. The relay adds the real one.
	return runGH(ctx, "", "config", "set", "--host", host, "oauth_token", "added-by-gitdoor-sandbox")
}

// startGHRelay listens first and hands the socket over, so that gh works as soon as setup returns.
func (s *Sandbox) startGHRelay(program, socket string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	relay := exec.Command(program, "gh-relay")
	relay.Env = append(os.Environ(), api.EnvURL+"="+s.URL, api.EnvToken+"="+s.Token)
	relay.Dir = "/"
	relay.ExtraFiles = []*os.File{file}
	relay.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := relay.Start(); err != nil {
		return err
	}
	return relay.Process.Release()
}

// RelayGH is the process that Setup starts. It serves the socket that it was handed, until
// another setup replaces it or setup's files are removed.
func (s *Sandbox) RelayGH(ctx context.Context) error {
	const firstExtraFile = 3
	listener, err := net.FileListener(os.NewFile(firstExtraFile, "socket"))
	if err != nil {
		return fmt.Errorf("only `gitdoor-sandbox setup` starts the relay: %w", err)
	}
	socket := listener.Addr().String()
	defer os.Remove(filepath.Dir(socket))
	defer os.Remove(socket)
	door, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: s.ghProxy(door), ReadHeaderTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // it ends when the server is closed

	dir, err := home()
	if err != nil {
		return err
	}
	for {
		var current string
		if readJSON(filepath.Join(dir, ghRelayFile), &current) != nil || current != socket {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(ghRelayPoll):
		}
	}
}

func (s *Sandbox) ghProxy(door *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(door)
			// An address that the door gave has the door's own path already.
			if strings.HasPrefix(r.In.URL.Path, strings.TrimSuffix(door.Path, "/")+"/api/") {
				r.Out.URL.Path = r.In.URL.Path
				r.Out.URL.RawPath = r.In.URL.RawPath
			}
			token := s.Token
			if latest, err := Open(nil); err == nil { // the token may have been replaced since the relay began
				token = latest.Token
			}
			r.Out.Header.Set("Authorization", "Bearer "+token)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadGateway)
			fmt.Fprintf(w, `{"message": %q}`, "gitdoor: the door is not answering: "+err.Error())
		},
	}
}

func runGH(ctx context.Context, input string, args ...string) error {
	gh := exec.CommandContext(ctx, "gh", args...)
	gh.Stdin = strings.NewReader(input)
	// gh stores no token while one is in its env.
	gh.Env = append(os.Environ(), "GH_ENTERPRISE_TOKEN=", "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=0")
	out, err := gh.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return fmt.Errorf("gh %s %s: %.500q", args[0], args[1], strings.TrimSpace(string(out)))
	}
	return err
}
