package sandboxclient

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// gitSetting is one value of git's config, with where it comes from.
type gitSetting struct {
	section, subsection, name string // the first and the last in lower case
	value                     string
	file                      string // "" for the env
	isBare                    bool   // it has no "=", and so is true
	isUsers                   bool   // the run only borrows the machine, and a change to this would outlast it
}

// gitSettings are in the order in which git reads them.
type gitSettings []gitSetting

func readGitSettings(ctx context.Context) gitSettings {
	settings, _ := git{}.readSettings(ctx) // status reports a git that fails
	return settings
}

func (g git) readSettings(ctx context.Context) (gitSettings, error) {
	listed, err := g.run(ctx, "config", "--includes", "-z", "--show-origin", "--list")
	if err != nil {
		return nil, err
	}
	// git names a repository's own files from the top of its work tree.
	top, _ := g.run(ctx, "rev-parse", "--show-toplevel")
	settings := parseSettings(listed, top)
	if dir := settings.last(borrowedKey).value; dir != "" {
		for i, s := range settings {
			settings[i].isUsers = s.file != "" && !s.isFrom(dir)
		}
	}
	return settings, nil
}

// parseSettings reads the output of `git config -z --show-origin --list`.
func parseSettings(listed, top string) gitSettings {
	var settings gitSettings
	for pair := range slices.Chunk(strings.Split(listed, "\x00"), 2) {
		if len(pair) < 2 {
			break
		}
		key, value, hasValue := strings.Cut(pair[1], "\n")
		s := gitSetting{value: value, isBare: !hasValue}
		s.section, s.name, _ = strings.Cut(key, ".")
		if dot := strings.LastIndexByte(s.name, '.'); dot >= 0 {
			s.subsection = s.name[:dot]
			s.name = s.name[dot+1:]
		}
		if file, inFile := strings.CutPrefix(pair[0], "file:"); inFile {
			s.file = file
			if !filepath.IsAbs(file) {
				s.file = filepath.Join(top, file)
			}
		}
		settings = append(settings, s)
	}
	return settings
}

func (s gitSetting) key() string {
	if s.subsection == "" {
		return s.section + "." + s.name
	}
	return s.section + "." + s.subsection + "." + s.name
}

// all returns the values of a key, which is written as git lists it.
func (settings gitSettings) all(key string) gitSettings {
	return slices.DeleteFunc(slices.Clone(settings), func(s gitSetting) bool { return s.key() != key })
}

// named returns the settings with this section and name, whatever stands between the two.
func (settings gitSettings) named(section, name string) gitSettings {
	return slices.DeleteFunc(slices.Clone(settings), func(s gitSetting) bool {
		return s.section != section || s.name != name
	})
}

// last returns the value of a key that holds, or the zero setting.
func (settings gitSettings) last(key string) gitSetting {
	values := settings.all(key)
	if len(values) == 0 {
		return gitSetting{}
	}
	return values[len(values)-1]
}

// isFrom reports whether the setting is in a file beneath the directory.
func (s gitSetting) isFrom(dir string) bool { return strings.HasPrefix(s.file, dir+"/") }

// place names where the setting is.
func (s gitSetting) place() string {
	if s.file == "" {
		return "the env"
	}
	return s.file
}

// areBorrowed reports whether this is a command on the user's own machine, under [Borrow].
func (settings gitSettings) areBorrowed() bool { return settings.last(borrowedKey).value != "" }

// cloneAnew is the cure for a fault in a checkout that the run only borrows.
const cloneAnew = "a change to this checkout's config would outlast the run, so work in a new clone"

// change returns the cure that is a command which changes the checkout's config.
func (settings gitSettings) change(format string, args ...any) string {
	if settings.areBorrowed() {
		return cloneAnew
	}
	return "run `" + fmt.Sprintf(format, args...) + "`"
}

// unset says how to take the setting away. The arguments pick among its key's values, as git config's do.
func (s gitSetting) unset(pick ...string) string {
	switch {
	case s.isUsers:
		return cloneAnew
	case s.file == "":
		return "take " + withoutCredential(s.key()) + " out of the env's GIT_CONFIG_* variables"
	case urlCredential.MatchString(s.subsection):
		return "take " + withoutCredential(s.key()) + " out of " + s.file
	}
	command := fmt.Sprintf("git config --file %s --unset-all %s", quote(s.file), quote(s.key()))
	for _, word := range pick {
		command += " " + quote(word)
	}
	return "run `" + command + "`"
}

// unsetValue is unset for this one value of the key.
func (s gitSetting) unsetValue() string {
	if urlCredential.MatchString(s.value) {
		return s.unset("@") // a command must not repeat the password
	}
	return strings.Replace(s.unset(s.value), " --unset-all ", " --fixed-value --unset-all ", 1)
}

// quote makes one word of a cure. It writes no backslash, which would be doubled when the cure is shown.
func quote(text string) string { return strings.ReplaceAll(policy.ShellQuote(text), `'\''`, `'"'"'`) }

// gitVersion is git's major and minor version.
type gitVersion struct{ major, minor int }

// The first versions of git that can do what setup needs.
var (
	gitWithConfigEnv       = gitVersion{2, 31}
	gitWithSSHSigning      = gitVersion{2, 34}
	gitWithIncludeByRemote = gitVersion{2, 36}
	gitWithConfigHooks     = gitVersion{2, 54}
)

func readGitVersion(ctx context.Context) (gitVersion, error) {
	text, err := runGit(ctx, "version")
	if err != nil {
		return gitVersion{}, err
	}
	var v gitVersion
	if _, err := fmt.Sscanf(text, "git version %d.%d", &v.major, &v.minor); err != nil {
		return gitVersion{}, fmt.Errorf("read git's version from %.80q: %w", text, err)
	}
	return v, nil
}

func (v gitVersion) before(other gitVersion) bool {
	if v.major != other.major {
		return v.major < other.major
	}
	return v.minor < other.minor
}

func (v gitVersion) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

// shortfall says what this git cannot do for a run, or returns "".
func (v gitVersion) shortfall(signs bool) string {
	switch {
	case v.before(gitWithConfigEnv):
		return fmt.Sprintf("git %s ignores the run's env; install %s or later", v, gitWithIncludeByRemote)
	case signs && v.before(gitWithSSHSigning):
		return fmt.Sprintf("git %s cannot sign with the door's key; install %s or later", v, gitWithIncludeByRemote)
	case v.before(gitWithIncludeByRemote):
		return fmt.Sprintf("git %s is older than %s, so it cannot tell a repository by its remote; one that was not "+
			"cloned after setup has neither the run's names nor signing until `gitdoor-sandbox setup` is run in it",
			v, gitWithIncludeByRemote)
	}
	return ""
}
