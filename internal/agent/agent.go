// Package agent puts one command behind a door on the user's own machine. Start at [Session.Prepare].
//
// checkout.go reads what to work on, profiles.go knows what each agent needs, and owndoor.go starts a door if
// none runs. Beneath it, workspace has the command's files, confine its namespaces, and egress its network.
// It may use api and the git runner, and calls a door only as any client does.
package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/agent/confine"
	"github.com/gitdoor/gitdoor/internal/agent/egress"
	"github.com/gitdoor/gitdoor/internal/agent/workspace"
	"github.com/gitdoor/gitdoor/policy"
)

// Session is what the user asked for.
type Session struct {
	Args       []string
	Env        []string      // the user's, less the door's secrets and GitHub's
	Passed     []string      // more variables, as NAME=value
	Mounts     []string      // absolute paths, shown read-only: anything that it wrote there could run later outside
	Hosts      []egress.Host // none for the whole internet
	Private    []string      // the door's files
	Unconfined bool

	// Prepare sets these.
	home    string
	tool    string // gitdoor-sandbox
	profile profile
	view    *confine.View
}

func (s *Session) getenv(name string) string {
	for _, variable := range slices.Backward(slices.Concat(s.Env, s.Passed)) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// githubLogins are beneath the home. No command sees them, even in a directory that is mounted.
var githubLogins = []string{".ssh", ".config/gh", ".config/git/credentials", ".git-credentials", ".netrc", ".gitdoor"}

// Prepare finds all that the command needs, so that a fault shows before there is a run.
// A command that is not there is an *exec.Error.
func (s *Session) Prepare() (err error) {
	s.profile = profiles[filepath.Base(s.Args[0])]
	isInClone := strings.Contains(s.Args[0], "/") && !filepath.IsAbs(s.Args[0])
	if !isInClone {
		s.Args[0], err = exec.LookPath(s.Args[0])
	}
	if err != nil {
		return err
	}
	s.home, err = os.UserHomeDir()
	if err != nil {
		return err
	}
	s.tool, err = findSandboxTool()
	if err != nil {
		return err
	}
	if s.Unconfined {
		return nil
	}
	private := slices.Clone(s.Private)
	for _, name := range githubLogins {
		private = append(private, filepath.Join(s.home, name))
	}
	s.view = confine.NewView(s.home, private, s.getenv)
	if !isInClone {
		s.view.AddProgram(s.Args[0])
	}
	for _, name := range trustVariables {
		if path := s.getenv(name); path != "" {
			_ = s.view.Share(path) // one that is not there fails inside as it does outside
		}
	}
	for _, mount := range s.Mounts {
		if err := s.view.Share(mount); err != nil {
			return fmt.Errorf("--mount: %w", err)
		}
		if mount == filepath.Join(s.home, ".gitconfig") || mount == filepath.Join(s.home, ".config") {
			return fmt.Errorf("--mount: the command needs a %s of its own; name only the files that it must read", mount)
		}
	}
	return nil
}

func findSandboxTool() (string, error) {
	self, _ := os.Executable() // without it, PATH is left
	for _, name := range []string{filepath.Join(filepath.Dir(self), "gitdoor-sandbox"), "gitdoor-sandbox"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("gitdoor-sandbox is neither beside gitdoor nor on PATH; build both with `go install ./cmd/...`")
}

// prelude makes the clone, and then becomes the command. Its arguments are text to the shell.
const prelude = `url=$1 start=$2 branch=$3
shift 3
said=$({ gitdoor-sandbox clone "$url" . && git config push.autoSetupRemote true &&
	` + workspace.NoteRefs + ` &&
	git switch --quiet --no-track -C "$branch" "refs/remotes/origin/$start"; } 2>&1 </dev/null) ||
	{ printf 'gitdoor: could not make the clone:\n%s\n' "$said" >&2; exit 125; }
exec "$@"`

// Command is ready to start.
type Command struct {
	Args, Env []string
	Dir       string
	View      *confine.View // nil if it is unconfined
	Gate      *egress.Gate
	Start     policy.Branch // what its checkout begins at
	// Given says in words what it gets of the user's.
	Given []string
}

// In furnishes the workspace for the run, and returns the command.
func (s *Session) In(w *workspace.Workspace, lease api.Lease) (*Command, error) {
	start, branch := lease.Base, string(lease.Branch)
	if !lease.StartTip.IsZero() {
		start = lease.Branch
	}
	if lease.Branch == "" {
		branch = string(lease.BranchPrefix) + time.Now().Format("0102-") + strings.ToLower(rand.Text()[:5])
	}
	c := &Command{
		Args:  append([]string{"/bin/sh", "-c", prelude, "gitdoor", lease.RemoteURL, string(start), branch}, s.Args...),
		Dir:   w.Clone(),
		Start: start,
	}
	home, tools := w.Home(), filepath.Dir(s.tool)
	if !s.Unconfined {
		home, tools = s.home, confine.ProgramDir // version managers find their files by the home's own path
		c.Dir = "/workspace/" + lease.Repo.Name()
		c.View = s.view
		c.View.Bind(w.Home(), home, confine.Writable)
		c.View.Bind(w.Temp(), "/tmp", confine.Writable)
		c.View.Bind(w.SharedMemory(), "/dev/shm", confine.Writable)
		c.View.Bind(w.Beside(), "/workspace", confine.Writable)
		c.View.Bind(w.Clone(), c.Dir, confine.Writable)
		c.View.Bind(s.tool, tools+"/gitdoor-sandbox", confine.ReadOnly)
		if err := s.openGate(c, lease); err != nil {
			return nil, err
		}
	}
	s.passEnv(c)
	c.Env = append(c.Env, "HOME="+home, "PATH="+tools+":"+s.getenv("PATH"), "GITDOOR_RUN="+string(lease.ID))
	for name, value := range lease.Env {
		// The names come from setup, which keeps them off a test's fixtures.
		if !strings.HasPrefix(name, "GIT_AUTHOR_") && !strings.HasPrefix(name, "GIT_COMMITTER_") {
			c.Env = append(c.Env, name+"="+value)
		}
	}
	return c, s.furnish(c, w.Home())
}

var (
	// plainVariables hold no secret, and say how the user's terminal and tools are set up.
	plainVariables = strings.Fields(`TERM COLORTERM NO_COLOR LANG LANGUAGE LC_ALL LC_CTYPE TZ USER LOGNAME SHELL
		GOROOT JAVA_HOME RUSTUP_HOME PYENV_ROOT RBENV_ROOT ASDF_DIR ASDF_DATA_DIR VOLTA_HOME NVM_DIR CONDA_PREFIX
		VIRTUAL_ENV`)
	trustVariables = []string{"SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"}
	proxyVariables = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"}
)

func (s *Session) passEnv(c *Command) {
	names := slices.Concat(plainVariables, trustVariables, s.profile.variables)
	if s.Unconfined {
		names = append(names, proxyVariables...)
	} else {
		c.Env = append(c.Env, s.profile.whenConfined...)
	}
	for _, name := range names {
		if value := s.getenv(name); value != "" {
			c.Env = append(c.Env, name+"="+value)
			if slices.Contains(s.profile.variables, name) {
				c.Given = append(c.Given, name)
			}
		}
	}
	for _, variable := range s.Passed {
		name, _, _ := strings.Cut(variable, "=")
		c.Env = append(c.Env, variable)
		if !slices.Contains(c.Given, name) {
			c.Given = append(c.Given, name)
		}
	}
	c.Given = append(c.Given, s.Mounts...)
}

func (s *Session) openGate(c *Command, lease api.Lease) error {
	door, err := egress.HostOf(lease.Env[api.EnvURL])
	if err != nil {
		return fmt.Errorf("the door's public_url: %w", err)
	}
	rules := egress.Rules{Door: door, Allowed: slices.Clone(s.Hosts)}
	// The env sends each of GitHub's URLs to the door, and so names them.
	for _, value := range append(slices.Collect(maps.Values(lease.Env)), "https://github.com") {
		if host, err := egress.HostOf(value); err == nil && host != door {
			rules.GitHub = append(rules.GitHub, host)
		}
	}
	if len(s.Hosts) == 0 {
		rules.Allowed = append(rules.Allowed, egress.Internet)
	}
	for _, name := range s.profile.hosts {
		host, _ := egress.ParseHost(name) // a test reads them all
		rules.Allowed = append(rules.Allowed, host)
	}
	if host, err := egress.HostOf(s.getenv(s.profile.urlVariable)); err == nil {
		rules.Allowed = append(rules.Allowed, host)
	}
	c.Gate = egress.New(rules)
	return nil
}
