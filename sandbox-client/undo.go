package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// changesFile, in the home, is what Undo needs to know of the changes outside it.
const changesFile = "changes.json"

type changes struct {
	GlobalConfigs []string  `json:"global_configs,omitempty"` // git's, which include ours
	Created       []string  `json:"created,omitempty"`        // files and directories, each before its parent
	GH            ghChanges `json:"gh,omitzero"`
}

func (in installer) readChanges() (changes, error) {
	var c changes
	err := readJSON(filepath.Join(in.home, changesFile), &c)
	if errors.Is(err, fs.ErrNotExist) {
		return changes{}, nil
	}
	return c, err
}

// note records a change, before it is made.
func (in installer) note(edit func(*changes)) error {
	c, err := in.readChanges()
	if err != nil {
		return err
	}
	c.willCreate(in.home)
	edit(&c)
	return writeJSON(filepath.Join(in.home, changesFile), c)
}

// willCreate notes the path and its parents, as far as they are missing.
func (c *changes) willCreate(path string) {
	for ; !exists(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
		if !slices.Contains(c.Created, path) {
			c.Created = append(c.Created, path)
		}
	}
}

// Undo takes away all that [Sandbox.Setup] did: in the user's home, in gh's config, in
// the checkouts that it or the hook changed, and in the current one. It needs no door.
func Undo(ctx context.Context, out io.Writer) error {
	dir, err := home()
	if err != nil {
		return err
	}
	in := installer{home: dir}
	if gitDir, err := commonGitDir(ctx); err == nil {
		if err := in.uninstall(ctx, gitDir); err != nil {
			return err
		}
	}
	if err := in.excludeGlobally(globalConfigPath(ctx)); err != nil {
		return err
	}
	if err := in.noteUnrecordedSetup(); err != nil {
		return err
	}
	said := "gitdoor: setup is undone\n"
	for _, path := range filesLike(filepath.Join(dir, checkoutsDir), checkoutFileName) {
		var note checkoutNote
		if readJSON(path, &note) == nil && !exists(note.GitDir) {
			said += fmt.Sprintf("gitdoor: %q is gone; if it was moved, run `gitdoor-sandbox setup --undo` there\n",
				note.GitDir)
		}
	}
	if err := UndoHome(ctx, dir); err != nil {
		return err
	}
	_, err = io.WriteString(out, said)
	return err
}

// noteUnrecordedSetup notes what a setup changes, if one has run here that kept no notes, as earlier releases did not.
func (in installer) noteUnrecordedSetup() error {
	if !exists(in.home, credentialFile) || exists(in.home, changesFile) {
		return nil
	}
	stored, err := readCredential(in.home)
	if err != nil {
		return err
	}
	dir, err := ghConfigDir()
	if err != nil {
		return err
	}
	host, _ := api.GHHost(stored.URL)
	return in.note(func(c *changes) {
		c.GH = ghChanges{Dir: dir, Doors: []string{host}}
		c.Created = []string{filepath.Join(in.home, templateDirName)}
	})
}

// UndoHome is Undo for a setup that ran with GITDOOR_HOME set to this directory. After a failure it can be run again.
func UndoHome(ctx context.Context, dir string) error {
	in := installer{home: dir}
	c, err := in.readChanges()
	if err != nil {
		return err
	}
	failures := []error{in.undoGH(ctx, c.GH)}
	for _, global := range c.GlobalConfigs {
		failures = append(failures, in.excludeGlobally(global))
	}
	checkouts := filesLike(filepath.Join(dir, checkoutsDir), checkoutFileName)
	for _, path := range checkouts {
		var checkout checkoutNote
		if err := readJSON(path, &checkout); err != nil {
			return err
		}
		failures = append(failures, in.uninstall(ctx, checkout.GitDir))
	}
	ours := in.ownFiles(c)
	if errors.Join(failures...) == nil {
		ours = slices.Concat(ours, checkouts, []string{filepath.Join(dir, changesFile)})
	}
	for _, path := range ours {
		failures = append(failures, os.RemoveAll(path))
	}
	ownDirs := []string{dir, in.relayDir(), filepath.Join(dir, reposDir), filepath.Join(dir, checkoutsDir)}
	created := slices.Concat(c.Created, ownDirs, []string{filepath.Join(dir, visitsDir)})
	slices.SortFunc(created, func(a, b string) int { return len(b) - len(a) })
	for _, path := range created {
		removeIfEmpty(path)
	}
	return errors.Join(failures...)
}

