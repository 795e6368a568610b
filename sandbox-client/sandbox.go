package sandboxclient

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
)

// Sandbox is a run as seen from inside. Its methods work on the repository of
// the current directory, and write what they have to say to Out.
type Sandbox struct {
	URL   string    `json:"url"` // of the door's git listener
	Token string    `json:"token"`
	Out   io.Writer `json:"-"`
}

// Open returns the sandbox of the run's env. It takes the stored token if the env
// has none, or has one that the stored one has replaced.
func Open(out io.Writer) (*Sandbox, error) {
	s := &Sandbox{URL: os.Getenv(api.EnvURL), Token: os.Getenv(api.EnvToken), Out: out}
	stored, err := storedCredential()
	if s.URL != "" && s.Token != "" && !slices.Contains(stored.Replaced, hashToken(s.Token)) {
		return s, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoRun
	}
	if err != nil {
		return nil, err
	}
	return &Sandbox{URL: stored.URL, Token: stored.Token, Out: out}, nil
}

func storedCredential() (credential, error) {
	dir, err := home()
	if err != nil {
		return credential{}, errNoRun
	}
	return readCredential(dir)
}

const credentialUser = "gitdoor"

var errNoRun = errors.New(api.EnvURL + " and " + api.EnvToken +
	" are not both set; use the run's env, or `gitdoor-sandbox setup --url URL --token-file FILE`")

func (s *Sandbox) door() *Client { return &Client{URL: s.URL, Key: s.Token} }

// prefix is how the URL of every repository behind the door begins.
func (s *Sandbox) prefix() string { return strings.TrimRight(s.URL, "/") + "/" }

func (s *Sandbox) sayf(format string, args ...any) {
	fmt.Fprintf(s.Out, "gitdoor: "+format+"\n", args...)
}

// Run asks the door for the run. If setup has stored that run, the stored token follows this one.
func (s *Sandbox) Run(ctx context.Context) (api.OwnRun, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	run, err := call[api.OwnRun](ctx, s.door(), http.MethodGet, api.OwnRunPath, nil, nil)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "proxyconnect" {
		return api.OwnRun{}, fmt.Errorf("%w; mend the proxy, or %s", err, s.skipProxy())
	}
	if err != nil {
		return api.OwnRun{}, err
	}
	s.refresh(run)
	return run, nil
}

// host returns the door's host, without the port.
func (s *Sandbox) host() string {
	door, err := url.Parse(s.URL)
	if err != nil {
		return ""
	}
	return door.Hostname()
}

// skipProxy is the cure for a proxy that does not lead to the door. git and Go prefer different variables.
func (s *Sandbox) skipProxy() string {
	return fmt.Sprintf("run `export no_proxy=%s,\"${no_proxy-$NO_PROXY}\" && export NO_PROXY=\"$no_proxy\"`",
		quote(s.host()))
}

// runHere asks the door for the run that a push from this checkout would be for.
func (s *Sandbox) runHere(ctx context.Context) (api.OwnRun, error) {
	own, err := s.Run(ctx)
	if err != nil {
		return api.OwnRun{}, err
	}
	return pickRun(ctx, own)
}

// authenticatedGit returns a git that sends the run's token to the door, whatever is configured.
func (s *Sandbox) authenticatedGit() git {
	key := "http." + s.prefix() + ".extraHeader"
	return git{
		config: []string{"-c", key + "=", "--config-env", key + "=GITDOOR_HEADER"},
		env:    []string{"GITDOOR_HEADER=Authorization: Bearer " + s.Token, "GIT_TERMINAL_PROMPT=0"},
	}
}

// upstreamTips returns the tips of the run's branch and base, zero where one is absent.
func (s *Sandbox) upstreamTips(ctx context.Context, run api.Run) (branch, base oid.ID, err error) {
	listed, err := s.authenticatedGit().run(ctx, "ls-remote", "--heads", "--",
		run.RemoteURL, string(run.Branch.Ref()), string(run.Base.Ref()))
	for line := range strings.SplitSeq(listed, "\n") {
		id, ref, _ := strings.Cut(line, "\t")
		switch ref {
		case string(run.Branch.Ref()):
			branch, _ = oid.Parse(id)
		case string(run.Base.Ref()):
			base, _ = oid.Parse(id)
		}
	}
	return branch, base, err
}

// Credential answers git's "get" with the run's token, if git asks for the door.
func (s *Sandbox) Credential(question io.Reader) error {
	asked := map[string]string{}
	lines := bufio.NewScanner(question)
	for lines.Scan() && lines.Text() != "" {
		key, value, _ := strings.Cut(lines.Text(), "=")
		asked[key] = value
	}
	if err := lines.Err(); err != nil {
		return err
	}
	door, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	if asked["protocol"] != door.Scheme || !strings.EqualFold(asked["host"], door.Host) {
		return nil
	}
	_, err = fmt.Fprintf(s.Out, "username=%s\npassword=%s\n", credentialUser, s.Token)
	return err
}
