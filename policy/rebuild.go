package policy

import (
	"fmt"

	"github.com/gitdoor/gitdoor/oid"
)

// Rebuild is a commit to be made again by a repair.
type Rebuild struct {
	Links
	// Text is the commit whose author and message it gets, and Replaces the one whose commit date it gets.
	Text, Replaces []byte
	// EditMessage may be nil.
	EditMessage Edit
}

// Edit changes a text.
type Edit func(string) (string, error)

// Rebuild returns the commit's bytes, with the bot as its committer and no signature.
// Like [Judgement.Mend], it depends on no clock, so two branches of a stack get the same commit.
func (r *Rule) Rebuild(rebuild Rebuild) ([]byte, error) {
	text, err := splitWellFormed(rebuild.Text)
	if err != nil {
		return nil, err
	}
	replaced, err := splitWellFormed(rebuild.Replaces)
	if err != nil {
		return nil, err
	}
	moved := map[oid.ID]oid.ID{}
	for _, parent := range text.Parents {
		moved[parent] = parent
	}
	text.reparent(moved) // this only takes off the signatures
	text.Links = rebuild.Links
	text.committer = ident{r.Bot, replaced.committer.date}
	if rebuild.EditMessage != nil {
		text.message, err = rebuild.EditMessage(text.message)
		if err != nil {
			return nil, err
		}
	}
	return text.bytes(), nil
}

// NewCommit returns the bytes of a commit that a repair adds for the run, dated as another was committed.
func (r *Rule) NewCommit(links Links, message string, datedAs []byte) ([]byte, error) {
	dated, err := splitWellFormed(datedAs)
	if err != nil {
		return nil, err
	}
	date := dated.committer.date
	text := commitText{
		Links:     links,
		author:    ident{r.Author, date},
		committer: ident{r.Bot, date},
		separator: "\n",
		message:   fmt.Sprintln(message),
	}
	return text.bytes(), nil
}
