package doortest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Checkout is a directory in which a test runs git as some user would. The git
// on PATH is used, with nothing of the machine's own config.
type Checkout struct {
	T   testing.TB
	Dir string
	Env []string

	stdin []byte
}

// Identity returns the variables that make commits by this person.
func Identity(name, email string) []string {
	return []string{"GIT_AUTHOR_NAME=" + name, "GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_NAME=" + name, "GIT_COMMITTER_EMAIL=" + email}
}

// NewCheckout returns an empty directory with a home of its own.
func (w *World) NewCheckout(env []string) *Checkout {
	w.T.Helper()
	home, err := os.MkdirTemp(w.Dir, "home")
	require.NoError(w.T, err)
	c := &Checkout{T: w.T, Dir: filepath.Join(home, "work"), Env: append([]string{"HOME=" + home}, env...)}
	require.NoError(w.T, os.Mkdir(c.Dir, 0o700))
	return c
}

// With returns the checkout with more variables.
func (c *Checkout) With(env ...string) *Checkout {
	return &Checkout{c.T, c.Dir, slices.Concat(c.Env, env), c.stdin}
}

// Input returns the checkout with this on each command's standard input.
func (c *Checkout) Input(stdin string) *Checkout { return &Checkout{c.T, c.Dir, c.Env, []byte(stdin)} }

// Command returns a program that is set to run here.
func (c *Checkout) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin = c.Dir, bytes.NewReader(c.stdin)
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true", "LC_ALL=C",
	}, c.Env...)
	return cmd
}

// Run runs a program, and returns all that it printed.
func (c *Checkout) Run(program string, args ...string) (string, error) {
	out, err := c.Command(program, args...).CombinedOutput()
	return string(out), err
}

// Try runs git, and returns all that it printed.
func (c *Checkout) Try(args ...string) (string, error) { return c.Run("git", args...) }

// Bytes runs git, which must succeed, and returns its standard output.
func (c *Checkout) Bytes(args ...string) []byte {
	c.T.Helper()
	var stderr bytes.Buffer
	cmd := c.Command("git", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(c.T, err, "git %s\n%s%s", strings.Join(args, " "), out, &stderr)
	return out
}

// Git is Bytes as text, less the last newlines.
func (c *Checkout) Git(args ...string) string {
	c.T.Helper()
	return strings.TrimRight(string(c.Bytes(args...)), "\n")
}

// Shell runs a command line, which must succeed.
func (c *Checkout) Shell(line string) string {
	c.T.Helper()
	out, err := c.Run("sh", "-c", line)
	require.NoError(c.T, err, "%s\n%s", line, out)
	return out
}

// Head returns the id of HEAD.
func (c *Checkout) Head() string {
	c.T.Helper()
	return c.Git("rev-parse", "HEAD")
}

// Write writes a file of the work tree.
func (c *Checkout) Write(name, content string) {
	c.T.Helper()
	path := filepath.Join(c.Dir, name)
	require.NoError(c.T, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(c.T, os.WriteFile(path, []byte(content), 0o600))
}

// CommitFile commits a file, and returns the commit's id.
func (c *Checkout) CommitFile(name, content, message string, flags ...string) string {
	c.T.Helper()
	c.Write(name, content)
	c.Git("add", "--", name)
	c.Git(append([]string{"commit", "-q", "-m", message}, flags...)...)
	return c.Head()
}

// Commit commits a new file that is named after the message's first word.
func (c *Checkout) Commit(message string, flags ...string) string {
	c.T.Helper()
	return c.CommitFile(fmt.Sprintf("%.20s.txt", strings.Fields(message)[0]), message+"\n", message, flags...)
}

// Object stores any bytes as an object, and returns its id.
func (c *Checkout) Object(kind, content string) string {
	c.T.Helper()
	return c.Input(content).Git("hash-object", "-w", "--literally", "-t", kind, "--stdin")
}
