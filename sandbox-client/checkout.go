package sandboxclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

func commonGitDir(ctx context.Context) (string, error) {
	return runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

func (in installer) checkoutConfig(gitDir string) string {
	return filepath.Join(in.home, checkoutsDir, fmt.Sprintf("%x.config", sha256.Sum256([]byte(gitDir))))
}

// join gives the current checkout the run's settings, and reports whether it is one that the token may write.
func (s *Sandbox) join(ctx context.Context, in installer, own api.OwnRun) (bool, error) {
	gitDir, err := commonGitDir(ctx)
	if err != nil {
		return false, nil //nolint:nilerr // git fails outside a repository
	}
	config := filepath.Join(gitDir, "config")
	if err := checkRegular(config); err != nil {
		return false, err
	}
	settings := slices.DeleteFunc(readGitSettings(ctx), func(s gitSetting) bool { return s.isFrom(in.path(checkoutsDir)) })
	runs := s.writeRunsHere(settings, own)
	path := in.checkoutConfig(gitDir)
	if len(runs) == 0 {
		return false, os.RemoveAll(path) // it may have had another remote
	}
	// The checkout includes the run's settings itself, for a harness that turns the global config off.
	entries := []entry{include(in.path(runConfigFile))}
	entries = append(entries, whileRemote(ctx, settings, s.remotesFor(settings, own, runs[0].Repo)[0],
		in.repoConfig(runs[0].RepoID)))
	if err := in.write(path, configText(append(entries, s.untrackedBranches(settings, own, runs)...))); err != nil {
		return false, err
	}
	if settings.areBorrowed() { // the user's other shells read the checkout's config
		pattern := "gitdir:" + literally.Replace(gitDir)
		err = setEntries(globalConfigPath(ctx), func(named string) bool { return named == path },
			entry{"includeIf", pattern, "path", path}, entry{"includeIf", pattern + "/worktrees/*", "path", path})
	} else {
		err = in.includeIn(change{Kind: included, Path: config, GitDir: gitDir}, include(path))
	}
	if err != nil {
		return false, err
	}
	return true, in.addHookLine(ctx, gitDir, beforeEditor, afterEditor)
}

// whileRemote includes a file for as long as the remote has its URL, or for good if this git cannot tell.
func whileRemote(ctx context.Context, settings gitSettings, remote, path string) entry {
	version, _ := readGitVersion(ctx)
	url := settings.last("remote." + remote + ".url").value
	if url == "" || !canMatchByRemote(ctx, version) {
		return include(path)
	}
	glob := urlCredential.ReplaceAllString(literally.Replace(url), "$1*@")
	return entry{"includeIf", "hasconfig:remote.*.url:" + glob, "path", path}
}

func include(path string) entry { return entry{"include", "", "path", path} }

// includeIn ends the git config of the change with these entries, in place of this setup's earlier ones.
func (in installer) includeIn(c change, entries ...entry) error {
	if err := in.note(c); err != nil {
		return err
	}
	return setEntries(c.Path, in.isOwnPath, entries...)
}

// Join completes the setup of a checkout that was made, moved or copied after [Sandbox.Setup] stored a run in the home.
// It needs no door, and leaves alone a checkout that the token may not write.
func Join(ctx context.Context, home string) error {
	own, runErr := readRun(home)
	stored, credentialErr := readCredential(home)
	if err := errors.Join(runErr, credentialErr); err != nil {
		return err
	}
	s := &Sandbox{URL: stored.URL}
	_, err := s.join(ctx, installer{home: home}, own)
	return err
}

// hasJoined runs no git, which would add a third to the hook's time. It is false for a linked work tree's directory.
func (in installer) hasJoined(gitDir string) bool {
	gitDir, _ = filepath.Abs(gitDir) // a path that cannot be resolved has not joined
	gitDir, _ = filepath.EvalSymlinks(gitDir)
	path := in.checkoutConfig(gitDir)
	return exists(path) && namesPath(filepath.Join(gitDir, "config"), func(named string) bool { return named == path })
}

// untrackedBranches returns the refspecs that a clone of one branch lacks, as one made with --depth does.
// Without them a push leaves no remote-tracking ref, which gh and --force-with-lease go by.
func (s *Sandbox) untrackedBranches(settings gitSettings, own api.OwnRun, runs []api.OwnRun) []entry {
	var missing []entry
	for _, run := range runs {
		// Each is a pattern, since a fetch fails for a plain name that is not upstream yet.
		pattern := cmp.Or(string(run.BranchPrefix), string(run.Branch)) + "*"
		wanted := string(run.Branch.Ref())
		if run.BranchPrefix != "" {
			wanted = string(policy.Branch(pattern).Ref())
		}
		for _, remote := range s.remotesFor(settings, own, run.Repo) {
			refspec := fmt.Sprintf("+refs/heads/%[1]s:refs/remotes/%[2]s/%[1]s", pattern, remote)
			fetched := settings.all("remote." + remote + ".fetch")
			tracks := func(have gitSetting) bool { return refspecCovers(have.value, wanted) }
			// A bare clone's remote has no refspec, and tracks nothing on purpose.
			if len(fetched) > 0 && !slices.ContainsFunc(fetched, tracks) {
				missing = append(missing, entry{"remote", remote, "fetch", refspec})
				settings = append(settings, gitSetting{section: "remote", subsection: remote, name: "fetch", value: refspec})
			}
		}
	}
	return missing
}

func refspecCovers(refspec, ref string) bool {
	source, _, _ := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
	start, isPattern := strings.CutSuffix(source, "*")
	if isPattern {
		return strings.HasPrefix(ref, start)
	}
	return source == ref
}
