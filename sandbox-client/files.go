package sandboxclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// checkRegular fails if the path leads to something that is not a regular file,
// such as a device or a FIFO. Setup calls it before every write. Both git and
// writeFile write by renaming a new file over the old one, and git follows links
// first, so root could replace the null device for the whole machine.
func checkRegular(path string) error {
	if isSpecial(path) {
		return fmt.Errorf(
			"skipped %s, which is not a regular file, and stopped; move it away and run setup again", path)
	}
	return nil
}

// isSpecial reports whether the path, with links followed, exists and is not a regular file.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

// readRegular returns a regular file's text, and "" for anything else: reading a FIFO or a device may never end.
func readRegular(path string) string {
	if isSpecial(path) {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// globalConfigPath returns the file that `git config --global` would write, or "" if there is none.
func globalConfigPath(ctx context.Context) string {
	if path, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		// git moves to the top of the work tree before it opens the file.
		up, _ := runGit(ctx, "rev-parse", "--show-cdup")
		return "./" + up + path
	}
	userHome, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	usual := filepath.Join(userHome, ".gitconfig")
	xdg := filepath.Join(userHome, ".config", "git", "config")
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		xdg = filepath.Join(dir, "git", "config")
	}
	if !leadsSomewhere(usual) && leadsSomewhere(xdg) {
		return xdg
	}
	return usual
}

// leadsSomewhere is like exists, but false for a dangling link.
func leadsSomewhere(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// editConfig runs `git config` with arguments that change this file.
func editConfig(ctx context.Context, path string, args ...string) error {
	if err := checkRegular(path); err != nil {
		return err
	}
	_, err := runGit(ctx, append([]string{"config", "--file", path}, args...)...)
	return err
}

// unsetConfig removes the values of a key that match a pattern, if the file has any.
func unsetConfig(ctx context.Context, path, key, pattern string) error {
	const noSuchValue = 5
	if readRegular(path) == "" {
		return nil
	}
	err := editConfig(ctx, path, "--unset-all", key, pattern)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSuchValue {
		return nil
	}
	return err
}

// entry is one setting in a git config file.
type entry struct{ section, subsection, key, value string }

func writeConfig(path string, entries []entry) error {
	return writeFile(path, configText(entries), 0o600)
}

func configText(entries []entry) string {
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
	}
	var text strings.Builder
	for _, e := range entries {
		if e.subsection != "" {
			e.section += " " + quote(e.subsection)
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", e.section, e.key, quote(e.value))
	}
	return text.String()
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, string(text), 0o600)
}

// writeFile replaces a file atomically, since git may be reading or running it.
func writeFile(path, text string, mode fs.FileMode) error {
	if err := checkRegular(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".gitdoor-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
