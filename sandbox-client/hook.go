package sandboxclient

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Hook is one call of a hook that [Sandbox.Setup] installed.
type Hook struct {
	Home   string // where Setup stored the run
	File   string // holds the commit's message
	Source string // of the message, as git tells prepare-commit-msg
}

// Run gives the message the bot's co-author line and no foreign trailer, and says what it
// changes. It leaves alone a commit that the run did not make, and makes no network call.
func (h Hook) Run(ctx context.Context) error {
	own, err := readRun(h.Home)
	if err != nil {
		return err
	}
	// git keeps the message in the work tree's own git directory.
	gitDir := filepath.Dir(h.File)
	// git sets GIT_EDITOR to ":" when it starts no editor. A message given with -m or -F then has no comments.
	edited := os.Getenv("GIT_EDITOR") != ":"
	h.completeSetup(ctx, gitDir, edited)
	run, found := hookRun(ctx, own)
	if !found || h.hasLeft(ctx) {
		return nil
	}
	text, err := os.ReadFile(h.File)
	if err != nil {
		return err
	}
	rule := ruleOf(run)
	isCopy := replaying(gitDir) || exists(gitDir, "CHERRY_PICK_HEAD")
	if isCopy || hasOtherAuthor(rule) || isOlderThan(own.CreatedAt) {
		return nil
	}
	var comment string
	if edited {
		comment = commentMark(ctx)
	} else if h.Source != "message" {
		comment = "#"
	}
	body, tail := splitMessage(string(text), comment)
	switch {
	case repeatsStartCommit(ctx, run, body):
		// Its trailers are other people's, and the door lets a copy keep them.
	case edited && isTemplate(ctx, body, comment):
		// git aborts the commit only if the template stays as it is.
	case !isEmpty(body, comment):
		body = dropForeign(ctx, run, keepTestNotes(rule, body))
		if !slices.Contains(policy.CoAuthors(body), run.Committer) {
			fmt.Fprintf(os.Stderr, "gitdoor: added %s as a co-author\n", run.Committer.Name)
		}
		// Any line of the bot's is dropped too, so that the message ends with exactly one.
		body = policy.DropCoAuthors(body, func(p policy.Pair) bool { return p != run.Committer })
		body = policy.AddTrailer(body, "Co-Authored-By: "+run.Committer.String())
	case edited:
		// The message is empty but for co-author lines, which would keep git from aborting.
		body = withoutCoAuthors(body)
	}
	if body+tail == string(text) {
		return nil
	}
	return os.WriteFile(h.File, []byte(body+tail), 0o600)
}

// hasLeft reports whether the checkout no longer has a remote for the run. Most gits then drop the hook by themselves.
func (h Hook) hasLeft(ctx context.Context) bool {
	in := installer{home: h.Home}
	if strings.Contains(readRegular(in.path(runConfigFile)), "hasconfig:remote") {
		return false
	}
	common, err := commonGitDir(ctx)
	return err == nil && Join(ctx, h.Home) == nil && !in.hasJoined(common)
}

// completeSetup ignores failures, since a home that a harness has made read-only must not cost the commit its hook.
func (h Hook) completeSetup(ctx context.Context, gitDir string, edited bool) {
	in := installer{home: h.Home}
	if !in.hasJoined(gitDir) {
		_ = Join(ctx, h.Home)
	}
	if !edited { // the file for commit-msg stays free until it is needed, since many installers want it
		return
	}
	if common, err := commonGitDir(ctx); err == nil {
		_ = in.addHookLine(ctx, common, afterEditor)
	}
}

// ruleOf returns as much of the run's rule as a sandbox knows: all but the start state.
func ruleOf(run api.Run) *policy.Rule {
	return &policy.Rule{
		Author:      run.Author,
		Bot:         run.Committer,
		TrailerKeys: run.TrailerKeys,
		CoAuthors:   run.CoAuthors,
		Modes:       run.Policy,
	}
}

var testedBy = regexp.MustCompile(`(?mi)^Tested-by:([^<@\n]*)$`)

// keepTestNotes saves the text of a Tested-by line without an address, which mostly says how
// and not who. The door cannot tell it from a name, so it gets a key that vouches for nobody.
func keepTestNotes(rule *policy.Rule, body string) string {
	foreign := rule.ForeignTrailers(body)
	return testedBy.ReplaceAllStringFunc(body, func(text string) string {
		_, value, _ := strings.Cut(text, ":")
		isNote := func(line policy.TrailerLine) bool {
			hasAddress := strings.ContainsAny(line.Pair.Name, "<@") || line.Pair.Email != ""
			hasKey := strings.EqualFold(string(line.Key), "Tested-by")
			return hasKey && !hasAddress && strings.HasPrefix(line.Pair.Name, strings.TrimSpace(value))
		}
		if !slices.ContainsFunc(foreign, isNote) {
			return text
		}
		fmt.Fprintf(os.Stderr, "gitdoor: changed \"%s\" to \"Tested:\", since that key is for a person\n",
			policy.Escape(text))
		return "Tested:" + value
	})
}

// trailerValue returns what follows a line's key. The name holds all of a value that is not "Name <address>".
func trailerValue(line policy.TrailerLine) string {
	pair := line.Pair.Escaped()
	if pair.Email == "" || strings.Contains(pair.Name, "<") {
		return pair.Name
	}
	return pair.String()
}

