package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
)

// isAllPushed reports whether the disarmed clone holds nothing that upstream lacks, but for ignored files.
// In doubt it says no.
func (w *Workspace) isAllPushed(ctx context.Context) bool {
	files, err := os.ReadDir(w.Clone())
	if err != nil {
		return false
	}
	if len(files) == 0 {
		return true // the clone failed
	}
	gitDir := filepath.Join(w.Clone(), ".git")
	if info, err := os.Lstat(gitDir); err != nil || !info.IsDir() {
		return false // anything else could lead git out of the workspace
	}
	// A clone has packed its tags, so any that is loose came later.
	for _, dir := range []string{"worktrees", "refs/tags"} {
		if added, _ := os.ReadDir(filepath.Join(gitDir, dir)); len(added) > 0 {
			return false
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // git would wait for ever on a FIFO
	defer cancel()
	findsNothing := func(args string) bool {
		git := gitcmd.Command{Dir: w.Clone(), Args: strings.Fields(args), Env: []string{"GIT_DIR=" + gitDir}}
		out, err := git.Output(ctx)
		return err == nil && out == ""
	}
	return findsNothing("status --porcelain --ignore-submodules=all") &&
		findsNothing("rev-list -1 HEAD --exclude=refs/gitdoor/* --all --not --remotes=origin --tags --")
}
