package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

const (
	envConfig     = "GITDOOR_CONFIG"
	defaultConfig = "gitdoor.yaml"
	configUsage   = "the config `file` (default $" + envConfig + ", ./" + defaultConfig +
		" outside a checkout, or ~/.gitdoor/" + defaultConfig + ")"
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
	own, err := ownDir()
	if exists(defaultConfig) {
		if !isOthersWork(own) {
			return defaultConfig
		}
		note(cmd, "passing over ./%s, since anyone may have put it in a checkout; to use it, add --config %[1]s",
			defaultConfig)
	}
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

func workspacesIn(own string) string { return filepath.Join(own, "work") }

// isOthersWork reports whether the working directory is in a checkout or an agent's workspace.
// A config says where keys are sent, and can read any variable.
func isOthersWork(own string) bool {
	workspaces, _ := os.Stat(workspacesIn(own))
	var below os.FileInfo
	for dir := "."; ; dir = filepath.Join(dir, "..") {
		info, err := os.Stat(dir)
		if err != nil {
			return false // git would look no further either
		}
		if os.SameFile(info, below) {
			return false // the root
		}
		if exists(filepath.Join(dir, ".git")) || os.SameFile(info, workspaces) {
			return true
		}
		below = info
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
