package agent

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "gitdoor" {
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	if os.Getenv(envBin) == "" {
		bin, err := install()
		defer os.RemoveAll(bin)
		if err != nil {
			panic(err)
		}
		os.Setenv(envBin, bin)
	}
	m.Run()
}

// envBin names the programs' directory, also to the tests that run again offline.
const envBin = "GITDOOR_TEST_BIN"

// install puts this binary, as gitdoor, and gitdoor-sandbox in a directory that any user can read.
func install() (bin string, err error) {
	bin, err = os.MkdirTemp("", "gitdoor-bin-")
	if err != nil {
		return "", err
	}
	const script = `cp "$0" "$1/gitdoor" && CGO_ENABLED=0 go build -buildvcs=false -o "$1" ../../cmd/gitdoor-sandbox && chmod -R a+rX "$1"`
	cmd := exec.Command("sh", "-c", script, os.Args[0], bin)
	cmd.Stderr = os.Stderr
	return bin, cmd.Run()
}

// developer is Ivy in her checkout of acme/api, with a config of her own and no door running.
type developer struct {
	*doortest.Checkout
	home, gitdoor string
}

func newDeveloper(t *testing.T, w *doortest.World) *developer {
	doortest.Needs(t, "bwrap")
	bin := os.Getenv(envBin)
	c := w.NewCheckout([]string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	c.Git("init", "-q")
	c.Git("remote", "add", "origin", w.GitHub.GitURL+"/acme/api.git")
	return &developer{c, filepath.Dir(c.Dir), filepath.Join(bin, "gitdoor")}
}

func configured(t *testing.T) (*doortest.World, *developer) {
	w := doortest.NewWithoutDoor(t)
	files, err := w.Configure("door", "", "", "")
	require.NoError(t, err)
	d := newDeveloper(t, w)
	d.Checkout = d.With("GITDOOR_CONFIG=" + files.Config)
	return w, d
}

func (d *developer) agent(args ...string) *exec.Cmd {
	return d.Command(d.gitdoor, append([]string{"agent", "--requester", "slack:UIVY"}, args...)...)
}

// output runs a command to its end.
func output(t *testing.T, cmd *exec.Cmd, wantStatus int) string {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	require.Equal(t, wantStatus, cmd.ProcessState.ExitCode(), string(out))
	return string(out)
}

// running is a command whose output a test reads as it comes.
type running struct {
	*exec.Cmd
	t     *testing.T
	input io.WriteCloser
	lines *bufio.Scanner
}

func start(t *testing.T, cmd *exec.Cmd) *running {
	cmd.Stdin = nil
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return &running{cmd, t, input, bufio.NewScanner(out)}
}

// await returns the first text that matches.
func (r *running) await(pattern string) string {
	r.t.Helper()
	for r.lines.Scan() {
		r.t.Log(r.lines.Text())
		if found := regexp.MustCompile(pattern).FindString(r.lines.Text()); found != "" {
			return found
		}
	}
	require.FailNow(r.t, "the command never printed "+pattern)
	return ""
}
