package sandboxclient

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// readConfigFile returns one file's settings, and follows no include. A file that is missing has none.
func readConfigFile(ctx context.Context, path string) (gitSettings, error) {
	text := readRegular(path)
	if text == "" {
		return nil, nil
	}
	reader := isolatedGit()
	reader.stdin = strings.NewReader(text)
	listed, err := reader.run(ctx, "config", "--file", "-", "--no-includes", "-z", "--show-origin", "--list")
	settings := parseSettings(listed, "")
	for i := range settings {
		settings[i].file = path
	}
	return settings, err
}

// isolatedGit returns a git for reading, which no fault in the user's settings can stop.
func isolatedGit() git {
	return git{dir: "/", env: []string{"GIT_CONFIG_GLOBAL=", "GIT_CONFIG_COUNT=0"}}
}

// systemConfigPath returns "" if git reads no system config, or that is empty.
func systemConfigPath(ctx context.Context) string {
	listed, _ := isolatedGit().run(ctx, "config", "--system", "--no-includes", "-z", "--show-origin", "--list")
	if settings := parseSettings(listed, "/"); len(settings) > 0 {
		return settings[0].file
	}
	return ""
}

// globalConfigPaths returns the files of the user's that git reads, in its order.
func globalConfigPaths(ctx context.Context) []string {
	path, isSet := os.LookupEnv("GIT_CONFIG_GLOBAL")
	if !isSet {
		return []string{filepath.Join(xdgConfigDir(), "git", "config"), expandHome("~/.gitconfig")}
	}
	if path == "" || filepath.IsAbs(path) {
		return []string{path}
	}
	// git moves to the top of the work tree before it opens the file.
	up, _ := runGit(ctx, "rev-parse", "--show-cdup")
	dir, _ := os.Getwd()                   // git fails too without one
	return []string{dir + "/" + up + path} // not cleaned, since ".." must follow links as it does for git
}

// globalConfigPath returns the file that `git config --global` would write: the last that exists, or else the last.
func globalConfigPath(ctx context.Context) string {
	paths := globalConfigPaths(ctx)
	for _, path := range slices.Backward(paths) {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return paths[len(paths)-1]
}

// isOff reports whether a config's path turns it off, as a harness does by naming the null device.
func isOff(config string) bool { return config == "" || isSpecial(config) }

func xdgConfigDir() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandHome("~/.config")) }

// expandHome reads "~/" and "~name/" as git does.
func expandHome(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	name, hasTilde := strings.CutPrefix(first, "~")
	if !hasTilde {
		return path
	}
	if name == "" {
		return os.Getenv("HOME") + "/" + rest
	}
	if account, err := user.Lookup(name); err == nil {
		return account.HomeDir + "/" + rest
	}
	return path
}

// included returns the file that the setting includes, always or on a condition, or "".
func (s gitSetting) included() string {
	isInclude := s.key() == "include.path" || s.isConditionalInclude()
	if !isInclude {
		return ""
	}
	path := expandHome(s.value)
	if filepath.IsAbs(path) {
		return path
	}
	dir, _ := filepath.Split(s.file)
	return dir + path // not cleaned, since ".." must follow links as it does for git
}

func (s gitSetting) isConditionalInclude() bool { return s.section == "includeif" && s.name == "path" }

// canMatchByRemote reports whether git may be asked to include a file by a remote's URL. Once it is,
// it dies wherever any conditional include of the user's names a remote, even in an unrelated repository.
func canMatchByRemote(ctx context.Context, version gitVersion) bool {
	if version.before(gitWithIncludeByRemote) {
		return false
	}
	paths := append(globalConfigPaths(ctx), systemConfigPath(ctx))
	here := isolatedGit()
	here.dir = ""
	if gitDir, err := here.run(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir"); err == nil {
		paths = append(paths, filepath.Join(gitDir, "config"))
	}
	for _, path := range paths {
		if namesRemoteOnCondition(ctx, path, false, 0) {
			return false
		}
	}
	return true
}

func namesRemoteOnCondition(ctx context.Context, path string, onCondition bool, depth int) bool {
	mayMatter := onCondition || strings.Contains(strings.ToLower(readRegular(path)), "[include")
	if depth > maxIncludeDepth || !mayMatter || isSetupsFile(path) {
		return false
	}
	settings, _ := readConfigFile(ctx, path) // git reports a file that it cannot parse wherever that holds
	for _, s := range settings {
		if onCondition && s.section == "remote" && s.name == "url" {
			return true
		}
		next := s.included()
		if next != "" && namesRemoteOnCondition(ctx, next, onCondition || s.isConditionalInclude(), depth+1) {
			return true
		}
	}
	return false
}

// isSetupsFile reports whether the path is one of the configs that a setup, with any home, has git include.
func isSetupsFile(path string) bool {
	dir, name := filepath.Split(path)
	if filepath.Base(dir) == checkoutsDir {
		return exists(dir, "..", runFile)
	}
	return name == runConfigFile && exists(dir, runFile)
}
