package sandboxclient

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Hook is one call of a hook that [Sandbox.Setup] installed.
type Hook struct {
	Home   string // where Setup stored the run
	File   string // holds the commit's message
	Source string // of the message, as git tells prepare-commit-msg
}

// Run gives the message the bot's co-author line and no foreign one. It makes no network call.
func (h Hook) Run(ctx context.Context) error {
	var run api.Run
	if err := readJSON(filepath.Join(h.Home, runFile), &run); err != nil || run.Access != api.Write {
		return err
	}
	// git keeps the message in the work tree's own git directory.
	text, err := os.ReadFile(h.File)
	if err != nil || replaying(filepath.Dir(h.File)) {
		return err
	}
	// git sets GIT_EDITOR so when it starts none, and then a given message has no comments.
	edited, comment := os.Getenv("GIT_EDITOR") != ":", ""
	if edited {
		comment = commentMark(ctx)
	} else if h.Source != "message" {
		comment = "#"
	}
	body, tail := splitMessage(string(text), comment)
	allowed := func(p policy.Pair) bool { return p == run.Author }
	switch original, carried := carriedMessage(ctx, run, body); {
	case carried:
		theirs := policy.CoAuthors(original)
		body = policy.DropCoAuthors(body, func(p policy.Pair) bool { return allowed(p) || p == run.Committer || slices.Contains(theirs, p) })
	case edited && isTemplate(ctx, body, comment):
	case !isEmpty(body, comment):
		body = addTrailer(policy.DropCoAuthors(body, func(p policy.Pair) bool { return allowed(p) && p != run.Committer }), "Co-Authored-By: "+run.Committer.String())
	case edited:
		body = withoutCoAuthors(body) // so that git aborts
	}
	if body+tail == string(text) {
		return nil
	}
	return os.WriteFile(h.File, []byte(body+tail), 0o600)
}

// replaying reports whether a rebase makes this commit, and not the user at one of its stops.
func replaying(gitDir string) bool {
	done, err := os.ReadFile(filepath.Join(gitDir, "rebase-merge", "done"))
	if err != nil {
		return exists(gitDir, "rebase-apply", "rebasing")
	}
	steps := strings.Split(strings.TrimSpace(string(done)), "\n")
	switch verb, _, _ := strings.Cut(steps[len(steps)-1], " "); verb {
	case "exec", "x", "break", "b":
		return false
	case "edit", "e":
		return !exists(gitDir, "rebase-merge", "amend")
	}
	return true
}

// carriedMessage returns the message of the start commit that this commit
// repeats, as after `commit --amend --no-edit`. Its co-authors are to stay.
func carriedMessage(ctx context.Context, run api.Run, body string) (string, bool) {
	date, _, _ := strings.Cut(strings.TrimPrefix(os.Getenv("GIT_AUTHOR_DATE"), "@"), " ")
	if seconds, err := strconv.ParseInt(date, 10, 64); err != nil || run.StartTip.IsZero() || seconds > run.CreatedAt.Unix() {
		return "", false
	}
	subject := func(message string) string {
		line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
		return strings.TrimSpace(line)
	}
	// A start tip that was never fetched cannot be repeated.
	log, _ := runGit(ctx, "rev-list", "--max-count=10000", "--no-commit-header", "--format=%x00%at %ae%n%B", run.StartTip.String(), "--not", "--remotes=*/"+string(run.Base), "--")
	for entry := range strings.SplitSeq(log, "\x00") {
		if message, ok := strings.CutPrefix(entry, date+" "+os.Getenv("GIT_AUTHOR_EMAIL")+"\n"); ok && subject(message) == subject(body) {
			return message, true
		}
	}
	return "", false
}

func commentMark(ctx context.Context) string {
	settings := strings.Split(setting(ctx, "--get-regexp", `^core\.comment(char|string)$`), "\n")
	_, mark, _ := strings.Cut(settings[len(settings)-1], " ")
	return cmp.Or(strings.TrimSuffix(mark, "auto"), "#")
}

// splitMessage cuts off what git will: the last comments, and all after the scissors.
func splitMessage(text, comment string) (body, tail string) {
	end, at := 0, 0
	for line := range strings.Lines(text) {
		if comment != "" && line == comment+" ------------------------ >8 ------------------------\n" {
			break
		}
		if at += len(line); isText(line, comment) {
			end = at
		}
	}
	return text[:end], text[end:]
}

func isText(line, comment string) bool {
	return strings.TrimSpace(line) != "" && (comment == "" || !strings.HasPrefix(line, comment))
}

// isEmpty reports whether git would abort the commit, were it not for co-author lines.
func isEmpty(body, comment string) bool {
	for line := range strings.Lines(withoutCoAuthors(body)) {
		if isText(line, comment) && !strings.HasPrefix(line, "Signed-off-by: ") {
			return false
		}
	}
	return true
}

// isTemplate reports whether the body is commit.template unedited, at which git aborts too.
func isTemplate(ctx context.Context, body, comment string) bool {
	text, err := os.ReadFile(setting(ctx, "--type=path", "commit.template"))
	template, _ := splitMessage(string(text), comment)
	return err == nil && strings.TrimSpace(template) == strings.TrimSpace(body)
}

var trailerBlock = regexp.MustCompile(`^(?:(?:[\w-]+: .*|\(cherry picked from .*)\n(?:[ \t].*\n)*)+$`)

// addTrailer ends the body with the line, among the trailers if it has some.
func addTrailer(body, line string) string {
	body = strings.TrimRight(body, " \t\r\n") + "\n"
	if at := strings.LastIndex(strings.TrimLeft(body, "\n"), "\n\n"); at < 0 || !trailerBlock.MatchString(strings.TrimLeft(body, "\n")[at+2:]) {
		body += "\n"
	}
	return body + line + "\n"
}
