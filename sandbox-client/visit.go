package sandboxclient

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gitdoor/gitdoor/policy"
)

const (
	visitsConfigFile = "visits.config"
	visitsDir        = "visits"
)

var visitFileName = regexp.MustCompile(`^[0-9a-f]{64}\.config$`)

// VisitsConfig returns the file in which a setup under [BorrowGitConfig], with this home, keeps its settings
// for the user's own checkouts. The command's env must include it, to beat a checkout's core.hooksPath.
func VisitsConfig(home string) string { return filepath.Join(home, visitsConfigFile) }

// isVisitor reports whether this is a command on the user's own machine, in a repository that it did not clone.
// Other shells, work trees and runs share that git directory, so setup writes nothing there.
func (in installer) isVisitor(settings gitSettings, gitDir string) bool {
	isOwnClone := slices.Contains(includesOf(filepath.Join(gitDir, "config")), in.runConfig())
	return len(settings.all(borrowedKey)) > 0 && !isOwnClone
}

// visit sets a repository up for this command alone, through a config that no other git reads.
func (in installer) visit(gitDir string, id policy.RepoID, untracked []refspec) error {
	path := filepath.Join(in.home, visitsDir, fmt.Sprintf("%x.config", sha256.Sum256([]byte(gitDir))))
	var entries []entry
	if !exists(path) {
		pattern := "gitdir:" + literally.Replace(gitDir)
		includes := configText([]entry{
			{"includeIf", pattern, "path", path},
			{"includeIf", pattern + "/worktrees/*", "path", path},
		})
		if err := writeFile(VisitsConfig(in.home), readRegular(VisitsConfig(in.home))+includes, 0o600); err != nil {
			return err
		}
		entries = []entry{{"include", "", "path", in.repoConfig(id)}, {"include", "", "path", in.repoHooksConfig(id)}}
	}
	for _, r := range untracked {
		entries = append(entries, entry{"remote", r.Remote, "fetch", r.Value})
	}
	return writeFile(path, readRegular(path)+configText(entries), 0o600)
}
