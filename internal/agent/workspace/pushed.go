package workspace

import (
	"context"
	"io/fs"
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
	// These hold work that no ref reaches, such as what a rebase has stashed.
	for _, pattern := range []string{"worktrees/*", "rebase-*", "sequencer*", "MERGE_AUTOSTASH"} {
		if found, _ := fs.Glob(os.DirFS(gitDir), pattern); len(found) > 0 {
			return false
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // git would wait for ever on a FIFO
	defer cancel()
	prints := func(want, args string) bool {
		git := gitcmd.Command{Dir: w.Clone(), Args: strings.Fields(args), Env: []string{"GIT_DIR=" + gitDir}}
		out, err := git.Output(ctx)
		return err == nil && strings.TrimSpace(out) == want
	}
	return prints("", "status --porcelain --ignore-submodules=all") &&
		prints(clonedTags(gitDir), "for-each-ref refs/tags") &&
		prints("", "rev-list -1 HEAD --exclude=refs/gitdoor/* --all --not --remotes=origin --tags --")
}

// NoteTags is a command for a fresh clone. By what it writes, a tag of the command's is told from upstream's.
const NoteTags = "git for-each-ref refs/tags >.git/" + tagsFile

const tagsFile = "cloned-tags"

func clonedTags(gitDir string) string {
	name := filepath.Join(gitDir, tagsFile)
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	tags, _ := os.ReadFile(name) // without it, any tag counts as work
	return strings.TrimSpace(string(tags))
}
