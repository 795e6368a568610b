package sandboxclient_test

import (
	"debug/elf"
	"errors"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

const (
	tool        = "gitdoor-sandbox"
	toolPackage = "github.com/gitdoor/gitdoor/cmd/gitdoor-sandbox"
	vendorLine  = "Co-Authored-By: Coder <noreply@vendor.example>"
	ivy         = "ivy-dev <4242+ivy-dev@users.noreply.github.com>"
)

func TestMain(m *testing.M) { doortest.RunWithSandboxTool(m) }

// exits requires the program to end with this status, and returns what it printed.
func exits(status int, c *doortest.Checkout, args ...string) string {
	c.T.Helper()
	out, err := c.Run(tool, args...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		require.Equal(c.T, status, failure.ExitCode(), out)
	} else {
		require.NoError(c.T, err)
		require.Zero(c.T, status, out)
	}
	return out
}

func do(s *doortest.Sandbox, args ...string) string {
	s.T.Helper()
	return exits(0, s.Checkout, args...)
}

// withoutEnv returns the checkout with nothing but its home.
func withoutEnv(c *doortest.Checkout) *doortest.Checkout {
	return &doortest.Checkout{T: c.T, Dir: c.Dir, Env: c.Env[:1:1]}
}

func TestProgramIsStaticAndCannotMintTokens(t *testing.T) {
	t.Parallel()
	packages, err := exec.Command("go", "list", "-deps", toolPackage).Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "gitdoor/sandbox-client")
	for _, name := range []string{"githubapp", "ghinstallation", "go-github", "jwt", "store", "sqlite", "pgx"} {
		assert.NotContains(t, string(packages), name)
	}
	if runtime.GOOS == "linux" {
		path, err := exec.LookPath(tool)
		require.NoError(t, err)
		program, err := elf.Open(path)
		require.NoError(t, err)
		defer program.Close()
		assert.Nil(t, program.Section(".interp"))
	}
}

func TestStatusAndBadUse(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	out := do(s, "status")
	for _, want := range []string{string(s.ID), "slack:UIVY", ivy, "only the branch w of acme/api", "not installed"} {
		assert.Contains(t, out, want)
	}
	assert.NotContains(t, out+do(s, "status", "--json"), s.Token)
	assert.Contains(t, do(s, "help"), "sync")
	assert.Regexp(t, `^gitdoor-sandbox \S+\n$`, do(s, "version"))
	assert.Contains(t, exits(2, withoutEnv(s.Checkout), "check"), "GITDOOR_TOKEN")
	assert.Contains(t, exits(2, s.With("GITDOOR_TOKEN=gdr_wrong"), "fix"), "unauthenticated")
	assert.Contains(t, exits(2, w.NewCheckout(s.Env), "check"), "not a git repository")
	s.End()
	assert.Contains(t, exits(2, s.Checkout, "check"), "run-ended")
}
