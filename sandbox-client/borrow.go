package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

// borrowedKey, in git's config, names the directory of [Borrow]. All settings outside it are the user's own.
const borrowedKey = "gitdoor.borrowed"

// Borrow readies the user's own machine for a command that works under the run. It returns the command's
// environment, made from env, and a function that takes away all that the command's setup and this one did.
//
// The configs of git, gh and gitdoor-sandbox are then in a temporary directory, and git's start as copies of the
// user's. GitHub's URLs lead to the door whatever the user's rules say, and so do the current checkout's remotes for
// the run's repository. Any other way that git finds to GitHub fails.
func Borrow(ctx context.Context, lease api.Lease, env []string) (borrowed []string, giveBack func() error, err error) {
	dir, err := os.MkdirTemp("", "gitdoor-run-")
	if err != nil {
		return nil, nil, fmt.Errorf("make a home for the run: %w", err)
	}
	in := installer{home: filepath.Join(dir, "gitdoor")}
	giveBack = func() error { return errors.Join(in.undo(ctx, in.changes()), os.RemoveAll(dir)) }
	b := &borrower{dir: dir, run: lease.Run, door: doorPrefix(lease.Run)}
	env, err = b.borrowGit(ctx, lease, env)
	if err != nil {
		return nil, nil, errors.Join(err, giveBack())
	}
	return append(env, "GH_CONFIG_DIR="+filepath.Join(dir, "gh"), EnvHome+"="+in.home), giveBack, nil
}

var nameVariable = regexp.MustCompile(`^GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)=`)

func (b *borrower) borrowGit(ctx context.Context, lease api.Lease, env []string) ([]string, error) {
	for name, key := range lease.Env {
		index, isKey := strings.CutPrefix(name, "GIT_CONFIG_KEY_")
		if isKey && strings.EqualFold(key, "url."+b.door+".insteadOf") {
			b.prefixes = append(b.prefixes, lease.Env["GIT_CONFIG_VALUE_"+index])
		}
	}
	b.prefixes = append(b.prefixes, b.door)
	slices.Sort(b.prefixes)
	system, err := b.writeCopy(ctx, "", 0, systemConfigPath(ctx))
	if err != nil {
		return nil, err
	}
	// git takes the rule with the longest prefix, and among equals the first, so these beat a checkout's own.
	first := configText([]entry{{"gitdoor", "", "borrowed", b.dir}})
	for _, prefix := range b.prefixes {
		for _, path := range []string{"", string(b.run.Repo), string(b.run.Repo) + ".git"} {
			first += b.sendToDoor(prefix+path, path)
		}
	}
	global, err := b.writeCopy(ctx, first, 0, globalConfigPaths(ctx)...)
	if err != nil {
		return nil, err
	}
	copies := []string{"GIT_CONFIG_SYSTEM=" + system, "GIT_CONFIG_GLOBAL=" + global}
	here, _ := git{env: append(copies, "GIT_CONFIG_COUNT=0")}.readSettings(ctx) // a git that fails here pushes nothing
	rules, err := b.overrule(ctx, here)
	if err != nil {
		return nil, err
	}
	last, sshGuard := b.guards()
	// The user's helpers would keep a token that the command puts in a URL.
	last = append(last, entry{"credential", b.door, "helper", ""})
	names := filepath.Join(b.dir, "names")
	version, _ := readGitVersion(ctx) // the command may need no git
	if b.run.Access == api.Write && canMatchByRemote(ctx, version) {
		// As variables, the names would hold in a test's fixtures too.
		env = slices.DeleteFunc(env, nameVariable.MatchString)
		last = append(last, includeByRemote(b.remoteGlobs(), b.run.Repo, names)...)
	}
	guard := filepath.Join(b.dir, "ssh")
	env = append(env, "GIT_SSH_COMMAND=sh "+policy.ShellQuote(guard), "GIT_SSH_VARIANT=ssh")
	return append(env, copies...), errors.Join(
		writeFile(names, configText(nameEntries(b.run)), 0o600),
		writeFile(guard, sshGuard, 0o600),
		writeFile(global, rules+readRegular(global)+configText(last), 0o600))
}

// remoteGlobs match how a URL starts that may be GitHub's or the door's, also with a user or through an alias.
func (b *borrower) remoteGlobs() []string {
	globs := []string{"*:", "*:/", "ssh://*/"}
	for _, prefix := range b.prefixes {
		prefix = literally.Replace(prefix)
		globs = lists.AppendNew(globs, prefix, strings.Replace(prefix, "://", "://*@", 1))
	}
	return globs
}

