package gitcmd_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
)

func TestGitSeesOnlyTheConfigThatItIsGiven(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = Home\n"), 0o600))
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_PARAMETERS", "'user.name=Environment'")
	list := gitcmd.Command{
		Dir:    home,
		Args:   []string{"config", "--get-all", "user.name"},
		Config: []gitcmd.Setting{{Key: "user.name", Value: "It's $(given)"}},
	}
	names, err := list.Output(t.Context())
	require.NoError(t, err)
	require.Equal(t, "It's $(given)", names)
}

func TestAFailureQuotesGit(t *testing.T) {
	err := gitcmd.Command{Dir: t.TempDir(), Args: []string{"rev-parse", "HEAD"}}.Run(t.Context())
	require.ErrorContains(t, err, "git rev-parse")
	require.ErrorContains(t, err, "not a git repository")
}

// Had the helper lived on, it would hold git's output open, and Output would wait for it.
func TestAContextEndsGitAndItsHelpers(t *testing.T) {
	tooLate := errors.New("too late")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 100*time.Millisecond, tooLate)
	defer cancel()
	nap := gitcmd.Command{
		Dir:    t.TempDir(),
		Args:   []string{"nap"},
		Config: []gitcmd.Setting{{Key: "alias.nap", Value: "!sleep 20; echo awake"}},
	}
	said, err := nap.Output(ctx)
	require.ErrorIs(t, err, tooLate)
	require.Empty(t, said)
}
