package sandboxclient

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// pathLine matches a setting that names a file, as setEntries writes it.
var pathLine = regexp.MustCompile(`^\s*(?:path|templateDir) = "?(.*?)"?\s*$`)

// setEntries takes the settings that name a file of ours out of a git config, and ends it with these, which
// then beat its own. `git config` could not: it adds to a section that is there, and leaves empty ones behind.
func setEntries(config string, isOurs func(path string) bool, entries ...entry) error {
	return editLocked(config, func(text string) string {
		text = withoutPaths(text, isOurs)
		if len(entries) > 0 && text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		return text + configText(entries)
	})
}

// namesPath reports whether a git config has a setting that names such a file.
func namesPath(config string, matches func(path string) bool) bool {
	text := readRegular(config)
	return withoutPaths(text, matches) != text
}

func withoutPaths(text string, matches func(path string) bool) string {
	unescape := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
	var kept []string
	for _, section := range splitSections(text) {
		rest := slices.DeleteFunc(slices.Clone(section), func(line string) bool {
			match := pathLine.FindStringSubmatch(line)
			return match != nil && matches(unescape.Replace(match[1]))
		})
		wasEmptied := len(rest) == 1 && len(section) > 1
		if !wasEmptied {
			kept = append(kept, rest...)
		}
	}
	return strings.Join(kept, "")
}

// splitSections returns a config's lines, each section's with its header first.
func splitSections(text string) [][]string {
	var sections [][]string
	for line := range strings.Lines(text) {
		if sections == nil || strings.HasPrefix(strings.TrimSpace(line), "[") {
			sections = append(sections, nil)
		}
		last := len(sections) - 1
		sections[last] = append(sections[last], line)
	}
	return sections
}

// editLocked changes a config as git does: behind any link, and under a lock file that then takes its place.
func editLocked(path string, edit func(text string) string) error {
	if err := checkRegular(path); err != nil {
		return err
	}
	if text := readRegular(path); edit(text) == text {
		return nil
	}
	path = followLinks(path)
	lock, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	if err := cmp.Or(writeEdited(lock, path, edit), lock.Close()); err != nil {
		return errors.Join(err, os.Remove(lock.Name()))
	}
	return os.Rename(lock.Name(), path)
}

// followLinks returns the file that a path leads to, which need not exist yet.
func followLinks(path string) string {
	const maxLinks = 5 // as in git
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target
		}
		path = target
	}
	return path
}

func writeEdited(to *os.File, path string, edit func(text string) string) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		if err := to.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
	}
	_, err = to.WriteString(edit(string(text)))
	return err
}

// isOwnPath reports whether this setup would name the path in a git config.
func (in installer) isOwnPath(path string) bool {
	return path == in.path(runConfigFile) || path == in.path(templateDir) || filepath.Dir(path) == in.path(checkoutsDir)
}
