package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// runHome is a directory that takes whatever a command under run exec writes to the
// configs of git, gh and gitdoor-sandbox, in place of the user's home.
type runHome string

// newRunHome makes the directory in the user's home if it can. A clone that outlives the run may
// still name a config there, and in the shared temporary folder another user could then supply one.
func newRunHome() (runHome, error) {
	const pattern = ".gitdoor-run-"
	userHome, _ := os.UserHomeDir() // with none, MkdirTemp takes the temporary folder
	dir, err := os.MkdirTemp(userHome, pattern)
	if err != nil {
		dir, err = os.MkdirTemp("", pattern)
	}
	if err != nil {
		return "", fmt.Errorf("make a home for the run: %w", err)
	}
	return runHome(dir), nil
}

func (h runHome) setupDir() string { return filepath.Join(string(h), "gitdoor") }

// env fills the directory for the run, and returns the variables that lead there.
func (h runHome) env(ctx context.Context, lease api.Lease) ([]string, error) {
	env, err := sandboxclient.BorrowGitConfig(ctx, string(h), lease)
	if err != nil {
		return nil, err
	}
	count, _ := strconv.Atoi(lease.Env["GIT_CONFIG_COUNT"]) // with none, this setting is the first
	return append(env,
		"GH_CONFIG_DIR="+filepath.Join(string(h), "gh"),
		sandboxclient.EnvHome+"="+h.setupDir(),
		fmt.Sprintf("GIT_CONFIG_COUNT=%d", count+1),
		fmt.Sprintf("GIT_CONFIG_KEY_%d=include.path", count),
		fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, sandboxclient.VisitsConfig(h.setupDir())),
	), nil
}

// remove first undoes any setup, which stops gh's relay and takes the hook out of the command's clones.
func (h runHome) remove(ctx context.Context) error {
	return errors.Join(sandboxclient.UndoHome(ctx, h.setupDir()), os.RemoveAll(string(h)))
}
