package sandboxclient

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	// checkoutsDir, in the home, has a note for each checkout that was changed, so that Undo finds it.
	checkoutsDir = "checkouts"
	// ledgerFile, in a git directory, says what Undo must do there. It moves with the checkout.
	ledgerFile = "gitdoor.json"
)

var checkoutFileName = regexp.MustCompile(`^[0-9a-f]{64}\.json$`)

type checkoutNote struct {
	GitDir string `json:"git_dir"`
}

type ledger struct {
	GitDir    string               `json:"git_dir"`             // where it was last noted
	Refspecs  map[string][]refspec `json:"refspecs,omitempty"`  // that were added, by home
	Displaced []displacedSetup     `json:"displaced,omitempty"` // oldest first
}

// displacedSetup is what a setup with another home had put into the checkout.
type displacedSetup struct {
	Home         string            `json:"home"`
	Includes     []string          `json:"includes"`
	HooksInclude string            `json:"hooks_include"`
	HookLines    map[string]string `json:"hook_lines"` // by the hook's name
}

func readLedger(gitDir string) (ledger, error) {
	l := ledger{Refspecs: map[string][]refspec{}}
	err := readJSON(filepath.Join(gitDir, ledgerFile), &l)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	return l, err
}

func (in installer) notePath(gitDir string) string {
	return filepath.Join(in.home, checkoutsDir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(gitDir))))
}

// noteCheckout records that a checkout is about to be changed, with any other setup that it has now.
func (in installer) noteCheckout(gitDir string, added ...refspec) error {
	l, err := readLedger(gitDir)
	if err != nil {
		return err
	}
	if err := writeJSON(in.notePath(gitDir), checkoutNote{gitDir}); err != nil {
		return err
	}
	if wasMoved := l.GitDir != "" && !exists(l.GitDir); wasMoved {
		if err := os.RemoveAll(in.notePath(l.GitDir)); err != nil {
			return err
		}
	}
	l.GitDir = gitDir
	l.Refspecs[in.home] = append(l.Refspecs[in.home], added...)
	if other := in.otherHolder(gitDir); other != "" {
		l.Displaced = append(l.without(other), in.readSetup(gitDir, other))
	}
	return writeJSON(filepath.Join(gitDir, ledgerFile), l)
}

// without returns the displaced setups that still stand, but for this home's.
func (l ledger) without(home string) []displacedSetup {
	return slices.DeleteFunc(slices.Clone(l.Displaced), func(d displacedSetup) bool {
		return d.Home == home || !exists(d.Home, runFile)
	})
}

// otherHolder returns the home of the setup that the checkout has now, if that is another and still stands.
func (in installer) otherHolder(gitDir string) string {
	for _, path := range slices.Backward(includesOf(filepath.Join(gitDir, "config"))) {
		if path == in.runConfig() {
			return ""
		}
		if isSetupsFile(path) {
			return filepath.Dir(path)
		}
	}
	return ""
}

func (in installer) readSetup(gitDir, home string) displacedSetup {
	isUsers := func(path string) bool { return !in.isCheckoutInclude(path) }
	d := displacedSetup{
		Home:         home,
		Includes:     slices.DeleteFunc(includesOf(filepath.Join(gitDir, "config")), isUsers),
		HooksInclude: readRegular(filepath.Join(gitDir, hooksIncludeFile)),
		HookLines:    map[string]string{},
	}
	for _, name := range messageHooks {
		d.HookLines[name] = markedLine.FindString(readRegular(runningHook(filepath.Join(gitDir, "hooks", name))))
	}
	return d
}

// restore gives a checkout back to the setup that this one displaced.
func (in installer) restore(gitDir string, d displacedSetup) error {
	failures := []error{
		setIncludes(filepath.Join(gitDir, "config"), in.isCheckoutInclude, d.Includes...),
		writeFile(filepath.Join(gitDir, hooksIncludeFile), d.HooksInclude, 0o600),
	}
	for name, line := range d.HookLines {
		path := runningHook(filepath.Join(gitDir, "hooks", name))
		if line == "" {
			failures = append(failures, removeHook(path))
		} else if hasHookLine(path) {
			script := markedLine.ReplaceAllLiteralString(readRegular(path), line)
			failures = append(failures, writeFile(path, script, hookMode(path)))
		}
	}
	return errors.Join(failures...)
}
