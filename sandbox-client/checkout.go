package sandboxclient

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

type refspec struct {
	Remote string `json:"remote"`
	Value  string `json:"value"`
}

func (r refspec) key() string { return "remote." + r.Remote + ".fetch" }

func commonGitDir(ctx context.Context) (string, error) {
	return runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

// join completes a checkout that has the hook: it notes it for Undo, makes it track the
// runs' branches, and sees to it that git finds their names. The runs are those of writeRunsHere.
func (s *Sandbox) join(ctx context.Context, in installer, gitDir string, own api.OwnRun, runs []api.OwnRun) error {
	settings := readGitSettings(ctx)
	if in.isVisitor(settings, gitDir) {
		return nil
	}
	untracked := s.untrackedBranches(settings, own, runs)
	if err := in.noteCheckout(gitDir, untracked...); err != nil {
		return err
	}
	config := filepath.Join(gitDir, "config")
	for _, r := range untracked {
		if err := editConfig(ctx, config, "--add", r.key(), r.Value); err != nil {
			return err
		}
	}
	// A git before 2.36 cannot match by remote, and none matches a URL with a password.
	names := in.repoConfig(runs[0].RepoID)
	if !slices.ContainsFunc(settings, func(s gitSetting) bool { return s.file == names }) {
		if err := setIncludes(config, repoConfigPath.MatchString, names); err != nil {
			return err
		}
	}
	return writeHooksInclude(gitDir, in.repoHooksConfig(runs[0].RepoID))
}

// hasJoined reports whether join has completed the git directory, for one of the token's repositories,
// and where it is now: Undo would not find one that was moved or copied since.
func (in installer) hasJoined(gitDir string, own api.OwnRun) bool {
	gitDir, _ = filepath.Abs(gitDir) // a path that cannot be resolved has no note
	gitDir, _ = filepath.EvalSymlinks(gitDir)
	if !exists(in.notePath(gitDir)) {
		return false
	}
	include := readRegular(filepath.Join(gitDir, hooksIncludeFile))
	return slices.ContainsFunc(writeRuns(own), func(run api.OwnRun) bool {
		return include == configText([]entry{{"include", "", "path", in.repoHooksConfig(run.RepoID)}})
	})
}

// untrackedBranches returns the refspecs that a clone of one branch lacks, as one made with --depth does.
// Without them a push leaves no remote-tracking ref, which gh and --force-with-lease go by.
func (s *Sandbox) untrackedBranches(settings gitSettings, own api.OwnRun, runs []api.OwnRun) []refspec {
	var missing []refspec
	for _, run := range runs {
		// Each is a pattern, since a fetch fails for a plain name that is not upstream yet.
		pattern := cmp.Or(string(run.BranchPrefix), string(run.Branch)) + "*"
		wanted := string(run.Branch.Ref())
		if run.BranchPrefix != "" {
			wanted = string(policy.Branch(pattern).Ref())
		}
		for _, remote := range s.remotesFor(settings, own, run.Repo) {
			r := refspec{remote, fmt.Sprintf("+refs/heads/%[1]s:refs/remotes/%[2]s/%[1]s", pattern, remote)}
			fetched := settings.all(r.key())
			tracks := func(have gitSetting) bool { return refspecCovers(have.value, wanted) }
			// A bare clone's remote has no refspec, and tracks nothing on purpose.
			if len(fetched) > 0 && !slices.ContainsFunc(fetched, tracks) {
				missing = append(missing, r)
				settings = append(settings, gitSetting{section: "remote", subsection: remote, name: "fetch", value: r.Value})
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

// Applies reports whether the token may write the repository in which the hook runs. If not, the
// hook must do nothing. A later clone has only the hook, so its first commit completes its setup.
func (h Hook) Applies(ctx context.Context) (bool, error) {
	own, err := readRun(h.Home)
	if err != nil {
		return false, err
	}
	// Asking git would add a third to the hook's time, so the usual clone is told by a file of its own.
	in := installer{home: h.Home}
	if in.hasJoined(filepath.Dir(h.File), own) {
		return true, nil
	}
	stored, err := readCredential(h.Home)
	if err != nil {
		return false, err
	}
	s := &Sandbox{URL: stored.URL}
	runs := s.writeRunsHere(readGitSettings(ctx), own)
	if len(runs) == 0 {
		return false, nil
	}
	gitDir, err := commonGitDir(ctx)
	if err != nil {
		return false, err
	}
	if in.hasJoined(gitDir, own) { // this is a linked work tree
		return true, nil
	}
	// A harness may make the home read-only, which must not cost the commit its hook. Status names what is missing.
	_ = s.join(ctx, in, gitDir, own, runs)
	return true, nil
}
