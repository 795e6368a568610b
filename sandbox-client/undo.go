package sandboxclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/lists"
)

// changesFile, in the home, has a line for each change that Undo must reverse. Several clones may append at once.
const changesFile = "changes.jsonl"

type change struct {
	Kind   changeKind `json:"kind"`
	Path   string     `json:"path"`
	GitDir string     `json:"git_dir,omitempty"` // of the checkout that was changed
	Keys   []string   `json:"keys,omitempty"`    // that lead to a value in gh's config
}

type changeKind string

const (
	created  changeKind = "created"  // a file or directory that was missing, and goes if it is empty
	written  changeKind = "written"  // a file or directory of setup's own
	included changeKind = "included" // a git config that names files in the home
	hooked   changeKind = "hooked"   // a script that has hookLine
	setForGH changeKind = "gh"       // a value in a config of gh's
)

// note records a change before it is made, with the files and directories that it will create.
func (in installer) note(c change) error {
	changes := []change{c}
	for path := c.Path; !exists(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
		changes = append(changes, change{Kind: created, Path: path})
	}
	log := in.path(changesFile)
	if err := errors.Join(checkRegular(log), os.MkdirAll(in.home, 0o700)); err != nil {
		return err
	}
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	noted := readRegular(log)
	for _, c := range changes {
		line, _ := json.Marshal(c) // it has only strings
		if !strings.Contains(noted, string(line)) {
			_, writeErr := file.Write(append(line, '\n'))
			err = errors.Join(err, writeErr)
		}
	}
	return errors.Join(err, file.Close())
}

func (in installer) changes() []change {
	var changes []change
	for line := range strings.Lines(readRegular(in.path(changesFile))) {
		var c change
		if json.Unmarshal([]byte(line), &c) == nil { // if a line was cut short, its change was not made
			changes = append(changes, c)
		}
	}
	return changes
}

// write writes a file of setup's own. The home may hold the user's files too, so Undo does not remove it whole.
func (in installer) write(path, text string) error {
	if err := in.note(change{Kind: written, Path: path}); err != nil {
		return err
	}
	return writeFile(path, text, 0o600)
}

// Undo takes away all that [Sandbox.Setup] did: in the user's home, in gh's config, in
// the checkouts that it or the hook changed, and in the current one. It needs no door.
func Undo(ctx context.Context, out io.Writer) error {
	in, err := newInstaller()
	if err != nil {
		return err
	}
	changes := in.changes()
	for _, c := range changes {
		if c.Kind == included && c.GitDir != "" && !exists(c.GitDir) {
			fmt.Fprintf(out, "gitdoor: %q is gone; if it was moved, run `gitdoor-sandbox setup --undo` there\n", c.GitDir)
		}
	}
	if gitDir, err := commonGitDir(ctx); err == nil { // it may have been moved or copied here
		changes = append(changes, change{Kind: included, Path: filepath.Join(gitDir, "config")})
		for _, event := range []string{beforeEditor, afterEditor, joinEvent} {
			changes = append(changes, change{Kind: hooked, Path: hookFile(ctx, gitDir, event), GitDir: gitDir})
		}
	}
	if err := in.undo(ctx, changes); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "gitdoor: setup is undone")
	return err
}

// rejectToken has git's other credential helpers forget the token. git hands it to any that was set after setup's.
func rejectToken(ctx context.Context, door string, changes []change) {
	dirs := []string{""}
	for _, c := range changes {
		dirs = lists.AppendNew(dirs, c.GitDir)
	}
	for _, dir := range dirs {
		credential := strings.NewReader("url=" + door + "\nusername=" + credentialUser + "\n")
		_, _ = git{dir: dir, stdin: credential}.run(ctx, "credential", "reject") // the checkout may be gone
	}
}

// undo can be run again after a failure.
func (in installer) undo(ctx context.Context, changes []change) error {
	stored, _ := readCredential(in.home) // there may be none
	failures := []error{in.stopGHRelay(ctx), restoreGH(changes)}
	for _, c := range changes {
		switch c.Kind {
		case written:
			failures = append(failures, os.RemoveAll(c.Path))
		case included:
			failures = append(failures, setEntries(c.Path, in.isOwnPath))
		case hooked:
			failures = append(failures, in.removeHookLine(c.Path))
		}
	}
	if stored.URL != "" {
		rejectToken(ctx, stored.URL, changes)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if err := os.RemoveAll(in.path(changesFile)); err != nil {
		return err
	}
	slices.SortFunc(changes, func(a, b change) int { return len(b.Path) - len(a.Path) })
	for _, c := range changes {
		if c.Kind == created && readRegular(c.Path) == "" && !isSymlink(c.Path) {
			_ = os.Remove(c.Path) // a directory that holds something stays
		}
	}
	return nil
}