// sshGuardScript runs the ssh that git would have run, unless that would dial GitHub. With -G, ssh dials nothing.
const sshGuardScript = `ssh=%s
[ -n "$ssh" ] || ssh=$(git config core.sshCommand) || ssh='"${GIT_SSH:-ssh}"'
if sh -c "$ssh"' -G "$@"' - "$@" </dev/null 2>/dev/null | grep -qixF %s; then
	echo 'gitdoor: this remote misses the door; start run exec in this checkout, or use its https URL' >&2
	exit 1
fi
exec sh -c "$ssh"' "$@"' - "$@"
`

// guards returns the settings and the ssh that stop a URL of GitHub's which no rule has sent to the door.
// Rules match only how a URL starts, and a checkout that the command enters later may have any alias or user.
func (b *borrower) guards() (entries []entry, ssh string) {
	var hosts []string
	for _, prefix := range b.prefixes {
		if host, isSSH := strings.CutPrefix(prefix, "git@"); isSSH {
			hosts = append(hosts, "hostname "+strings.TrimRight(host, ":/"))
		}
		if strings.HasPrefix(prefix, "http") && prefix != b.door {
			// git dials no proxy of an unknown kind, and shows its name.
			entries = append(entries, entry{"http", prefix, "proxy", "gitdoor://this-remote-misses-the-door"})
		}
	}
	usersSSH := policy.ShellQuote(os.Getenv("GIT_SSH_COMMAND"))
	return entries, fmt.Sprintf(sshGuardScript, usersSSH, policy.ShellQuote(strings.Join(hosts, "\n")))
}

type borrower struct {
	dir      string
	run      api.Run
	door     string   // how the door's URLs start
	prefixes []string // that, and how GitHub's do
	copies   int
}

// behindDoor returns what follows the host in a URL of GitHub's or of the door's.
func (b *borrower) behindDoor(url string) (path string, found bool) {
	url = urlCredential.ReplaceAllString(url, "$1")
	for _, prefix := range b.prefixes {
		if path, found := strings.CutPrefix(url, prefix); found {
			return path, true
		}
	}
	return "", false
}

func (b *borrower) isAtDoor(url string) bool {
	return strings.HasPrefix(urlCredential.ReplaceAllString(url, "$1"), b.door)
}

// sendToDoor returns the rules that take the URLs which start so to this path at the door.
func (b *borrower) sendToDoor(start, path string) string {
	base := b.door + path
	return configText([]entry{{"url", base, "insteadOf", start}, {"url", base, "pushInsteadOf", start}})
}

// writeCopy writes the text and the files' settings to a new file, and returns its path.
func (b *borrower) writeCopy(ctx context.Context, text string, depth int, paths ...string) (string, error) {
	for _, path := range paths {
		copied, err := b.copyFile(ctx, path, depth)
		if err != nil {
			return "", err
		}
		text += copied
	}
	b.copies++
	path := filepath.Join(b.dir, fmt.Sprintf("gitconfig-%d", b.copies))
	return path, writeFile(path, text, 0o600)
}

// copyFile returns a file's text with its includes filled in, since `git config --global` follows none.
func (b *borrower) copyFile(ctx context.Context, path string, depth int) (string, error) {
	if isSetupsFile(path) { // it is another run's
		return "", nil
	}
	if depth > maxIncludeDepth {
		return "", fmt.Errorf("git's config includes %s more than %d files deep", path, maxIncludeDepth)
	}
	settings, err := readConfigFile(ctx, path)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	var text strings.Builder
	for _, s := range settings {
		copied, err := b.copySetting(ctx, s, depth)
		if err != nil {
			return "", err
		}
		text.WriteString(copied)
	}
	return text.String(), nil
}

var relativeCondition = regexp.MustCompile(`^(gitdir(?:/i)?:)\./(.*)$`)

