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

var includeLine = regexp.MustCompile(`^\s*path = "?(.*?)"?\s*$`)

// setIncludes takes the includes that are ours out of a git config, and ends it with these, whose settings
// then beat its own. `git config` could not: it adds to a section that is there, and leaves empty ones behind.
func setIncludes(config string, isOurs func(path string) bool, paths ...string) error {
	return editLocked(config, func(text string) string {
		text = withoutIncludes(text, isOurs)
		if len(paths) > 0 && text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		for _, path := range paths {
			text += configText([]entry{{"include", "", "path", path}})
		}
		return text
	})
}

// includesOf returns the paths that a git config includes in the form that setIncludes writes, in order.
func includesOf(config string) []string {
	var paths []string
	withoutIncludes(readRegular(config), func(path string) bool {
		paths = append(paths, path)
		return false
	})
	return paths
}

func withoutIncludes(text string, isOurs func(path string) bool) string {
	const header = "[include]\n"
	unescape := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
	var kept []string
	for _, section := range splitSections(text) {
		if section[0] != header {
			kept = append(kept, section...)
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(section), func(line string) bool {
			match := includeLine.FindStringSubmatch(line)
			return match != nil && isOurs(unescape.Replace(match[1]))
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

var repoConfigPath = regexp.MustCompile(`/` + reposDir + `/[0-9]+\.config$`)

func (in installer) isUserConfig(path string) bool {
	return path == filepath.Join(in.home, userConfigFile)
}

// isCheckoutInclude reports whether setup, with this home or an earlier one, put this include into a repository.
func (in installer) isCheckoutInclude(path string) bool {
	inAHome := filepath.Dir(path) == in.home || filepath.Base(filepath.Dir(path)) == "gitdoor"
	isRunConfig := inAHome && filepath.Base(path) == runConfigFile
	isHooksInclude := path == hooksIncludeFile || path == huskyInclude
	return isRunConfig || isHooksInclude || repoConfigPath.MatchString(path)
}
