package authorship

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// This file reads upstream with git, and holds it against the ledger. It asks the door nothing.

var (
	workName    = regexp.MustCompile(`\bW\d+\b|^Begin|^Share`)
	trailerName = regexp.MustCompile(`(?m)^\S+-by: (\S+) <`)
)

func (s *story) workOf(subject string) *work { return s.works[workName.FindString(subject)] }

// filesOf returns those of the listed files whose work matches.
func (s *story) filesOf(listing string, matches func(*work) bool) []string {
	return slices.DeleteFunc(strings.Fields(listing), func(file string) bool {
		return s.works[file] == nil || !matches(s.works[file])
	})
}

// ownContent returns each line of the run's own work in the sandbox's last commit, as "FILE:LINE".
func (s *story) ownContent() []string {
	return slices.DeleteFunc(linesOf(s.sandbox.Git, "HEAD"), func(found string) bool {
		_, line, _ := strings.Cut(found, ":")
		return s.works[line] == nil || s.works[line].author != ""
	})
}

// linesOf returns each line of each file in a commit, as "FILE:LINE".
func linesOf(git func(...string) string, commit string) []string {
	return strings.Split(strings.ReplaceAll(git("grep", "", commit), commit+":", ""), "\n")
}

// requireUpstreamHas requires the run's lines on the branch, and all that people have pushed to it.
func (s *story) requireUpstreamHas(own []string) {
	require.Subset(s.t, linesOf(s.world.Upstream, "w"), own, "a hint has lost the run's work")
	files := strings.Fields(s.world.Upstream("ls-tree", "--name-only", "w"))
	for _, w := range s.works {
		if w.mustStay {
			require.Contains(s.t, files, w.name, "a person's push is lost")
		}
	}
}

// shown is a commit of the pull request, as git shows it.
type shown struct {
	id, author, committer, message string
	isMerge                        bool
	files                          string // for a merge, those that differ from every parent
}

func (s *story) readPullRequest() []shown {
	const format = "--format=%x01%H%x00%P%x00%an%x00%cn%x00%B%x00"
	log := s.world.Upstream("log", "-c", "--name-only", "--no-renames", format, "w", "^main", "^"+string(s.base))
	var commits []shown
	for _, entry := range strings.Split(log, "\x01")[1:] {
		fields := strings.Split(entry, "\x00")
		commits = append(commits, shown{
			id:        fields[0],
			isMerge:   strings.Contains(fields[1], " "),
			author:    fields[2],
			committer: fields[3],
			message:   fields[4],
			files:     fields[5],
		})
	}
	return commits
}

func (s *story) requireTrueNames() {
	s.t.Log(s.world.Upstream("log", "--graph", "--format=%h %an/%cn %s%d", "w"))
	for _, commit := range s.readPullRequest() {
		s.requireNoNameGained(commit)
		s.requireNoNameLost(commit)
	}
	s.requireUpstreamHas(nil)
}

func (s *story) isRun(name string) bool {
	return name == s.sandbox.Author.Name || name == s.sandbox.Committer.Name
}

// requireNoNameGained requires that a person's name is only on their work, which the run may bring.
func (s *story) requireNoNameGained(commit shown) {
	w := s.workOf(commit.message)
	require.NotEqual(s.t, bystander, commit.committer, commit.id)
	for _, match := range trailerName.FindAllStringSubmatch(commit.message, -1) {
		vouched := w != nil && slices.Contains(w.vouchers, match[1])
		require.True(s.t, s.isRun(match[1]) || vouched, "%s has a trailer for %s", commit.id, match[1])
	}
	if s.isRun(commit.author) {
		return
	}
	notTheirs := s.filesOf(commit.files, func(other *work) bool { return other != w })
	require.Empty(s.t, notTheirs, "%s has other work under the name %s", commit.id, commit.author)
	if commit.isMerge {
		require.True(s.t, s.mergers[commit.author], "%s never made the merge %s", commit.author, commit.id)
		return
	}
	require.NotNil(s.t, w, commit.id)
	require.Equal(s.t, w.author, commit.author, "the author of %s", commit.id)
	require.True(s.t, s.sources[w.place] || w.granted, "%s comes from %s, which is no source", commit.id, w.place)
	require.NotContains(s.t, commit.message, "again", "%s puts words in the mouth of %s", commit.id, commit.author)
}

// requireNoNameLost requires that a commit which adds a person's work has all the names that it had.
func (s *story) requireNoNameLost(commit shown) {
	isPersons := func(w *work) bool { return w.author != "" && w.author != workflowLogin }
	for _, file := range s.filesOf(commit.files, isPersons) {
		w := s.works[file]
		require.Equal(s.t, w.author, commit.author, "%s adds %s", commit.id, file)
		for _, name := range w.vouchers {
			require.Contains(s.t, commit.message, "-by: "+name+" <", "%s adds %s", commit.id, file)
		}
	}
}
