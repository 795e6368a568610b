package workspace

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
)

// isAllPushed reports whether the disarmed clone holds nothing that upstream lacks, but for ignored files.
// In doubt it says no. It goes by what upstream lists now and what the clone began with, since a push
// to anywhere moves the clone's own remote-tracking branches.
func (w *Workspace) isAllPushed(ctx context.Context, lease *api.Lease) bool {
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
	prints := func(want, args, input string) bool {
		git := gitcmd.Command{
			Dir: w.Clone(), Args: strings.Fields(args), Env: []string{"GIT_DIR=" + gitDir}, Stdin: strings.NewReader(input),
		}
		out, err := git.Output(ctx)
		return err == nil && strings.TrimSpace(out) == want
	}
	const ownCommits = "rev-list -1 --ignore-missing HEAD --exclude=refs/gitdoor/* --exclude=refs/remotes/* --all --stdin"
	return prints("", "status --porcelain --ignore-submodules=all", "") &&
		prints(readNote(gitDir, tagsFile), "for-each-ref refs/tags", "") &&
		prints("", ownCommits, excluding(readNote(gitDir, refsFile))+excluding(listUpstream(ctx, lease)))
}

// listUpstream returns the refs that the door lists. Without them, any new commit counts as work.
func listUpstream(ctx context.Context, lease *api.Lease) string {
	if lease == nil {
		return ""
	}
	git := gitcmd.Command{Dir: "/", Args: []string{"ls-remote", "--heads", "--tags", "--", lease.RemoteURL}}
	for name, value := range lease.Env {
		git.Env = append(git.Env, name+"="+value)
	}
	refs, _ := git.Output(ctx)
	return refs
}

var leadingID = regexp.MustCompile(`(?m)^[0-9a-f]{40,64}\b`)

// excluding returns the input by which rev-list leaves out all that the listed refs reach.
func excluding(refs string) string {
	var input strings.Builder
	for _, id := range leadingID.FindAllString(refs, -1) {
		input.WriteString("^" + id + "\n")
	}
	return input.String()
}

// NoteRefs is a command for a fresh clone. By what it writes, the command's tags and commits are told from upstream's.
const NoteRefs = "git for-each-ref refs/tags >.git/" + tagsFile + " && git for-each-ref >.git/" + refsFile

const (
	tagsFile = "cloned-tags"
	refsFile = "cloned-refs"
)

func readNote(gitDir, file string) string {
	name := filepath.Join(gitDir, file)
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	refs, _ := os.ReadFile(name) // without it, all counts as work
	return strings.TrimSpace(string(refs))
}
