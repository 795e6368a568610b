package sandboxclient

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Sandbox is a run as seen from inside. Its methods work on the repository of
// the current directory, and write what they have to say to Out.
type Sandbox struct {
	URL   string    `json:"url"` // of the door's git listener
	Token string    `json:"token"`
	Out   io.Writer `json:"-"`
}

// The files in the home, the directory in which [Sandbox.Setup] keeps things.
const (
	credentialFile = "credential.json"
	runFile        = "run.json"
)

func home() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "gitdoor"), err
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// Open returns the sandbox of the run's env or, without one, the one that was stored.
func Open(out io.Writer) (*Sandbox, error) {
	s := &Sandbox{URL: os.Getenv(api.EnvURL), Token: os.Getenv(api.EnvToken), Out: out}
	if s.URL != "" && s.Token != "" {
		return s, nil
	}
	dir, err := home()
	if err != nil {
		return nil, errNoRun
	}
	err = readJSON(filepath.Join(dir, credentialFile), s)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoRun
	}
	return s, err
}

var errNoRun = errors.New(api.EnvURL + " and " + api.EnvToken +
	" are not both set; use the run's env, or `gitdoor-sandbox setup --url URL --token-file FILE`")

func (s *Sandbox) door() *Client { return &Client{URL: s.URL, Key: s.Token} }

// prefix is how the URL of every repository behind the door begins.
func (s *Sandbox) prefix() string { return strings.TrimRight(s.URL, "/") + "/" }

func (s *Sandbox) sayf(format string, args ...any) {
	fmt.Fprintf(s.Out, "gitdoor: "+format+"\n", args...)
}

// Run asks the door for the run.
func (s *Sandbox) Run(ctx context.Context) (api.OwnRun, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return call[api.OwnRun](ctx, s.door(), http.MethodGet, api.OwnRunPath, nil, nil)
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

// remoteName returns the name of the remote for the run's repository, or "".
func remoteName(ctx context.Context, run api.Run) string {
	normalize := func(url string) string {
		return strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git")
	}
	listed, _ := runGit(ctx, "remote", "-v")
	for line := range strings.Lines(listed) {
		if words := strings.Fields(line); len(words) > 1 && normalize(words[1]) == normalize(run.RemoteURL) {
			return words[0]
		}
	}
	return ""
}

// Status says who the run is for and what it may push.
func (s *Sandbox) Status(ctx context.Context) error {
	run, err := s.Run(ctx)
	if err != nil {
		return err
	}
	row := func(name, format string, args ...any) {
		fmt.Fprintf(s.Out, "%-11s%s\n", name, policy.Escape(fmt.Sprintf(format, args...)))
	}
	row("run", "%s, %s until %s", run.ID, run.State, run.ExpiresAt.UTC().Format(time.RFC3339))
	row("for", "%s", strings.TrimSpace(run.RequesterName+" "+string(run.Requester)))
	row("remote", "%s", run.RemoteURL)
	if len(run.ReadRepos) > 0 {
		row("also reads", "%s", strings.Trim(fmt.Sprint(run.ReadRepos), "[]"))
	}
	if run.Access != api.Write {
		row("may push", "nothing: this is a read run")
		return nil
	}
	row("may push", "only the branch %s of %s, based on %s", run.Branch, run.Repo, run.Base)
	row("author", "%s", run.Author)
	row("committer", "%s", run.Committer)
	row("others as", "author: %s, committer: %s, co-author: %s",
		run.Policy.Author, run.Policy.Committer, run.Policy.Trailer)
	if run.Notice != "" {
		row("notice", "%s", run.Notice)
	}
	if n := len(run.Rewrites); n > 0 {
		row("rewritten", "to %s; `gitdoor-sandbox sync` follows", run.Rewrites[n-1].New.Short())
	}
	active, err := hookIsActive(ctx)
	switch {
	case err != nil: // outside a repository there is no hook to report on
	case active:
		row("hook", "installed")
	default:
		row("hook", "not installed; run `gitdoor-sandbox setup`")
	}
	return nil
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
	_, err = fmt.Fprintf(s.Out, "username=gitdoor\npassword=%s\n", s.Token)
	return err
}
