package fakegithub

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// This file holds the buttons of GitHub's pages that move a branch. Each takes the
// login of whoever clicks, and adds that account if there is none. A person's
// commits are by "LOGIN <ID+LOGIN@users.noreply.github.com>", and the committer is
// always "GitHub <noreply@github.com>". No ruleset binds a button.

// Method is a way to join two branches.
type Method string

// The methods. A branch cannot be updated by Squash.
const (
	Merge  Method = "merge"
	Squash Method = "squash"
	Rebase Method = "rebase"
)

// MergePull merges an open pull request, and returns the new tip of its base. The
// head branch stays. A merge commit is by login, and a squashed one by the pull request's opener.
func (r *Repo) MergePull(number int, method Method, login string) (oid.ID, error) {
	defer r.server.locked()()
	p, err := r.openPull(number)
	if err != nil {
		return oid.ID{}, err
	}
	base := r.tip(p.Base)
	m := &move{branch: p.Base, before: base, login: login, kind: "pr_merge"}
	switch method {
	case Merge:
		message := fmt.Sprintf("Merge pull request #%d from %s/%s\n\n%s", p.Number, p.headOwner(r), p.Head, p.Title)
		err = r.edit(m, login, func(w *worktree) { w.git("merge", "--no-ff", "-m", message, p.HeadID.String()) })
	case Squash:
		err = r.edit(m, p.Author, func(w *worktree) {
			message := w.squashMessage(p, base)
			w.git("merge", "--squash", p.HeadID.String())
			w.commit(message)
		})
	case Rebase:
		err = r.edit(m, login, func(w *worktree) { w.git("rebase", "--force-rebase", base.String(), p.HeadID.String()) })
	default:
		err = fmt.Errorf("%q is no way to merge", method)
	}
	if err != nil {
		return oid.ID{}, fmt.Errorf("merge pull request %d: %w", number, err)
	}
	p.Closed = true
	p.MergeCommit = m.after
	p.mergedAt = m.time
	r.settle()
	return m.after, nil
}

// UpdateBranch brings an open pull request's branch up to date with its base, and returns the new tip.
func (r *Repo) UpdateBranch(number int, method Method, login string) (oid.ID, error) {
	defer r.server.locked()()
	p, err := r.openPull(number)
	if err != nil {
		return oid.ID{}, err
	}
	base := r.tip(p.Base)
	switch {
	case r.isAncestor(base, p.HeadID):
		return oid.ID{}, fmt.Errorf("%s has no commits that %s lacks", p.Base, p.Head)
	case method == Merge:
		message := fmt.Sprintf("Merge branch '%s' into %s", p.Base, p.Head)
		return r.editHead(p, login, func(w *worktree) { w.git("merge", "--no-ff", "-m", message, base.String()) })
	case method == Rebase:
		return r.editHead(p, login, func(w *worktree) { w.git("rebase", base.String()) })
	}
	return oid.ID{}, fmt.Errorf("%q is no way to update a branch", method)
}

// Suggestion is a reviewer's proposal for one file.
type Suggestion struct {
	Reviewer string // a login; becomes a co-author, unless it is the one who commits
	Path     string
	Content  string // the whole file, with the suggestion applied
}

// CommitSuggestion commits a suggestion to an open pull request's branch, and returns the commit.
func (r *Repo) CommitSuggestion(number int, login string, suggestion Suggestion) (oid.ID, error) {
	defer r.server.locked()()
	p, err := r.openPull(number)
	if err != nil {
		return oid.ID{}, err
	}
	message := "Update " + suggestion.Path
	if suggestion.Reviewer != "" && suggestion.Reviewer != login {
		message += "\n\nCo-authored-by: " + r.server.ensureAccount(suggestion.Reviewer).identity()
	}
	return r.editHead(p, login, func(w *worktree) {
		w.write(suggestion.Path, suggestion.Content)
		w.commit(message)
	})
}

// DeleteBranch deletes a branch, which closes its open pull requests. Their refs/pull/N/head stay.
func (r *Repo) DeleteBranch(branch policy.Branch, login string) error {
	defer r.server.locked()()
	r.settle()
	tip := r.tip(branch)
	if tip.IsZero() || branch == r.defaultBranch {
		return fmt.Errorf("%s does not exist, or is the default branch", branch)
	}
	defer r.settle()
	return r.apply(&move{branch: branch, before: tip, login: login})
}

