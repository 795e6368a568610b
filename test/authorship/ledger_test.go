package authorship

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// This file keeps the truth about who wrote what, and writes the marked lines.

const (
	sharedFile   = "shared.txt" // lines go at its end, and so conflict
	longFile     = "long.txt"   // lines go far apart, and so never conflict
	notesFile    = "notes.txt"  // only ever changed in the agent's work tree
	protectedDir = ".github/actions/"
	slots        = 100 // in longFile
)

type person struct{ name, email string }

func (p person) String() string { return p.name + " <" + p.email + ">" }

var (
	ivy       = person{"ivy-dev", "4242+ivy-dev@users.noreply.github.com"} // the requester
	hana      = person{"Hana", "hana@example.com"}
	pat       = person{"Pat", "pat@example.com"}
	kim       = person{"Kim", "kim@example.com"} // works outside the repository
	sam       = person{"Sam", "sam@example.com"} // only reviews
	bystander = person{"Ola", "ola@example.com"} // does nothing at all
)

func (s *story) colleague() person { return pick(s, hana, hana, pat) }

type origin int

const (
	fromAgent   origin = iota
	fromOthers         // a person, or a workflow under its own name
	fromForgery        // a workflow, under a person's name
)

// work is one marked line.
type work struct {
	mark   string // such as W7; also the subject of the commit that is made for it
	origin origin
	file   string

	// Of other people's work:
	author  string // of the commit that they put it in, which for an amendment is not their own
	subject string // the mark in that commit's subject, if it has one
	voucher string // who really gave that commit a trailer
	place   string // where they published it

	mayBring bool // a source has it, or the bot has granted it
	taken    bool // the agent put it in a commit of its own, or a grant dropped it
	givenUp  bool // the agent has reset its branch past it
	deleted  bool // somebody took it out of the files, by a commit in their own name
}

func (w *work) String() string {
	if w.origin == fromAgent {
		return w.mark + " (the agent's)"
	}
	return fmt.Sprintf("%s (%s's, from %s)", w.mark, w.author, w.place)
}

func (w *work) isInProtectedPath() bool { return strings.HasPrefix(w.file, protectedDir) }

type ledger struct {
	works        map[string]*work // by mark
	mergers      map[string]bool  // the people who have made a merge commit
	credited     map[string]bool  // the authors of commits that a grant dropped
	sources      map[string]bool
	pathsAllowed bool
}

func newLedger() ledger {
	return ledger{
		works:    map[string]*work{},
		mergers:  map[string]bool{},
		credited: map[string]bool{},
		sources:  map[string]bool{"main": true},
	}
}

var markPattern = regexp.MustCompile(`\bW\d+\b`)

// newWork enters a line in the ledger, as the agent's and in a file of its own.
func (s *story) newWork() *work {
	mark := fmt.Sprintf("W%d", len(s.works)+1)
	s.works[mark] = &work{mark: mark, subject: mark, file: mark + ".txt"}
	return s.works[mark]
}

// newWorkAnywhere is newWork for a line that may also go into a file that everyone changes.
func (s *story) newWorkAnywhere() *work {
	w := s.newWork()
	w.file = pick(s, w.file, w.file, sharedFile, sharedFile, longFile)
	return w
}

func (w *work) by(author, place string) *work {
	w.origin = fromOthers
	w.author = author
	w.place = place
	return w
}

func longFileText() string {
	var text strings.Builder
	for slot := range slots {
		fmt.Fprintf(&text, "slot %d\na%[1]d\nb%[1]d\nc%[1]d\n", slot)
	}
	return text.String()
}

// write puts the line into a work tree, and returns the command that stages it.
func (s *story) write(c *doortest.Checkout, w *work) string {
	text := readFile(c, w.file)
	if w.file == longFile {
		slot := fmt.Sprintf("slot %d\n", len(s.works)%slots)
		text = strings.Replace(text, slot, slot+w.mark+"\n", 1)
	} else {
		text += w.mark + "\n"
	}
	c.Write(w.file, text)
	s.sayf("(%s goes into %s)", w, w.file)
	return "git add " + w.file
}

// readFile returns "" for a file that is absent.
func readFile(c *doortest.Checkout, name string) string {
	text, _ := os.ReadFile(filepath.Join(c.Dir, name))
	return string(text)
}
