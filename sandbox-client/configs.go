package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// The settings that setup gives git are in these files of the home, and none holds a token:
//
//	run.config               included by the user's config: the way to the door, and by remote, repos/ID.config
//	repos/ID.config          the names, signing and the hook, for one repository
//	checkouts/HASH.config    included by one checkout: both of those, and the refspecs that it lacks
//
// Only the run's repositories have a config, and git skips an include that it cannot find.
// So a checkout of an earlier run, or of a setup that is gone, is an ordinary one.
const (
	runConfigFile  = "run.config"
	reposDir       = "repos"
	checkoutsDir   = "checkouts"
	signersFile    = "allowed_signers"
	signingKeyFile = "signing_key.pub"
)

// fallbackEmail can belong to no one. GitHub would link an invented address on
// its noreply domain to whoever holds that login.
const fallbackEmail = "sandbox@gitdoor.invalid"

func (in installer) repoConfig(id policy.RepoID) string {
	return filepath.Join(in.home, reposDir, fmt.Sprintf("%d.config", id))
}

// writeConfigs writes the settings that stand in for the run's env.
func (s *Sandbox) writeConfigs(
	ctx context.Context, in installer, own api.OwnRun, version gitVersion, byRemote bool,
) error {
	everywhere, err := s.doorEntries(in, own)
	if err != nil {
		return err
	}
	prefixes := s.doorPrefixes(own)
	for i, prefix := range prefixes {
		prefixes[i] = literally.Replace(prefix)
	}
	files := map[string][]entry{}
	add := func(repo policy.RepoName, path string, entries []entry) {
		if byRemote && files[path] == nil {
			everywhere = append(everywhere, includeByRemote(prefixes, repo, path)...)
		}
		files[path] = entries
	}
	for _, run := range slices.Backward(writeRuns(own)) { // for one repository, the first run's entries hold
		signing, err := in.signingEntries(run.Run, version)
		if err != nil {
			return err
		}
		add(run.Repo, in.repoConfig(run.RepoID), slices.Concat(nameEntries(run.Run), signing, in.hookEntries()))
	}
	if own.Access == api.Read && wouldNameAnAccount(setting(ctx, "--global", "user.email")) {
		// A read run has no names, and what it commits in its own repository should be nobody's.
		nobody := []entry{{"user", "", "name", "gitdoor sandbox"}, {"user", "", "email", fallbackEmail}}
		add(own.Repo, filepath.Join(in.home, reposDir, "read.config"), nobody)
	}
	files[in.path(runConfigFile)] = append(everywhere, entry{"gitdoor", "", "join", in.command("join")})
	for path, entries := range files {
		if err := in.write(path, configText(entries)); err != nil {
			return err
		}
	}
	for _, c := range in.changes() {
		isEarlierRuns := c.Kind == written && filepath.Dir(c.Path) == in.path(reposDir) && files[c.Path] == nil
		// The checkout joins again, without that condition.
		breaksGit := c.Kind == written && !byRemote && strings.Contains(readRegular(c.Path), "hasconfig:remote")
		if isEarlierRuns || breaksGit {
			err = errors.Join(err, os.RemoveAll(c.Path))
		}
	}
	return err
}

func wouldNameAnAccount(email string) bool {
	return email == "" || strings.HasSuffix(email, "github.com") || strings.Contains(email, "@users.noreply.")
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

// nameEntries beat user.name and user.email, which agents set out of habit.
func nameEntries(run api.Run) []entry {
	return []entry{
		{"author", "", "name", run.Author.Name},
		{"author", "", "email", run.Author.Email},
		{"committer", "", "name", run.Committer.Name},
		{"committer", "", "email", run.Committer.Email},
	}
}

// signingEntries make git sign commits through the door.
func (in installer) signingEntries(run api.Run, version gitVersion) ([]entry, error) {
	if run.SigningKey == "" || version.before(gitWithSSHSigning) { // an older git would not commit at all
		return nil, nil
	}
	if err := in.write(in.path(signersFile), run.Committer.Email+" "+run.SigningKey+"\n"); err != nil {
		return nil, err
	}
	if err := in.write(in.path(signingKeyFile), run.SigningKey+"\n"); err != nil {
		return nil, err
	}
	return []entry{
		{"commit", "", "gpgSign", "true"},
		{"user", "", "signingKey", in.path(signingKeyFile)},
		{"gpg", "", "format", "ssh"},
		{"gpg", "ssh", "program", in.program},
		{"gpg", "ssh", "allowedSignersFile", in.path(signersFile)},
	}, nil
}

// literally escapes text for a glob of git's.
var literally = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `*`, `\*`, `?`, `\?`)

// includeByRemote returns the entries that include a file wherever a remote's URL is a glob and then the repository.
func includeByRemote(globs []string, repo policy.RepoName, path string) []entry {
	var entries []entry
	for _, glob := range globs {
		for _, ending := range urlEndings {
			pattern := glob + inAnyCase(repo) + ending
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
