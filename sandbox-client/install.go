package sandboxclient

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// messageHooks are the hooks that run gitdoor-sandbox. The second sees what was
// typed in an editor; the first also runs under --no-verify.
var messageHooks = []string{"prepare-commit-msg", "commit-msg"}

// clientHooks are the other hooks that the relay always passes on. A server's hooks are not among them.
var clientHooks = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "post-commit",
	"pre-rebase", "post-rewrite", "post-checkout", "post-merge", "pre-push", "pre-auto-gc", "sendemail-validate",
}

// frequentHooks run many times in each git command, so they are relayed only if the repository has them.
var frequentHooks = []string{"reference-transaction", "post-index-change"}

const (
	// joinHook runs as a clone writes its first index. Unlike post-checkout, it is not one that git-lfs needs.
	joinHook = "post-index-change"
	hookMark = "# gitdoor-sandbox setup"
	// preCommitSuffix ends the name under which pre-commit goes on running a hook that it found.
	preCommitSuffix = ".legacy"
	emptyScript     = "#!/bin/sh\n"
	// fromAside leads from hooks.own back to hooks.
	fromAside = "../hooks/"

	// hooksIncludeFile, in a git directory, includes the config that selects the relay.
	hooksIncludeFile = "gitdoor.config"
	// husky sets core.hooksPath at a later `npm install`. git skips an include that
	// it cannot find, and this path leads somewhere only once husky's directory exists.
	huskyInclude = "../.husky/_/../../.git/" + hooksIncludeFile

	relayMark       = "git config --type=path --get-all core.hooksPath" // is in each of the relay's hooks
	relayDirName    = "hooks"
	templateDirName = "template"
)

// installer puts the hooks into git directories.
type installer struct {
	home    string // where setup keeps its files
	program string // the path of gitdoor-sandbox
}

func newInstaller() (installer, error) {
	dir, err := home()
	if err != nil {
		return installer{}, err
	}
	program, err := os.Executable()
	return installer{home: dir, program: program}, err
}

// relayDir holds hooks that pass each call on to the repository's own hooks path.
func (in installer) relayDir() string { return filepath.Join(in.home, relayDirName) }

// hookCommand runs gitdoor-sandbox, and does nothing once the program or the setup is gone.
func (in installer) hookCommand(exec string) string {
	return fmt.Sprintf(`[ ! -x %[1]s ] || [ ! -f %[2]s/%[3]s ] || %[4]s%[1]s hook -- %[2]s "$@"`,
		policy.ShellQuote(in.program), policy.ShellQuote(in.home), runFile, exec)
}

// soleHookLine returns the line for a hook that has no script of the repository's.
// Starting a program is most of what the hook costs. So commit-msg starts none if
// no editor ran and prepare-commit-msg, which then saw the same text, is still ours.
func (in installer) soleHookLine(name string) string {
	line := in.hookCommand("") + " " + hookMark + "\n"
	if name != "commit-msg" {
		return line
	}
	const alreadyDone = `{ [ "${GIT_EDITOR-}" = : ] && [ -x "${0%/*}/prepare-commit-msg" ] && ` +
		`{ read -r line; read -r line; } <"${0%/*}/prepare-commit-msg" && ` +
		`case $line in *'` + hookMark + `') ;; *) false ;; esac; } || `
	return alreadyDone + line
}

// hookLine returns the line that goes at the top of a hook's script. It runs the
// script again, with a variable that makes it skip this line, and then runs
// gitdoor-sandbox. So gitdoor-sandbox sees the message after the script's own edits.
func (in installer) hookLine() string {
	return `[ "${GITDOOR_IN_HOOK-}" = "$0" ] || { GITDOOR_IN_HOOK="$0" "$0" "$@" || exit; ` +
		in.hookCommand("exec ") + "; exit 0; } " + hookMark + "\n"
}

var (
	shellScript = regexp.MustCompile(`^#!.*\b(ba|da|k|z|a)?sh\b.*\n`)
	markedLine  = regexp.MustCompile(`(?m)^.*` + hookMark + `\n`)
)

// addHook adds hookLine to a hook's own script, so that a tool which later moves or wraps the file keeps both.
// It reports false for a hook that is a link, or no executable shell script. That one stays as it is and where
// it is, since it may find other files from its own path.
func (in installer) addHook(path string) (added bool, err error) {
	path = runningHook(path)
	if isSymlink(path) {
		return false, nil
	}
	if err := checkRegular(path); err != nil {
		return false, err
	}
	if !isExecutable(path) { // a copy may have dropped the mode of a hook that has the line
		if err := removeHook(path); err != nil {
			return false, err
		}
	}
	script := emptyScript
	if exists(path) {
		script = markedLine.ReplaceAllString(readRegular(path), "")
		if !isExecutable(path) || !shellScript.MatchString(script) {
			return false, nil
		}
	}
	shebang, rest, _ := strings.Cut(script, "\n")
	if rest == "" {
		return true, writeFile(path, shebang+"\n"+in.soleHookLine(filepath.Base(path)), hookMode(path))
	}
	return true, writeFile(path, shebang+"\n"+in.hookLine()+rest, hookMode(path))
}

func hookMode(path string) fs.FileMode {
	info, err := os.Stat(path)
	if err != nil {
		return 0o755
	}
	return info.Mode().Perm()
}

// asidePath is where earlier releases moved a hook that could not take the line. Undo brings it back.
func asidePath(hook string) string {
	return filepath.Join(filepath.Dir(hook)+".own", filepath.Base(hook))
}

