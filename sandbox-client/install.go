package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// messageHooks are the hooks that run gitdoor-sandbox. The second sees what was
// typed in an editor; the first also runs under --no-verify.
var messageHooks = []string{"prepare-commit-msg", "commit-msg"}

const hookMark = "# gitdoor-sandbox setup"

// installer puts the hooks into git directories.
type installer struct{ home, program string }

// relayDir holds hooks that pass each call on to the repository's own hooks path.
func (in installer) relayDir() string { return filepath.Join(in.home, "hooks") }

// hookLine runs the rest of its own script first, under the same $0, and then
// gitdoor-sandbox, which so has the last word on the message.
func (in installer) hookLine() string {
	return fmt.Sprintf(`[ "${GITDOOR_IN_HOOK-}" = "$0" ] || { GITDOOR_IN_HOOK="$0" "$0" "$@" || exit; [ ! -x %[1]s ] || exec %[1]s hook -- %[2]s "$@"; exit 0; } %[3]s`+"\n",
		shellWord(in.program), shellWord(in.home), hookMark)
}

var (
	shellScript = regexp.MustCompile(`^#!.*\b(ba|da|k|z|a)?sh\b.*\n`)
	markedLine  = regexp.MustCompile(`(?m)^.*` + hookMark + `\n`)
)

// addHook adds the line to a hook, so that whoever moves or wraps the file later
// keeps both. A hook that cannot take the line moves to a directory at the same
// depth, under the same name.
func (in installer) addHook(path string) error {
	text, _ := os.ReadFile(path)
	script := markedLine.ReplaceAllString(string(text), "")
	target, err := os.Stat(path)
	runs := err == nil && target.Mode()&0o100 != 0
	link, notLink := os.Readlink(path)
	if !runs || notLink == nil || !shellScript.MatchString(script) {
		script = "#!/bin/sh\n"
		aside := filepath.Join(filepath.Dir(path)+".own", filepath.Base(path))
		if runs {
			script += fmt.Sprintf(`exec "$(dirname "$0")/../hooks.own/%s" "$@"`+"\n", filepath.Base(path))
		}
		if exists(path) {
			if err := errors.Join(os.MkdirAll(filepath.Dir(aside), 0o755), os.Rename(path, aside)); err != nil {
				return err
			}
		}
		if notLink == nil && !filepath.IsAbs(link) {
			if err := relink(filepath.Join("..", "hooks", link), aside); err != nil {
				return err
			}
		}
	}
	shebang, rest, _ := strings.Cut(script, "\n")
	return writeFile(path, shebang+"\n"+in.hookLine()+rest, 0o755)
}

func relink(target, path string) error {
	_ = os.Remove(path) // Symlink fails if this mattered
	return os.Symlink(target, path)
}

// writeRelay writes the relay's hooks, and the config that selects them.
func (in installer) writeRelay(ctx context.Context) error {
	// Not among them: the hooks of a server, and two that git calls many times in each command.
	names := append(strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit post-commit
		pre-rebase post-rewrite post-checkout post-merge pre-push pre-auto-gc sendemail-validate`), messageHooks...)
	for _, name := range []string{"reference-transaction", "post-index-change"} {
		if own := in.ownHooksPath(ctx); own != "" && exists(own, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		script := "#!/bin/sh\n"
		if slices.Contains(messageHooks, name) {
			script += in.hookLine()
		}
		script += fmt.Sprintf(`own=$(git config --type=path --get-all core.hooksPath | grep -vxF %s | tail -n 1)
hook=${own:-$(git rev-parse --git-common-dir)/hooks}/%s
[ ! -x "$hook" ] || exec "$hook" "$@"
`, shellWord(in.relayDir()), name)
		if name == "pre-push" { // git-lfs finds the name taken, and so installs nothing
			script += `[ ! -d "$(git rev-parse --git-common-dir)/lfs/objects" ] || exec git lfs pre-push "$@"` + "\n"
		}
		if err := writeFile(filepath.Join(in.relayDir(), name), script, 0o755); err != nil {
			return err
		}
	}
	return writeConfig(filepath.Join(in.home, "hooks.config"), []entry{{"core", "", "hooksPath", in.relayDir()}})
}

// ownHooksPath returns the core.hooksPath that would hold without the relay.
func (in installer) ownHooksPath(ctx context.Context, scope ...string) (own string) {
	for path := range strings.SplitSeq(setting(ctx, append(scope, "--type=path", "--get-all", "core.hooksPath")...), "\n") {
		if path != in.relayDir() {
			own = path
		}
	}
	return own
}

// install gives a git directory the hooks. A core.hooksPath usually names tracked
// files, so there the relay is included over it. Elsewhere core.hooksPath stays
// unset, which pre-commit and git-lfs need.
func (in installer) install(ctx context.Context, gitDir string, hasHooksPath bool) error {
	for _, name := range messageHooks {
		if err := in.addHook(filepath.Join(gitDir, "hooks", name)); err != nil {
			return err
		}
	}
	if err := relink(filepath.Join(in.home, "hooks.config"), filepath.Join(gitDir, "gitdoor.config")); err != nil {
		return err
	}
	// husky sets core.hooksPath at a later `npm install`. git skips an include that
	// it cannot find, and this path leads somewhere only once husky's directory exists.
	include := "../.husky/_/../../.git/gitdoor.config"
	if hasHooksPath {
		include = "gitdoor.config"
	}
	_, err := runGit(ctx, "config", "--file", filepath.Join(gitDir, "config"), "--replace-all", "include.path", include, `gitdoor\.config$`)
	return err
}

// writeTemplate makes the template of later clones: the user's own, with the hooks.
func (in installer) writeTemplate(ctx context.Context) (string, error) {
	dir := filepath.Join(in.home, "template")
	if !exists(dir) {
		if _, err := runGit(ctx, "init", "-q", "--bare", dir); err != nil {
			return "", err
		}
		for _, name := range []string{"HEAD", "objects", "refs", "reftable"} {
			if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
				return "", err
			}
		}
	}
	// What is set under [core] later lands before the include, and so loses to it.
	if err := writeFile(filepath.Join(dir, "config"), "[core]\n", 0o644); err != nil {
		return "", err
	}
	return dir, in.install(ctx, dir, in.ownHooksPath(ctx, "--global") != "")
}

// hookIsActive reports whether a commit here would run gitdoor-sandbox. It fails outside a repository.
func hookIsActive(ctx context.Context) (bool, error) {
	path, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks/"+messageHooks[0])
	// pre-commit goes on running the hook that it found, under the second name.
	return err == nil && slices.ContainsFunc([]string{path, path + ".legacy"}, func(path string) bool {
		text, _ := os.ReadFile(path)
		return markedLine.Match(text)
	}), err
}