// dropForeign removes the trailers that the door would refuse, and says so. It keeps the co-authors whose
// work is on the branch: the commit may be a squash of theirs, which the grant drop can allow later.
func dropForeign(ctx context.Context, run api.Run, body string) string {
	rule := ruleOf(run)
	foreign := rule.ForeignTrailers(body)
	if len(foreign) == 0 {
		return body
	}
	onBranch := authorsOnBranch(ctx, run)
	keep := func(line policy.TrailerLine) bool {
		return line.Key == policy.CoAuthoredBy && onBranch[strings.ToLower(line.Pair.Email)]
	}
	for _, line := range foreign {
		if !keep(line) {
			fmt.Fprintf(os.Stderr, "gitdoor: removed the line \"%s: %s\"; only \"%s\" or \"%s\" passes there\n",
				line.Key, trailerValue(line), run.Author, run.Committer)
		}
	}
	return rule.DropTrailersBut(body, keep)
}

// authorsOnBranch returns the addresses of the authors and co-authors whose commits
// the new one could replace: the branch has had them, and they are not beneath HEAD.
func authorsOnBranch(ctx context.Context, run api.Run) map[string]bool {
	tracking, _ := runGit(ctx, "for-each-ref", "--format=%(refname)", "refs/remotes/*/"+string(run.Branch))
	tips := strings.Fields(tracking)
	for _, id := range append(run.Drop, run.StartTip) {
		tips = append(tips, id.String())
	}
	log, _ := runGit(ctx, slices.Concat(
		[]string{"rev-list", "--ignore-missing", "--max-count=10000", "--no-commit-header", "--format=%x00%ae%n%B"},
		tips, []string{"--not", "--remotes=*/" + string(run.Base), "HEAD^@", "--"})...)
	addresses := map[string]bool{}
	for entry := range strings.SplitSeq(log, "\x00") {
		author, message, _ := strings.Cut(entry, "\n")
		addresses[strings.ToLower(author)] = true
		for _, pair := range policy.CoAuthors(message) {
			addresses[strings.ToLower(pair.Email)] = true
		}
	}
	delete(addresses, "")
	return addresses
}

// isOlderThan reports whether the commit that is being made keeps an author date from before the run.
func isOlderThan(began time.Time) bool {
	seconds, isKnown := authorDate()
	return isKnown && time.Unix(seconds, 0).Before(began.Add(-policy.ClockAllowance))
}

// authorDate returns the seconds that `git commit` gives its hooks.
func authorDate() (seconds int64, isKnown bool) {
	date, _, _ := strings.Cut(strings.TrimPrefix(os.Getenv("GIT_AUTHOR_DATE"), "@"), " ")
	seconds, err := strconv.ParseInt(date, 10, 64)
	return seconds, err == nil
}

// hasOtherAuthor reports whether the commit is someone else's. `git commit` gives its hooks
// the author. A merge or a revert may not, and is always by whoever makes it.
func hasOtherAuthor(rule *policy.Rule) bool {
	author := policy.Pair{Name: os.Getenv("GIT_AUTHOR_NAME"), Email: os.Getenv("GIT_AUTHOR_EMAIL")}
	return author.Email != "" && author.Email != fallbackEmail && !rule.Allows(author)
}

func withoutCoAuthors(message string) string {
	return policy.DropCoAuthors(message, func(policy.Pair) bool { return false })
}

// replaying reports whether a rebase makes this commit, and not the user at one of its stops.
func replaying(gitDir string) bool {
	done, err := os.ReadFile(filepath.Join(gitDir, "rebase-merge", "done"))
	if err != nil {
		return exists(gitDir, "rebase-apply", "rebasing")
	}
	steps := strings.Split(strings.TrimSpace(string(done)), "\n")
	verb, _, _ := strings.Cut(steps[len(steps)-1], " ")
	switch verb {
	case "exec", "x", "break", "b":
		return false
	case "edit", "e":
		return !exists(gitDir, "rebase-merge", "amend")
	}
	return true
}

// repeatsStartCommit reports whether this commit repeats one that was on the
// branch when the run began, as after `commit --amend --no-edit`.
func repeatsStartCommit(ctx context.Context, run api.Run, body string) bool {
	seconds, isKnown := authorDate()
	if !isKnown || run.StartTip.IsZero() || seconds > run.CreatedAt.Unix() {
		return false
	}
	// This fails if the start tip was never fetched, and then no commit here can repeat one of its commits.
	log, _ := runGit(ctx, "rev-list", "--max-count=10000", "--no-commit-header", "--format=%x00%at %ae%n%B",
		run.StartTip.String(), "--not", "--remotes=*/"+string(run.Base), "--")
	authorLine := fmt.Sprintln(seconds, os.Getenv("GIT_AUTHOR_EMAIL"))
	for entry := range strings.SplitSeq(log, "\x00") {
		message, sameAuthor := strings.CutPrefix(entry, authorLine)
		if sameAuthor && subject(message) == subject(body) {
			return true
		}
	}
	return false
}

func subject(message string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return strings.TrimSpace(line)
}

func commentMark(ctx context.Context) string {
	settings := strings.Split(setting(ctx, "--get-regexp", `^core\.comment(char|string)$`), "\n")
	_, mark, _ := strings.Cut(settings[len(settings)-1], " ")
	return cmp.Or(strings.TrimSuffix(mark, "auto"), "#")
}

// splitMessage separates the tail that git will remove: the last comments, and all from the scissors line on.
func splitMessage(text, comment string) (body, tail string) {
	var end, offset int
	for line := range strings.Lines(text) {
		if comment != "" && line == comment+" ------------------------ >8 ------------------------\n" {
			break
		}
		offset += len(line)
		if isText(line, comment) {
			end = offset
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
	if err != nil {
		return false
	}
	template, _ := splitMessage(string(text), comment)
	return strings.TrimSpace(template) == strings.TrimSpace(body)
}
