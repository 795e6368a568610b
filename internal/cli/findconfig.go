package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/agent/confine"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
)

const (
	envConfig     = "GITDOOR_CONFIG"
	defaultConfig = "gitdoor.yaml"
	configUsage   = "the config `file` (default $" + envConfig + ", ./" + defaultConfig +
		" unless git tracks it, or ~/.gitdoor/" + defaultConfig + ")"
)

var errNoConfig = errors.New("there is no config; make one with gitdoor init, or name one with --config")

// configFlag adds --config, and fills path in by the time the command runs.
func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "config", "", configUsage)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			*path = findConfig(cmd, os.Getenv)
		}
		if *path == "" {
			return errNoConfig
		}
		return nil
	}
}

// findConfig returns the config of a command that has no --config, or "" if there is none.
func findConfig(cmd *cobra.Command, getenv func(string) string) string {
	if named := getenv(envConfig); named != "" {
		return named
	}
	if exists(defaultConfig) {
		if !isOthersWork(cmd.Context()) {
			return defaultConfig
		}
		note(cmd, "passing over ./%s, since anyone may have put it in this checkout; to use it, add --config %[1]s",
			defaultConfig)
	}
	return ownConfig()
}

// ownConfig returns the config that gitdoor init wrote, or "".
func ownConfig() string {
	own, err := ownDir()
	if path := filepath.Join(own, defaultConfig); err == nil && exists(path) {
		return path
	}
	return ""
}

// ownDir holds the user's own config, with its key and data, and the workspaces of their agents.
func ownDir() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".gitdoor"), err
}

func workspacesDir() (string, error) {
	own, err := ownDir()
	return filepath.Join(own, "work"), err
}

// isOthersWork reports whether ./gitdoor.yaml came with a checkout, or is in an agent's workspace.
// A config says where keys are sent, and can read any variable.
func isOthersWork(ctx context.Context) bool {
	workspaces, _ := workspacesDir() // with no home there is no workspace
	workspaces, _ = filepath.EvalSymlinks(workspaces)
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here)
	if workspaces != "" && confine.Holds(workspaces, here) {
		return true
	}
	tracked, _ := gitcmd.Command{ // git fails outside a checkout
		Args:   []string{"ls-files", "--", ":(icase)" + defaultConfig},
		Config: []gitcmd.Setting{{Key: "core.fsmonitor", Value: "false"}, {Key: "safe.directory", Value: "*"}},
	}.Output(ctx)
	return tracked != ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
