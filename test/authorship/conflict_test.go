package authorship

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file sees a rebase, merge, cherry-pick or am through its conflicts.

// stoppedAt returns the git command that waits to be continued, or "".
func stoppedAt(c *doortest.Checkout) string {
	for _, sign := range []struct{ file, command string }{
		{"rebase-merge", "rebase"},
		{"rebase-apply/applying", "am"},
		{"rebase-apply", "rebase"},
		{"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"},
	} {
		if _, err := os.Stat(filepath.Join(c.Dir, ".git", sign.file)); err == nil {
			return sign.command
		}
	}
	return ""
}

// attempt runs a command line, and resolves its conflicts. If it cannot be finished, it is aborted.
func (s *story) attempt(c *doortest.Checkout, command string) bool {
	_, ok := s.run(c, command)
	return ok || s.finish(c, "")
}

// finish continues whatever has stopped at a conflict. At each stop it runs habit, if that is given.
func (s *story) finish(c *doortest.Checkout, habit string) (ok bool) {
	for command := stoppedAt(c); command != ""; command = stoppedAt(c) {
		unmerged := strings.Fields(c.Git("diff", "--name-only", "--diff-filter=U"))
		if len(unmerged) == 0 {
			s.must(c, "git "+command+" --abort")
			return false
		}
		for _, file := range unmerged {
			markConflicts(c, file)
			c.Write(file, keepBothSides(readFile(c, file)))
		}
		s.events = append(s.events, "conflicts resolved")
		s.sayf("(both sides are kept)")
		var out string
		out, ok = s.run(c, "git add "+strings.Join(unmerged, " ")+" && "+habit+"git "+command+" --continue")
		isEmpty := strings.Contains(out, "nothing to commit") || strings.Contains(out, "is now empty")
		if !ok && isEmpty {
			_, ok = s.run(c, "git "+command+" --skip")
		}
	}
	return ok
}

// markConflicts writes a file's conflicts anew, with their base, and with markers of ten characters.
// A base that git has merged can hold ordinary markers. This fails, harmlessly, if one side has deleted the file.
func markConflicts(c *doortest.Checkout, file string) {
	const attributes = ".git/long-markers"
	c.Write(attributes, "* conflict-marker-size=10\n")
	_, _ = c.Try("-c", "core.attributesFile="+attributes, "checkout", "--conflict=diff3", "--", file)
}

// keepBothSides resolves each conflict to our lines, and then those that their side adds.
func keepBothSides(text string) string {
	var resolved, ours, base, theirs []string
	section := &resolved
	for line := range strings.Lines(text) {
		marker, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch marker {
		case "<<<<<<<<<<":
			ours, base, theirs = nil, nil, nil
			section = &ours
		case "||||||||||":
			section = &base
		case "==========":
			section = &theirs
		case ">>>>>>>>>>":
			isOld := func(line string) bool { return slices.Contains(ours, line) || slices.Contains(base, line) }
			resolved = slices.Concat(resolved, ours, slices.DeleteFunc(theirs, isOld))
			section = &resolved
		default:
			*section = append(*section, line)
		}
	}
	return strings.Join(resolved, "")
}
