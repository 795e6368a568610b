package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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
	home := runHome(dir)
	if err := os.WriteFile(home.gitConfig(), []byte(includeUsersGitConfig()), 0o600); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return home, nil
}

func (h runHome) gitConfig() string { return filepath.Join(string(h), "gitconfig") }
func (h runHome) setupDir() string  { return filepath.Join(string(h), "gitdoor") }

// includeUsersGitConfig returns a config that includes the files which git would have read.
func includeUsersGitConfig() string {
	var paths []string
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		paths = append(paths, filepath.Join(dir, "git", "config"))
	} else if os.Getenv("HOME") != "" {
		paths = append(paths, "~/.config/git/config")
	}
	if os.Getenv("HOME") != "" {
		paths = append(paths, "~/.gitconfig") // git expands it, so this follows a test that sets its own HOME
	}
	if path, isSet := os.LookupEnv("GIT_CONFIG_GLOBAL"); isSet {
		paths = nil
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			paths = []string{absolute}
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text strings.Builder
	for _, path := range paths {
		fmt.Fprintf(&text, "[include]\n\tpath = \"%s\"\n", escape.Replace(path))
	}
	return text.String()
}

func (h runHome) env() []string {
	return []string{
		"GIT_CONFIG_GLOBAL=" + h.gitConfig(),
		"GH_CONFIG_DIR=" + filepath.Join(string(h), "gh"),
		sandboxclient.EnvHome + "=" + h.setupDir(),
	}
}

// remove first undoes any setup, which stops gh's relay and takes the hook out of the user's checkouts.
func (h runHome) remove(ctx context.Context) error {
	return errors.Join(sandboxclient.UndoHome(ctx, h.setupDir()), os.RemoveAll(string(h)))
}