func callAside(hook string) string {
	return fmt.Sprintf(`exec "$(dirname "$0")/../hooks.own/%s" "$@"`+"\n", filepath.Base(hook))
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0
}

func isSymlink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func relink(target, path string) error {
	if err := checkRegular(path); err != nil && !isSymlink(path) {
		return err
	}
	_ = os.Remove(path) // if the old file stays, Symlink reports it
	return os.Symlink(target, path)
}

// writeRelay writes the relay's hooks.
func (in installer) writeRelay(ctx context.Context) error {
	names := slices.Concat(clientHooks, messageHooks)
	own := in.ownHooksPath(ctx)
	for _, name := range frequentHooks {
		if own != "" && exists(own, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		script := emptyScript
		if slices.Contains(messageHooks, name) {
			script += in.hookLine()
		}
		script += fmt.Sprintf(`own=$(%s | grep -vxF %s | tail -n 1)
hook=${own:-$(git rev-parse --git-common-dir)/hooks}/%s
[ ! -x "$hook" ] || exec "$hook" "$@"
`, relayMark, policy.ShellQuote(in.relayDir()), name)
		// git-lfs installs no hook where one exists, so the relay calls it.
		if name == "pre-push" {
			script += `[ ! -d "$(git rev-parse --git-common-dir)/lfs/objects" ] || exec git lfs pre-push "$@"` + "\n"
		}
		if err := writeFile(filepath.Join(in.relayDir(), name), script, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// ownHooksPath returns the core.hooksPath that would hold without the relay.
func (in installer) ownHooksPath(ctx context.Context, scope ...string) (own string) {
	paths := setting(ctx, append(scope, "--type=path", "--get-all", "core.hooksPath")...)
	for path := range strings.SplitSeq(paths, "\n") {
		if path != in.relayDir() {
			own = path
		}
	}
	return own
}

// install gives a git directory the hooks. A core.hooksPath usually names tracked
// files, which must not be edited, so hooksConfig is included to override it with the
// relay, as it is for a hook that cannot take the line.
// Otherwise core.hooksPath stays unset, which pre-commit and git-lfs need.
func (in installer) install(gitDir, hooksConfig string, hasHooksPath bool) error {
	needsRelay := hasHooksPath
	if isSymlink(filepath.Join(gitDir, "hooks")) {
		needsRelay = true // a link also leads to tracked files
	} else {
		for _, name := range messageHooks {
			added, err := in.addHook(filepath.Join(gitDir, "hooks", name))
			if err != nil {
				return err
			}
			needsRelay = needsRelay || !added
		}
	}
	if err := writeHooksInclude(gitDir, hooksConfig); err != nil {
		return err
	}
	include := huskyInclude
	if needsRelay {
		include = hooksIncludeFile
	}
	// The repository has the run's settings too, for a harness that turns the global config off.
	return setIncludes(filepath.Join(gitDir, "config"), in.isCheckoutInclude, in.runConfig(), include)
}

// writeHooksInclude writes a file and no link, on which a harness that mounts .git file by file would fail.
func writeHooksInclude(gitDir, hooksConfig string) error {
	return writeConfig(filepath.Join(gitDir, hooksIncludeFile), []entry{{"include", "", "path", hooksConfig}})
}

// writeTemplate makes the template of later clones: the user's own, with the hooks.
// git copies it before it knows a clone's remote, so all of it is idle until a remote matches.
func (in installer) writeTemplate(ctx context.Context, byRemote bool) (string, error) {
	dir := filepath.Join(in.home, templateDirName)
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
	if !byRemote {
		// git would make a clone's first commit without the run's names, so the clone is completed sooner.
		once := fmt.Sprintf(`[ -z "$(git remote)" ] || { rm -f "$0"; [ ! -x %[1]s ] || %[1]s join -- %[2]s "${0%%/*}"; }`,
			policy.ShellQuote(in.program), policy.ShellQuote(in.home))
		if err := writeFile(filepath.Join(dir, "hooks", joinHook), emptyScript+once+" "+hookMark+"\n", 0o755); err != nil {
			return "", err
		}
	}
	// git adds a later core.hooksPath to this section, which is above the include, so the include still wins.
	if err := writeFile(filepath.Join(dir, "config"), "[core]\n", 0o644); err != nil {
		return "", err
	}
	return dir, in.install(dir, filepath.Join(in.home, hooksConfigFile), in.ownHooksPath(ctx, "--global") != "")
}

var hookLineParts = regexp.MustCompile(`\[ ! -x (.*?) \] \|\| \[ ! -f (.*?)/` + runFile + ` \]`)

// activeHookHome returns the home with which a commit here would run
// gitdoor-sandbox from both hooks, or "". It fails outside a repository.
func activeHookHome(ctx context.Context) (home string, err error) {
	dir, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks")
	if err != nil {
		return "", err
	}
	unquote := strings.NewReplacer(`'\''`, "'", "'", "")
	for _, name := range messageHooks {
		path := runningHook(filepath.Join(dir, name))
		parts := hookLineParts.FindStringSubmatch(markedLine.FindString(readRegular(path)))
		if parts == nil || !isExecutable(path) || !isExecutable(unquote.Replace(parts[1])) {
			return "", nil
		}
		home = unquote.Replace(parts[2])
	}
	return home, nil
}

// runningHook returns the file that holds a hook's line. pre-commit's next install would overwrite one in its own.
func runningHook(path string) string {
	if isExecutable(path) && strings.Contains(readRegular(path), "# File generated by pre-commit") {
		return path + preCommitSuffix
	}
	return path
}

func hasHookLine(path string) bool { return markedLine.MatchString(readRegular(path)) }
