package workspace

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// armed is all in a git directory that can make git start a program, or lead it to a file elsewhere.
var armed = []string{
	"config", "config.worktree", "commondir", "gitdir", "hooks", "remotes", "branches",
	"rebase-merge", "rebase-apply", "sequencer",
}

// harmless overrules those settings of the user that may name a program in the checkout.
const harmless = "[core]\n\thooksPath = /dev/null\n\tfsmonitor = false\n"

// disarm makes it safe to run git anywhere in the workspace, as a shell's prompt does unasked. It renames what
// is armed, since a directory that only looks like git's may be work. It removes the credentials from the home,
// and reports whether there is another repository than the clone, or a file beside it or loose in the home.
func (w *Workspace) disarm(credentials []string) (hasOtherWork bool, err error) {
	root, err := os.OpenRoot(w.Dir)
	if err != nil {
		return false, err
	}
	defer root.Close()
	d := disarming{root: root}
	d.walk(".")
	for _, name := range credentials {
		_ = root.RemoveAll(path.Join("home", name)) // this fails for a link that leads out, which holds nothing
	}
	return d.hasOtherWork, errors.Join(d.failures...)
}

type disarming struct {
	root         *os.Root
	hasOtherWork bool
	failures     []error
}

// walk follows no link. It opens each directory to its owner, so that none can hide, or resist removal.
func (d *disarming) walk(dir string) {
	if err := d.root.Chmod(dir, 0o700); err != nil {
		d.failures = append(d.failures, err)
		return
	}
	files, err := d.list(dir)
	d.failures = append(d.failures, err)
	has := func(name string) bool {
		return slices.ContainsFunc(files, func(file fs.DirEntry) bool { return file.Name() == name })
	}
	isGitDir := has("HEAD") && (has("objects") || has("commondir"))
	isCache := strings.HasPrefix(dir, "home/.")
	isOtherCheckout := has(".git") && dir != "clone"
	isOtherGitDir := isGitDir && !strings.HasPrefix(dir, "clone/")
	if (isOtherCheckout || isOtherGitDir) && !isCache {
		d.hasOtherWork = true
	}
	for _, file := range files {
		name := path.Join(dir, file.Name())
		isLooseInHome := dir == "home" && !strings.HasPrefix(file.Name(), ".") && hasContent(file)
		if file.IsDir() {
			d.walk(name)
		} else if isLooseInHome || strings.HasPrefix(name, "beside/") {
			d.hasOtherWork = true
		}
		leadsElsewhere := file.Name() == ".git" && !file.IsDir()
		if leadsElsewhere || isGitDir && slices.Contains(armed, file.Name()) {
			d.failures = append(d.failures, d.root.Rename(name, name+".disarmed-"+strings.ToLower(rand.Text()[:6])))
		}
	}
	if isGitDir {
		d.failures = append(d.failures, d.root.WriteFile(path.Join(dir, "config"), []byte(harmless), 0o600))
	}
}

func (d *disarming) list(dir string) ([]fs.DirEntry, error) {
	file, err := d.root.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(-1)
}

// hasContent is false of what bubblewrap leaves where it has mounted a file or made a link.
func hasContent(file fs.DirEntry) bool {
	info, err := file.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}
