package authorship

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file reads a repository with git, in two processes at most.

// lineSet holds the marked lines of a commit's files, and for each whether a secret stands beside it.
type lineSet map[*work]bool

type commit struct {
	id, author, committer, message string
	parents                        []*commit
	refs                           []string
	lines                          lineSet
	adds                           []*work // the lines that none of its parents has
}

func (c *commit) has(w *work) bool {
	_, found := c.lines[w]
	return found
}

func (c *commit) title() string {
	title, _, _ := strings.Cut(c.message, "\n")
	return title
}

// subject returns the mark in the commit's subject, or "".
func (c *commit) subject() string { return markPattern.FindString(c.title()) }

func (c *commit) String() string {
	return fmt.Sprintf("%.7s %q by %s", c.id, c.title(), c.author)
}

// view is a repository at one moment.
type view struct {
	commits []*commit // parents first
	byID    map[string]*commit
	refs    map[string]*commit
}

// tip returns nil for a branch that is absent.
func (v *view) tip(branch string) *commit { return v.refs["refs/heads/"+branch] }

// reached returns what a tip reaches and the others do not, parents first.
func (v *view) reached(tip *commit, not ...*commit) []*commit {
	in := ancestors(tip)
	out := ancestors(not...)
	return slices.DeleteFunc(slices.Clone(v.commits), func(c *commit) bool { return !in[c] || out[c] })
}

func ancestors(tips ...*commit) map[*commit]bool {
	found := map[*commit]bool{}
	for queue := slices.Clone(tips); len(queue) > 0; queue = queue[1:] {
		if c := queue[0]; c != nil && !found[c] {
			found[c] = true
			queue = append(queue, c.parents...)
		}
	}
	return found
}

func (v *view) String() string { return describe(v.commits) }

// describe lists commits, newest first, each with its parents and the lines that it adds.
func describe(commits []*commit) string {
	var text strings.Builder
	for _, c := range slices.Backward(commits) {
		var notes []string
		for _, parent := range c.parents {
			notes = append(notes, "^"+parent.id[:7])
		}
		for _, w := range c.adds {
			notes = append(notes, "+"+w.mark)
		}
		fmt.Fprintf(&text, "    | %s %s\n", c, strings.Join(slices.Concat(notes, c.refs), " "))
	}
	return text.String()
}

func (s *story) readUpstream() *view {
	return s.read(&doortest.Checkout{T: s.t, Dir: s.world.Repo.Dir}, "--all")
}

func (s *story) readLibrary() *view {
	return s.read(&doortest.Checkout{T: s.t, Dir: s.library.Dir}, "--all")
}

func (s *story) readSandbox() *view { return s.read(s.agent, "--branches") }

func (s *story) read(repo *doortest.Checkout, refs string) *view {
	const format = "--format=%x01%H%x00%P%x00%an%x00%cn%x00%D%x00%B"
	log := repo.Git("log", refs, "--topo-order", "--reverse", "--decorate=full", format)
	v := &view{byID: map[string]*commit{}, refs: map[string]*commit{}}
	for _, entry := range strings.Split(log, "\x01")[1:] {
		fields := strings.Split(entry, "\x00")
		c := &commit{id: fields[0], author: fields[2], committer: fields[3], message: fields[5]}
		for _, parent := range strings.Fields(fields[1]) {
			c.parents = append(c.parents, v.byID[parent])
		}
		for _, word := range strings.Fields(strings.ReplaceAll(fields[4], ",", "")) {
			if strings.HasPrefix(word, "refs/") {
				c.refs = append(c.refs, word)
				v.refs[word] = c
			}
		}
		v.byID[c.id] = c
		v.commits = append(v.commits, c)
	}
	s.readLines(repo, v.commits)
	return v
}

func (s *story) readLines(repo *doortest.Checkout, commits []*commit) {
	var unread []string
	for _, c := range commits {
		if s.seen[c.id] == nil {
			c.lines = lineSet{}
			s.seen[c.id] = c
			unread = append(unread, c.id)
		}
	}
	if len(unread) > 0 {
		// Every commit has a README, so git always finds something, and any failure is an error.
		grep := []string{"grep", "--threads=1", "-z", "-e", "^W[0-9]", "-e", "^# "}
		for line := range strings.Lines(repo.Git(append(grep, unread...)...)) {
			place, text, _ := strings.Cut(line, "\x00")
			id, _, _ := strings.Cut(place, ":")
			if w := s.works[markPattern.FindString(text)]; w != nil {
				lines := s.seen[id].lines
				lines[w] = lines[w] || strings.Contains(text, secretPrefix)
			}
		}
	}
	for _, c := range commits {
		c.lines = s.seen[c.id].lines
		for _, w := range sorted(c.lines) {
			if !slices.ContainsFunc(c.parents, func(parent *commit) bool { return parent.has(w) }) {
				c.adds = append(c.adds, w)
			}
		}
	}
}

// sorted returns a set's lines in an order that does not vary between runs.
func sorted(set map[*work]bool) []*work {
	works := make([]*work, 0, len(set))
	for w := range set {
		works = append(works, w)
	}
	slices.SortFunc(works, func(a, b *work) int { return strings.Compare(a.mark, b.mark) })
	return works
}
