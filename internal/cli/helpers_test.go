package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli"
	"github.com/gitdoor/gitdoor/test/doortest"
)

const asProgram = "TEST_AS_GITDOOR"

// TestMain lets a test start this binary as gitdoor, where it needs signals or an environment of its own.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

func try(args ...string) (status int, stdout, stderr string) {
	var out, errs output
	status = cli.Main(args, strings.NewReader(""), &out, &errs)
	return status, out.String(), errs.String()
}

// gitdoor requires a command to succeed, and returns its standard output.
func gitdoor(t testing.TB, args ...string) string {
	t.Helper()
	status, stdout, stderr := try(args...)
	require.Zero(t, status, "gitdoor %v\n%s%s", args, stdout, stderr)
	return stdout
}

// fails requires a command to fail with these words.
func fails(t testing.TB, words string, args ...string) {
	t.Helper()
	status, stdout, stderr := try(args...)
	require.Equal(t, 1, status, "gitdoor %v\n%s%s", args, stdout, stderr)
	require.Contains(t, stdout+stderr, words)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// operator is a world with a config file that names its door's real addresses.
type operator struct {
	*doortest.World
	file string
}

func newOperator(t *testing.T, config ...string) operator {
	return operatorOf(doortest.New(t, config...), config...)
}

// operatorOf writes a config file that names the world's running door.
func operatorOf(w *doortest.World, config ...string) operator {
	files, err := w.Configure("door", strings.TrimPrefix(w.URL, "http://"), strings.TrimPrefix(w.AdminURL, "http://"), strings.Join(config, "\n"))
	require.NoError(w.T, err)
	return operator{w, files.Config}
}

// args splits a command line at blanks, and adds the config file and further arguments.
func (o operator) args(line string, more ...string) []string {
	return slices.Concat([]string{"--config=" + o.file}, strings.Fields(line), more)
}

func (o operator) do(line string, more ...string) string {
	o.T.Helper()
	return gitdoor(o.T, o.args(line, more...)...)
}

// process is gitdoor, running apart from the test.
type process struct {
	*exec.Cmd
	t   testing.TB
	out output
}

func start(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Cmd: exec.Command(self, args...), t: t}
	p.Env = append([]string{asProgram + "=1", "GORACE=atexit_sleep_ms=0", "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}, env...)
	p.Dir, p.Stdout, p.Stderr = t.TempDir(), &p.out, &p.out
	require.NoError(t, p.Start())
	t.Cleanup(func() { _ = p.Process.Kill() })
	return p
}

func (p *process) await(words string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(p.out.String(), words); time.Sleep(5 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "no %q in\n%s", words, &p.out)
	}
}

// exits requires this exit status, and returns all that the process printed.
func (p *process) exits(status int) string {
	p.t.Helper()
	if err := p.Wait(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(p.t, err)
	}
	require.Equal(p.t, status, p.ProcessState.ExitCode(), p.out.String())
	return p.out.String()
}

func (p *process) signal(signal os.Signal) *process {
	require.NoError(p.t, p.Process.Signal(signal))
	return p
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
