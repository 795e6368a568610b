package stories

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gitdoor/gitdoor/internal/cli"
	doorconfig "github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// TestMain puts this binary on PATH as gitdoor, so that the server is not built a second time.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"gitdoor": func() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
}

func TestStories(t *testing.T) {
	toolDir := filepath.Dir(doortest.BuildSandboxTool(t))
	testscript.Run(t, testscript.Params{
		Dir:                "../../testdata/scripts",
		RequireUniqueNames: true,
		Setup:              func(env *testscript.Env) error { return setUp(env, toolDir) },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"git":             program("git"),
			"gitdoor-sandbox": program("gitdoor-sandbox"),
			"eval":            eval,
			"capture":         capture,
			"maya":            maya,
			"github":          github,
		},
	})
}

type worldKey struct{}

func world(ts *testscript.TestScript) *doortest.World { return ts.Value(worldKey{}).(*doortest.World) }

var initPolicy = regexp.MustCompile(`(?m)^policy:\n(  .*\n)+`)

// setUp starts a story's own door and stand-in, and gives it an empty home.
func setUp(env *testscript.Env, toolDir string) error {
	config, err := os.ReadFile(filepath.Join(env.WorkDir, "gitdoor.yaml"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Join(env.WorkDir, "init-policy")); err == nil {
		config = initPolicy.Find(doorconfig.Template(doorconfig.TemplateValues{}))
	}
	w := doortest.New(env.T().(testing.TB), string(config))
	env.Values[worldKey{}] = w
	w.Repo.SetRole("ivy-dev", "write")

	// Maya pushes over HTTP with a token of her own, so rulesets bind her.
	w.GitHub.AddUser("maya", 6060)
	origin, err := url.Parse(w.GitHub.GitURL + "/acme/api.git")
	if err != nil {
		return err
	}
	origin.User = url.UserPassword("maya", w.GitHub.PersonalToken("maya"))
	w.Maya.Git("remote", "set-url", "origin", origin.String())

	env.Setenv("HOME", env.T().(testing.TB).TempDir())
	env.Setenv("PATH", toolDir+string(filepath.ListSeparator)+env.Getenv("PATH"))
	env.Setenv("LC_ALL", "C")
	env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	env.Setenv("GIT_EDITOR", "true")
	// Everything here is plain HTTP on loopback, so a URL of the real GitHub fails without being dialled.
	env.Setenv("GIT_ALLOW_PROTOCOL", "http:file")
	// By default the race detector sleeps for a second at each exit.
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	env.Setenv("GITDOOR_ADMIN_URL", w.AdminURL)
	env.Setenv("GITDOOR_API_KEY", w.BotKey)
	env.Setenv("BOT_KEY", w.BotKey)
	env.Setenv("ADMIN_KEY", w.AdminKey)
	env.Setenv("AUDIT_KEY", w.AuditKey)
	env.Setenv("DOOR_CONFIG", w.Config)
	return nil
}

// checkExit fails the story unless a command ended as its line says: with "!", it must fail.
func checkExit(ts *testscript.TestScript, wantFailure bool, err error) {
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err != nil && (!wantFailure || !exited):
		ts.Fatalf("unexpected failure: %v", err)
	case err == nil && wantFailure:
		ts.Fatalf("unexpected success")
	}
}

// program lets a story run a program by its name alone.
func program(name string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, wantFailure bool, args []string) {
		checkExit(ts, wantFailure, ts.Exec(name, args...))
	}
}

// eval is the shell's eval "$(COMMAND)": it takes over the variables that a command's output exports.
func eval(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: eval COMMAND [ARGUMENT...]")
	}
	ts.Check(ts.Exec(args[0], args[1:]...))
	shell := exec.Command("sh", "-ec", ts.ReadFile("stdout")+"\nunset PWD\nexec env -0")
	shell.Env = []string{}
	variables, err := shell.Output()
	ts.Check(err)
	for variable := range strings.SplitSeq(strings.TrimSuffix(string(variables), "\x00"), "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		ts.Setenv(name, value)
	}
}

// capture is the shell's NAME=$(COMMAND).
func capture(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: capture NAME COMMAND [ARGUMENT...]")
	}
	ts.Check(ts.Exec(args[1], args[2:]...))
	ts.Setenv(args[0], strings.TrimRight(ts.ReadFile("stdout"), "\n"))
}

// maya runs a command in a colleague's clone, with nothing of the story's environment.
func maya(ts *testscript.TestScript, wantFailure bool, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: maya COMMAND [ARGUMENT...]")
	}
	runIn(ts, world(ts).Maya.With("GIT_ALLOW_PROTOCOL=http:file"), wantFailure, args)
}

// github shows what the stand-in holds of acme/api, or acts as a person in a browser would.
func github(ts *testscript.TestScript, wantFailure bool, args []string) {
	w := world(ts)
	switch {
	case len(args) > 1 && args[0] == "git":
		runIn(ts, &doortest.Checkout{T: w.T, Dir: w.Repo.Dir}, wantFailure, args)
	case len(args) == 1 && args[0] == "pulls" && !wantFailure:
		out := ts.Stdout()
		for _, pull := range w.Repo.Pulls() {
			fmt.Fprintf(out, "#%d %s -> %s draft=%t assignees=%v %s\n%s\n",
				pull.Number, pull.Head, pull.Base, pull.Draft, pull.Assignees, pull.Title, pull.Body)
		}
	case len(args) == 2 && args[0] == "create":
		repo, _ := w.AddRepo(policy.RepoName(args[1]))
		repo.SetRole("ivy-dev", "write")
	case len(args) == 4 && args[0] == "suggest":
		number, err := strconv.Atoi(args[1])
		ts.Check(err)
		_, err = w.Repo.CommitSuggestion(number, "maya", fakegithub.Suggestion{Path: args[2], Content: args[3] + "\n"})
		ts.Check(err)
	default:
		ts.Fatalf("usage: github git ARGUMENT... | pulls | create REPO | suggest PULL FILE LINE")
	}
}

func runIn(ts *testscript.TestScript, checkout *doortest.Checkout, wantFailure bool, args []string) {
	cmd := checkout.Command(args[0], args[1:]...)
	cmd.Stdout = ts.Stdout()
	cmd.Stderr = ts.Stderr()
	checkExit(ts, wantFailure, cmd.Run())
}