func (b *borrower) copySetting(ctx context.Context, s gitSetting, depth int) (string, error) {
	_, valueIsGitHubs := b.behindDoor(s.value)
	path, isForGitHub := b.behindDoor(s.subsection)
	if !isForGitHub {
		_, isForGitHub = b.behindDoor(s.subsection + "/")
	}
	switch {
	case s.isConditionalInclude():
		if match := relativeCondition.FindStringSubmatch(s.subsection); match != nil {
			s.subsection = match[1] + filepath.Dir(followLinks(s.file)) + "/" + match[2]
		}
		var err error
		s.value, err = b.writeCopy(ctx, "", depth+1, s.included())
		return s.text(), err
	case s.included() != "":
		return b.copyFile(ctx, s.included(), depth+1)
	case s.key() == borrowedKey, s.isURLRule() && valueIsGitHubs:
		return "", nil
	case s.isURLRule() && isForGitHub: // a shorthand such as "gh:", whose result git does not rewrite again
		s.subsection = b.door + path
	case s.name == "extraheader" && isForGitHub: // the user's own token
		return "", nil
	}
	return s.text(), nil
}

// loginAlone matches a URL whose user is a GitHub login. A token is longer.
var loginAlone = regexp.MustCompile(`^https?://[A-Za-z0-9-]{1,39}@[^@]*$`)

// overrule returns rules against those of a checkout's own settings that would still lead around the door.
func (b *borrower) overrule(ctx context.Context, settings gitSettings) (string, error) {
	var rules string
	for _, s := range settings {
		path, isGitHubs := b.behindDoor(s.value)
		if s.isURLRule() && isGitHubs && path != "" && !urlCredential.MatchString(s.value) {
			rules += b.sendToDoor(s.value, path)
		}
	}
	for _, remote := range slices.Concat(settings.named("remote", "url"), settings.named("remote", "pushurl")) {
		url := remote.value
		target := settings.fetchRoute(url).url
		pushTarget := settings.pushRoutes(url, "")[0].url
		if b.isAtDoor(target) && b.isAtDoor(pushTarget) {
			continue
		}
		host, isRuns := endsInRepo(url, b.run.Repo)
		path, isGitHubs := b.behindDoor(target)
		leadsToGitHub := func(url string) bool { return b.leadsToGitHub(ctx, url) }
		if isRuns && slices.ContainsFunc([]string{url, target, pushTarget}, leadsToGitHub) {
			path = url[len(host):]
		} else if !isGitHubs {
			continue
		}
		if urlCredential.MatchString(url) && !loginAlone.MatchString(url) { // a rule would repeat it in a file
			return "", fmt.Errorf("the remote %s has a password in its URL, so its pushes would miss the door; "+
				"take that out, or start in another directory", policy.Escape(remote.subsection))
		}
		rules += b.sendToDoor(url, path)
	}
	return rules, nil
}

// sshURL matches both forms of a URL for ssh. One of its groups is the host.
var sshURL = regexp.MustCompile(`^(?:ssh://(?:[^@/]+@)?(\w[\w.-]*)[:/]|(?:[^@/:]+@)?(\w[\w.-]*):/?[^/])`)

// leadsToGitHub reports whether a URL is GitHub's or the door's, be it through an alias of ssh's.
func (b *borrower) leadsToGitHub(ctx context.Context, url string) bool {
	if _, found := b.behindDoor(url); found {
		return true
	}
	match := sshURL.FindStringSubmatch(url)
	if match == nil {
		return false
	}
	host := sshHostName(ctx, match[1]+match[2])
	_, found := b.behindDoor("git@" + strings.TrimPrefix(host, "ssh.") + ":") // ssh.github.com serves port 443
	return found
}

// sshHostName returns the host that git's ssh would dial for this one. With -G, ssh dials nothing.
func sshHostName(ctx context.Context, host string) string {
	ssh := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), setting(ctx, "core.sshCommand"), `"${GIT_SSH:-ssh}"`)
	options, _ := exec.CommandContext(ctx, "sh", "-c", ssh+` -G "$1"`, "sh", host).Output() // then it is no alias
	for line := range strings.Lines(string(options)) {
		if name, found := strings.CutPrefix(line, "hostname "); found {
			return strings.TrimSpace(name)
		}
	}
	return host
}

func (s gitSetting) isURLRule() bool {
	return s.section == "url" && (s.name == "insteadof" || s.name == "pushinsteadof")
}

// text returns the setting as a config file has it.
func (s gitSetting) text() string {
	text := configText([]entry{{s.section, s.subsection, s.name, s.value}})
	if s.isBare {
		return strings.TrimSuffix(text, ` = ""`+"\n") + "\n"
	}
	return text
}
