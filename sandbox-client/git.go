package sandboxclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// git is one run of the user's own git, in the current directory and under the
// user's env and config. Replace refs are off, since a push ignores them too.
type git struct {
	stdin  io.Reader
	stdout io.Writer // nil returns the output
	env    []string
	config []string // options before the subcommand
}

func (g git) run(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append(g.config, args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // git then removes its locks
	cmd.Env = append(append(os.Environ(), "GIT_NO_REPLACE_OBJECTS=1"), g.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = g.stdin, g.stdout, &stderr
	if g.stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); err != nil {
		said := strings.Join(strings.Fields(stderr.String()), " ")
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, policy.Escape(said))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func runGit(ctx context.Context, args ...string) (string, error) { return git{}.run(ctx, args...) }

// feedGit runs git with these lines as its input.
func feedGit(ctx context.Context, lines []string, args ...string) (string, error) {
	return git{stdin: inLines(lines)}.run(ctx, args...)
}

func inLines(lines []string) io.Reader {
	var text bytes.Buffer
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	return &text
}

// setting returns a value of git's config, or "" if there is none.
func setting(ctx context.Context, args ...string) string {
	value, _ := runGit(ctx, append([]string{"config", "--includes"}, args...)...)
	return value
}

// reaches reports whether a commit is in a tip's history. One that is not here is not.
func reaches(ctx context.Context, tip, commit oid.ID) bool {
	_, err := runGit(ctx, "merge-base", "--is-ancestor", commit.String(), tip.String())
	return err == nil
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// head is what is checked out.
type head struct {
	gitDir string
	ref    string // "HEAD" if it is detached
	id     oid.ID
}

func readHead(ctx context.Context) (h head, err error) {
	if h.gitDir, err = runGit(ctx, "rev-parse", "--absolute-git-dir"); err != nil {
		return h, err
	}
	if h.ref, err = runGit(ctx, "symbolic-ref", "-q", "HEAD"); err != nil {
		h.ref = "HEAD"
	}
	id, err := runGit(ctx, "rev-parse", "-q", "--verify", h.ref+"^{commit}")
	if err != nil {
		return h, errors.New("this branch has no commit yet")
	}
	h.id, err = oid.Parse(id)
	return h, err
}

// checkIdle fails while git is in the middle of something that remembers HEAD.
func (h head) checkIdle() error {
	for _, state := range [][2]string{
		{"rebase-merge", "rebase"}, {"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"},
		{"MERGE_HEAD", "merge"}, {"REVERT_HEAD", "revert"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"sequencer", "cherry-pick"},
	} {
		if exists(h.gitDir, state[0]) {
			return fmt.Errorf("`git %[1]s` is in progress; finish it with `git %[1]s --continue`, or undo it with `git %[1]s --abort`", state[1])
		}
	}
	return nil
}

// move stores a pack and moves the branch to a commit with the same tree, unless
// the branch has moved meanwhile. The work tree and the index need no change.
func (h *head) move(ctx context.Context, to oid.ID, pack []byte, reason string) error {
	if pack != nil {
		if _, err := (git{stdin: bytes.NewReader(pack)}).run(ctx, "index-pack", "--stdin"); err != nil {
			return err
		}
	}
	_, err := runGit(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", "gitdoor-sandbox "+reason, h.ref, to.String(), h.id.String())
	if err == nil {
		h.id = to
	}
	return err
}

// shellWord quotes text for sh.
func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
