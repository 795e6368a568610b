package sandboxclient

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// The settings that setup gives git are in these files of the home, and none holds a token:
//
//	user.config              included by the user's config: the template of later clones, and run.config
//	run.config               the way to the door, and for a checkout with a matching remote, repos/ID.config
//	repos/ID.config          the names and signing, for one repository
//	visits.config            under run exec, for each of the user's own checkouts, visits/HASH.config
//	hooks.config             for a checkout with a matching remote, repos/ID.hooks.config
//	repos/ID.hooks.config    core.hooksPath, for a checkout whose own would overrule the hook
//
// Where git cannot match by remote, a checkout includes these itself. Only the run's repositories
// have them, and git skips an include that it cannot find, so an earlier run's checkout is left alone.
const (
	userConfigFile  = "user.config"
	runConfigFile   = "run.config"
	hooksConfigFile = "hooks.config"
	reposDir        = "repos"
	signersFile     = "allowed_signers"
	signingKeyFile  = "signing_key.pub"
)

var repoFileName = regexp.MustCompile(`^([0-9]+(\.hooks)?|read)\.config$`)

// fallbackEmail can belong to no one. GitHub would link an invented address on
// its noreply domain to whoever holds that login.
const fallbackEmail = "sandbox@gitdoor.invalid"

func (in installer) runConfig() string { return filepath.Join(in.home, runConfigFile) }

func (in installer) repoConfig(id policy.RepoID) string {
	return filepath.Join(in.home, reposDir, fmt.Sprintf("%d.config", id))
}

func (in installer) repoHooksConfig(id policy.RepoID) string {
	return filepath.Join(in.home, reposDir, fmt.Sprintf("%d.hooks.config", id))
}

// writeConfigs writes the settings that stand in for the run's env.
func (s *Sandbox) writeConfigs(
	ctx context.Context, in installer, own api.OwnRun, version gitVersion, byRemote bool,
) error {
	everywhere, err := s.doorEntries(in, own)
	if err != nil {
		return err
	}
	files := map[string][]entry{}
	written := map[policy.RepoName]bool{}
	var hooks []entry
	for _, run := range writeRuns(own) {
		if written[run.Repo] {
			continue
		}
		written[run.Repo] = true
		path := in.repoConfig(run.RepoID)
		files[path], err = in.identityEntries(run.Run, version)
		if err != nil {
			return err
		}
		files[in.repoHooksConfig(run.RepoID)] = []entry{{"core", "", "hooksPath", in.relayDir()}}
		everywhere = append(everywhere, s.includeFor(own, run.Repo, path)...)
		hooks = append(hooks, s.includeFor(own, run.Repo, in.repoHooksConfig(run.RepoID))...)
	}
	if own.Access == api.Read && wouldNameAnAccount(setting(ctx, "--global", "user.email")) {
		// A read run has no names, and what it commits in its own repository should be nobody's.
		path := filepath.Join(in.home, reposDir, "read.config")
		files[path] = []entry{{"user", "", "name", "gitdoor sandbox"}, {"user", "", "email", fallbackEmail}}
		everywhere = append(everywhere, s.includeFor(own, own.Repo, path)...)
	}
	if !byRemote {
		everywhere = slices.DeleteFunc(everywhere, func(e entry) bool { return e.section == "includeIf" })
		hooks = nil
	}
	files[in.runConfig()] = everywhere
	files[filepath.Join(in.home, hooksConfigFile)] = hooks
	for path, entries := range files {
		if err := writeConfig(path, entries); err != nil {
			return err
		}
	}
	return removeOthers(filepath.Join(in.home, reposDir), files)
}

func wouldNameAnAccount(email string) bool {
	return email == "" || strings.HasSuffix(email, "github.com") || strings.Contains(email, "@users.noreply.")
}

// removeOthers removes the configs of an earlier run's repositories.
func removeOthers(dir string, kept map[string][]entry) error {
	for _, path := range filesLike(dir, repoFileName) {
		if kept[path] != nil {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

// doorEntries send GitHub's URLs to the door. They hold in every directory, since a clone
// begins outside its repository, and a package manager fetches in a cache of its own.
func (s *Sandbox) doorEntries(in installer, own api.OwnRun) ([]entry, error) {
	door, err := url.Parse(s.URL)
	if err != nil {
		return nil, err
	}
	helper := fmt.Sprintf("!%s=%s %s credential", EnvHome, policy.ShellQuote(in.home), policy.ShellQuote(in.program))
	entries := []entry{
		// cargo's git library looks for a helper under the host alone, whatever the port.
		{"credential", door.Scheme + "://" + strings.TrimSuffix(door.Host, ":"+door.Port()), "helper", helper},
		{"credential", s.prefix(), "helper", ""}, // no other helper is asked, or handed the token to keep
		{"credential", s.prefix(), "helper", helper},
	}
	for _, prefix := range own.UpstreamPrefixes {
		entries = append(entries, entry{"url", s.prefix(), "insteadOf", prefix})
	}
	return entries, nil
}

// identityEntries make commits the run's, and make git sign them through the door.
func (in installer) identityEntries(run api.Run, version gitVersion) ([]entry, error) {
	// These beat user.name and user.email, which agents set out of habit.
	entries := []entry{
		{"author", "", "name", run.Author.Name},
		{"author", "", "email", run.Author.Email},
		{"committer", "", "name", run.Committer.Name},
		{"committer", "", "email", run.Committer.Email},
	}
	if run.SigningKey == "" || version.before(gitWithSSHSigning) { // an older git would not commit at all
		return entries, nil
	}
	signers := filepath.Join(in.home, signersFile)
	if err := writeFile(signers, run.Committer.Email+" "+run.SigningKey+"\n", 0o600); err != nil {
		return nil, err
	}
	publicKey := filepath.Join(in.home, signingKeyFile)
	if err := writeFile(publicKey, run.SigningKey+"\n", 0o600); err != nil {
		return nil, err
	}
	return append(entries,
		entry{"commit", "", "gpgSign", "true"},
		entry{"user", "", "signingKey", publicKey},
		entry{"gpg", "", "format", "ssh"},
		entry{"gpg", "ssh", "program", in.program},
		entry{"gpg", "ssh", "allowedSignersFile", signers},
	), nil
}

// literally escapes text for a glob of git's.
var literally = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `*`, `\*`, `?`, `\?`)

// includeFor returns the entries that include a file wherever a remote has one of the repository's URLs.
func (s *Sandbox) includeFor(own api.OwnRun, repo policy.RepoName, path string) []entry {
	var entries []entry
	for _, prefix := range s.doorPrefixes(own) {
		for _, ending := range urlEndings {
			pattern := literally.Replace(prefix) + inAnyCase(repo) + ending
			entries = append(entries, entry{"includeIf", "hasconfig:remote.*.url:" + pattern, "path", path})
		}
	}
	return entries
}

// inAnyCase returns a glob, since GitHub ignores the case of a repository's name and git does not.
func inAnyCase(repo policy.RepoName) string {
	var glob strings.Builder
	for _, r := range repo {
		if unicode.IsLetter(r) {
			fmt.Fprintf(&glob, "[%c%c]", unicode.ToLower(r), unicode.ToUpper(r))
		} else {
			glob.WriteRune(r)
		}
	}
	return glob.String()
}
