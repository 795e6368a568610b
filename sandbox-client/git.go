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
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// git is one run of the user's own git, in the current directory and under the
// user's env and config. Replace refs are off, since a push ignores them too.
type git struct {
	stdin  io.Reader
	stdout io.Writer // nil returns the output
	stderr io.Writer // takes git's messages as they come; nil puts them in the error
	dir    string    // in place of the current directory
	env    []string
	config []string // options before the subcommand
}

func (g git) run(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.config, args)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // git then removes its locks
	// With GIT_CONFIG, git config would read another file than the rest of git does.
	isForConfigAlone := func(variable string) bool { return strings.HasPrefix(variable, "GIT_CONFIG=") }
	env := slices.DeleteFunc(os.Environ(), isForConfigAlone)
	cmd.Env = slices.Concat(env, []string{"GIT_NO_REPLACE_OBJECTS=1"}, g.env)
	cmd.Stdin = g.stdin
	cmd.Stdout = g.stdout
	cmd.Stderr = &stderr
	cmd.Dir = g.dir
	if g.stderr != nil {
		cmd.Stderr = g.stderr
	}
	if g.stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); err != nil {
		message := strings.Join(strings.Fields(stderr.String()), " ")
		if message == "" {
			return "", fmt.Errorf("git %s: %w", args[0], err)
		}
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, policy.Escape(message))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func runGit(ctx context.Context, args ...string) (string, error) { return git{}.run(ctx, args...) }

// feedGit runs git with these lines as its input.
func feedGit(ctx context.Context, lines []string, args ...string) (string, error) {
	return git{stdin: linesReader(lines)}.run(ctx, args...)
}

func linesReader(lines []string) io.Reader {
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

// reaches reports whether a commit is in a tip's history. It is false if this repository lacks either.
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

func readHead(ctx context.Context) (head, error) {
	if err := checkConfigEnv(); err != nil {
		return head{}, err
	}
	gitDir, err := runGit(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return head{}, err
	}
	ref, err := runGit(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil {
		ref = "HEAD"
	}
	hex, err := runGit(ctx, "rev-parse", "-q", "--verify", ref+"^{commit}")
	if err != nil {
		return head{}, errors.New("this branch has no commit yet")
	}
	id, err := oid.Parse(hex)
	return head{gitDir: gitDir, ref: ref, id: id}, err
}

// operations lists what git keeps in its directory while a command waits for the user.
var operations = []struct{ file, command string }{
	{"rebase-merge", "rebase"},
	{"rebase-apply/applying", "am"},
	{"rebase-apply", "rebase"},
	{"MERGE_HEAD", "merge"},
	{"REVERT_HEAD", "revert"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"sequencer", "cherry-pick"},
}

// checkIdle fails while git is in the middle of something that remembers HEAD.
func (h head) checkIdle() error {
	for _, operation := range operations {
		if exists(h.gitDir, operation.file) {
			return fmt.Errorf("`git %[1]s` is in progress; "+
				"finish it with `git %[1]s --continue`, or undo it with `git %[1]s --abort`", operation.command)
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
	_, err := runGit(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", "gitdoor-sandbox "+reason,
		h.ref, to.String(), h.id.String())
	if err != nil {
		return err
	}
	h.id = to
	return nil
}