func (r *Repo) openPull(number int) (*pull, error) {
	r.settle()
	p := r.pulls[number-1]
	if p.Closed {
		return nil, fmt.Errorf("pull request %d is closed", number)
	}
	return p, nil
}

func (r *Repo) editHead(p *pull, login string, change func(*worktree)) (oid.ID, error) {
	if p.Fork {
		return oid.ID{}, fmt.Errorf("the branch of pull request %d is in a fork", p.Number)
	}
	m := &move{branch: p.Head, before: p.HeadID, login: login}
	if err := r.edit(m, login, change); err != nil {
		return oid.ID{}, fmt.Errorf("change the branch of pull request %d: %w", p.Number, err)
	}
	r.settle()
	return m.after, nil
}

// edit checks out m.before, lets change make commits by author, and moves the branch to the result.
func (r *Repo) edit(m *move, author string, change func(*worktree)) error {
	dir, err := os.MkdirTemp(r.server.options.Dir, "worktree-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w := &worktree{repo: r, dir: dir, author: r.server.ensureAccount(author)}
	w.git("init", "--template=")
	w.git("checkout", "--detach", m.before.String())
	change(w)
	tip := w.git("rev-parse", "HEAD")
	if w.err != nil {
		return w.err
	}
	m.after = must(oid.Parse(tip))
	return r.apply(m)
}

// apply moves a branch, if it is still at m.before, and records who did.
func (r *Repo) apply(m *move) error {
	finish := r.announce(m)
	defer finish()
	_, err := r.git(nil, nil, "update-ref", string(m.branch.Ref()), m.after.String(), m.before.String())
	return err
}

// worktree is a scratch checkout that shares a repository's objects. After its
// first failure it does nothing more, and err holds that failure.
type worktree struct {
	repo   *Repo
	dir    string
	author *account
	err    error
}

func (w *worktree) git(args ...string) string {
	if w.err != nil {
		return ""
	}
	env := []string{
		"GIT_OBJECT_DIRECTORY=" + filepath.Join(w.repo.Dir, "objects"),
		"GIT_AUTHOR_NAME=" + w.author.Login,
		"GIT_AUTHOR_EMAIL=" + w.author.email(),
		"GIT_COMMITTER_NAME=GitHub",
		"GIT_COMMITTER_EMAIL=noreply@github.com",
	}
	out, err := gitcmd.Command{Dir: w.dir, Args: args, Env: env}.Output(w.repo.server.ctx)
	if err != nil {
		w.err = fmt.Errorf("%w: %s", err, out) // git reports a conflict on stdout
	}
	return out
}

func (w *worktree) write(path, content string) {
	if w.err != nil {
		return
	}
	w.err = os.MkdirAll(filepath.Dir(filepath.Join(w.dir, path)), 0o700)
	if w.err != nil {
		return
	}
	w.err = os.WriteFile(filepath.Join(w.dir, path), []byte(content), 0o600)
	w.git("add", "--", path)
}

func (w *worktree) commit(message string) { w.git("commit", "--allow-empty", "-m", message) }

var coauthorLine = regexp.MustCompile(`(?im)^co-authored-by: *(.+)$`)

// squashMessage returns GitHub's default: one commit's own message, or else the
// title and a list of the messages. Every other author and co-author is credited.
func (w *worktree) squashMessage(p *pull, base oid.ID) string {
	var messages, credits []string
	credit := func(identity string) {
		line := "Co-authored-by: " + identity
		if !strings.Contains(identity, "<"+w.author.email()+">") && !slices.Contains(credits, line) {
			credits = append(credits, line)
		}
	}
	log := w.git("log", "-z", "--reverse", "--no-merges", "--format=%an <%ae>%n%B", base.String()+".."+p.HeadID.String())
	for entry := range strings.SplitSeq(strings.TrimSuffix(log, "\x00"), "\x00") {
		author, message, _ := strings.Cut(entry, "\n")
		credit(author)
		for _, match := range coauthorLine.FindAllStringSubmatch(message, -1) {
			credit(match[1])
		}
		messages = append(messages, strings.TrimSpace(coauthorLine.ReplaceAllString(message, "")))
	}
	subject, body, _ := strings.Cut(messages[0], "\n")
	if len(messages) > 1 {
		subject = p.Title
		body = "* " + strings.Join(messages, "\n\n* ")
		if len(credits) > 0 {
			body += "\n\n---------"
		}
	}
	// `git commit` drops the blank lines around a part that is empty.
	return fmt.Sprintf("%s (#%d)\n\n%s\n\n%s", subject, p.Number, body, strings.Join(credits, "\n"))
}
