package confine

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// View is the files that a box has. What it does not list is not there.
type View struct {
	home    string
	private []string         // with no link in them
	unshown []string         // likewise, but hidden only where nothing beneath them is needed
	entries map[string]entry // by their path in the box
	scanned map[string]bool  // the directories whose programs have been added
}

// Access is the option by which bubblewrap binds a file or directory.
type Access string

// The kinds of access.
const (
	ReadOnly Access = "--ro-bind"
	Writable Access = "--bind"
)

// entry is a bind or a symbolic link.
type entry struct {
	access Access // empty for a link
	source string // or the link's target
	asked  bool   // by the user, so that it may be a socket
}

// NewView returns a view of the system's programs, and of those on the PATH that getenv gives.
// The private files and directories stay hidden, whatever holds them.
func NewView(home string, private []string, getenv func(string) string) *View {
	v := &View{home: realPath(home), entries: map[string]entry{}, scanned: map[string]bool{}}
	for _, path := range slices.Concat(private, systemSettings) {
		v.private = append(v.private, realPath(path))
	}
	v.addSystem()
	v.addTools(getenv)
	return v
}

// Bind shows a file or directory of this machine at another path.
func (v *View) Bind(source, target string, access Access) {
	v.entries[target] = entry{access: access, source: source}
}

// Share shows a file or directory that the user has asked for, read-only and at its own path.
func (v *View) Share(path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	resolved := realPath(path)
	if Holds(resolved, v.home) {
		return fmt.Errorf("%s holds your home, and so your credentials; name only what the command needs", path)
	}
	if v.isPrivate(resolved) {
		return fmt.Errorf("%s is among the files that no command may see", path)
	}
	v.addLinks(path)
	v.entries[resolved] = entry{access: ReadOnly, source: resolved, asked: true}
	return nil
}

// add shows what is at a path, read-only, unless it is absent or must stay hidden.
func (v *View) add(path string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return
	}
	if v.isPrivate(resolved) || Holds(resolved, v.home) {
		return
	}
	v.addLinks(path)
	if _, listed := v.entries[resolved]; !listed {
		v.entries[resolved] = entry{access: ReadOnly, source: resolved}
	}
}

// addLinks adds each link on the way along a path that exists.
func (v *View) addLinks(path string) {
	dir := "/"
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(dir, name)
		target, err := os.Readlink(next)
		if err != nil {
			dir = next
			continue
		}
		v.entries[next] = entry{source: target}
		if !filepath.IsAbs(target) {
			target = dir + "/" + target
		}
		v.addLinks(target)
		dir = realPath(next)
	}
}

func (v *View) isPrivate(path string) bool {
	return slices.ContainsFunc(v.private, func(private string) bool { return Holds(private, path) })
}

// Holds reports whether a path is the directory, or is beneath it. Both must be clean.
func Holds(dir, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// realPath returns an absolute path with no links. One that does not exist stays as it is.
func realPath(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// arguments returns the view as bubblewrap's options, each directory before what is in it.
func (v *View) arguments() []string {
	var args []string
	for _, path := range slices.Sorted(maps.Keys(v.entries)) {
		e := v.entries[path]
		isThere := v.shows(filepath.Dir(path))
		switch {
		case e.access == "" && !isThere:
			args = append(args, "--symlink", e.source, path)
		case e.access == "": // the directory that is shown has the link
		case e.source != path || e.asked || !isThere:
			args = append(args, string(e.access), e.source, path)
		}
	}
	for _, path := range v.hidden() {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			args = append(args, "--tmpfs", path)
		} else if err == nil {
			args = append(args, string(ReadOnly), os.DevNull, path)
		}
	}
	return append(args, "--remount-ro", "/") // what was written there would be lost
}

// shows reports whether the box has this machine's own file at a path, before any is hidden.
func (v *View) shows(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if e := v.entries[path]; e.access != "" {
			return e.source == path
		}
	}
	return false
}

// hidden returns what must be covered, because a directory that is shown holds it.
// A service's socket is among that, since a read-only bind does not keep anyone from connecting.
func (v *View) hidden() []string {
	needed := slices.Collect(maps.Keys(v.entries))
	unneeded := slices.DeleteFunc(slices.Clone(v.unshown), func(dir string) bool {
		return slices.ContainsFunc(needed, func(path string) bool { return Holds(dir, path) })
	})
	var hidden []string
	for _, path := range slices.Sorted(slices.Values(slices.Concat(v.private, unneeded, listeningSockets()))) {
		isCovered := slices.ContainsFunc(hidden, func(dir string) bool { return Holds(dir, path) })
		if v.shows(path) && !isCovered && !v.entries[path].asked {
			hidden = append(hidden, path)
		}
	}
	return hidden
}

func listeningSockets() (paths []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		_, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if info, err := os.Stat("/" + name); err == nil && info.Mode()&fs.ModeSocket != 0 {
			paths = append(paths, realPath("/"+name))
		}
	}
	return paths
}
