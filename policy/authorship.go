package policy

import (
	"bytes"
	"hash/crc64"
	"strings"
)

// Authorship sums a commit's author address and the second of its author date.
// Every copy of a commit has the same, so it finds candidates for an original.
// It proves nothing: different commits can share one.
type Authorship uint64

var sumTable = crc64.MakeTable(crc64.ISO)

// AuthorshipOf reads a commit object's author header, and nothing else.
func AuthorshipOf(raw []byte) Authorship {
	_, header, _ := bytes.Cut(raw, []byte("\nauthor "))
	header, _, _ = bytes.Cut(header, []byte("\n"))
	_, addressAndDate, _ := bytes.Cut(header, []byte("<"))
	zone := max(0, bytes.LastIndexByte(addressAndDate, ' '))
	return Authorship(crc64.Checksum(addressAndDate[:zone], sumTable))
}

// Work tells a piece of work again after a rebase, a cherry-pick or `git am`.
type Work struct {
	authorship Authorship
	subject    uint64
}

func subjectSum(message string) uint64 {
	subject, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return crc64.Checksum([]byte(strings.TrimSpace(subject)), sumTable)
}

// Authorship returns the commit's.
func (c *Commit) Authorship() Authorship { return c.work.authorship }

// Work returns the commit's.
func (c *Commit) Work() Work { return c.work }

// SameWork reports whether two commits have one author, author date and subject.
func (c *Commit) SameWork(other *Commit) bool { return c.work == other.work }

// CopyKey is the same for a commit object and for a rebase of it, unless that
// changes its author or a word of its message. Keys are stored, so changing this
// changes the store's format.
func CopyKey(raw []byte) Digest {
	text, _ := splitCommit(raw) // what git cannot read has no copies
	seconds, _, _ := strings.Cut(text.author.date, " ")
	return digest(text.author.Name, text.author.Email, seconds, strings.Join(strings.Fields(text.message), " "))
}
