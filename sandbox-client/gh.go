package sandboxclient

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
	"syscall"
	"time"

	"github.com/gitdoor/gitdoor/api"
)

const (
	// ghRelayFile, in the home, names the socket of the relay that gh is set to use.
	ghRelayFile = "gh-relay"
	ghRelayPoll = 250 * time.Millisecond
)

// setUpGH makes gh use the door, also when it is given a github.com URL. It changes
// only gh's own config, so no other program's traffic goes anywhere new.
func (s *Sandbox) setUpGH(in installer) error {
	if _, err := exec.LookPath("gh"); err != nil {
		return nil //nolint:nilerr // there is no gh to set up
	}
	// In a config without its version, gh would ask each host for the user's login.
	if err := in.setForGH(ghConfigFile, []string{"version"}, "1"); err != nil {
		return err
	}
	host, direct := api.GHHost(s.URL)
	if !direct {
		return s.setUpGHRelay(in, host)
	}
	if err := in.setForGH(ghHostsFile, []string{"github.com", "api_host"}, host); err != nil {
		return err
	}
	// With this, gh works under a harness that drops GH_ENTERPRISE_TOKEN.
	return in.setForGH(ghHostsFile, []string{host, "oauth_token"}, s.Token)
}

// setUpGHRelay is for a door that gh cannot dial. gh then sends everything to a socket, behind
// which a process of ours passes it on to the door.
func (s *Sandbox) setUpGHRelay(in installer, host string) error {
	dir, err := os.MkdirTemp("", "gitdoor-gh-") // in the home, the path could be too long for a socket
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, "socket")
	if err := in.write(in.path(ghRelayFile), socket); err != nil {
		return err
	}
	if err := s.startGHRelay(in.program, socket); err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	if err := in.setForGH(ghConfigFile, []string{"http_unix_socket"}, socket); err != nil {
		return err
	}
	// gh takes a remote for GitHub's only if it has a token for that host. The relay adds the real one.
	return in.setForGH(ghHostsFile, []string{host, "oauth_token"}, "added-by-gitdoor-sandbox")
}

// stopGHRelay makes the relay end, and waits until it has.
func (in installer) stopGHRelay(ctx context.Context) error {
	socket := readRegular(in.path(ghRelayFile))
	if filepath.Base(socket) != "socket" { // gh dials the door itself
		return nil
	}
	if err := os.Remove(in.path(ghRelayFile)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*ghRelayPoll)
	defer cancel()
	for exists(filepath.Dir(socket)) && ctx.Err() == nil {
		time.Sleep(ghRelayPoll / 10)
	}
	// A relay that was killed has left these.
	_ = os.Remove(socket)
	_ = os.Remove(filepath.Dir(socket))
	return nil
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
	for readRegular(filepath.Join(dir, ghRelayFile)) == socket {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(ghRelayPoll):
		}
	}
	return nil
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