// ownFiles returns what setup wrote in its home. That may hold files of the user's too, so it is not removed whole.
func (in installer) ownFiles(c changes) []string {
	paths := filesLike(filepath.Join(in.home, reposDir), repoFileName)
	paths = append(paths, filesLike(filepath.Join(in.home, visitsDir), visitFileName)...)
	for _, name := range []string{
		credentialFile, runFile, runConfigFile, userConfigFile, hooksConfigFile, signersFile, signingKeyFile,
		visitsConfigFile,
		"signing.config", // of earlier releases
	} {
		paths = append(paths, filepath.Join(in.home, name))
	}
	for _, name := range slices.Concat(clientHooks, messageHooks, frequentHooks) {
		if path := filepath.Join(in.relayDir(), name); strings.Contains(readRegular(path), relayMark) {
			paths = append(paths, path)
		}
	}
	if template := filepath.Join(in.home, templateDirName); slices.Contains(c.Created, template) {
		paths = append(paths, template)
	}
	return paths
}

// filesLike returns the paths of a directory's files whose names match. A directory that is missing has none.
func filesLike(dir string, name *regexp.Regexp) []string {
	files, _ := os.ReadDir(dir)
	var paths []string
	for _, file := range files {
		if name.MatchString(file.Name()) {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	return paths
}

func removeIfEmpty(path string) {
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	isEmptyFile := info.Mode().IsRegular() && info.Size() == 0
	if isEmptyFile || info.IsDir() {
		_ = os.Remove(path) // a directory that holds something stays
	}
}

func (in installer) excludeGlobally(global string) error {
	if isSpecial(global) { // setup skipped it
		return nil
	}
	return setIncludes(global, in.isUserConfig)
}

// uninstall takes this setup out of a git directory, which may be gone by now. Any other that stands keeps it.
func (in installer) uninstall(ctx context.Context, gitDir string) error {
	l, err := readLedger(gitDir)
	if err != nil {
		return err
	}
	for home, added := range l.Refspecs {
		if home != in.home && exists(home, runFile) {
			continue
		}
		for _, r := range added {
			if err := unsetConfig(ctx, filepath.Join(gitDir, "config"), r.key(), exactly(r.Value)); err != nil {
				return err
			}
		}
		delete(l.Refspecs, home)
	}
	l.Displaced = l.without(in.home)
	if in.otherHolder(gitDir) == "" {
		last := len(l.Displaced) - 1
		if last < 0 {
			return in.removeSetup(gitDir)
		}
		if err := in.restore(gitDir, l.Displaced[last]); err != nil {
			return err
		}
		l.Displaced = l.Displaced[:last]
	}
	if !exists(gitDir, ledgerFile) {
		return nil
	}
	return writeJSON(filepath.Join(gitDir, ledgerFile), l)
}

// removeSetup takes the hooks and the settings out of a git directory.
func (in installer) removeSetup(gitDir string) error {
	failures := []error{setIncludes(filepath.Join(gitDir, "config"), in.isCheckoutInclude)}
	for _, name := range []string{hooksIncludeFile, ledgerFile} {
		failures = append(failures, os.RemoveAll(filepath.Join(gitDir, name)))
	}
	for _, name := range append(slices.Clone(messageHooks), joinHook) {
		path := filepath.Join(gitDir, "hooks", name)
		failures = append(failures, removeHook(path), removeHook(path+preCommitSuffix))
	}
	removeIfEmpty(filepath.Join(gitDir, "hooks.own"))
	return errors.Join(failures...)
}

func exactly(value string) string { return "^" + regexp.QuoteMeta(value) + "$" }

// removeHook is the reverse of addHook.
func removeHook(path string) error {
	if isSymlink(path) || !hasHookLine(path) {
		return nil
	}
	script := markedLine.ReplaceAllString(readRegular(path), "")
	if script != emptyScript && script != emptyScript+callAside(path) {
		return writeFile(path, script, hookMode(path))
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	aside := asidePath(path)
	if !exists(aside) {
		return nil
	}
	if err := os.Rename(aside, path); err != nil {
		return err
	}
	if target, err := os.Readlink(path); err == nil && !filepath.IsAbs(target) {
		return relink(strings.TrimPrefix(target, fromAside), path)
	}
	return nil
}
