package policy

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// Links are the objects that a commit points at.
type Links struct {
	Tree    oid.ID
	Parents []oid.ID
}

// ParseLinks reads a commit's tree and parents as git does, and nothing else:
// a base's history is walked whatever else is wrong with it.
func ParseLinks(raw []byte) (Links, error) {
	links, _, err := cutLinks(raw)
	return links, err
}

func cutLinks(raw []byte) (links Links, rest []byte, err error) {
	line, rest, _ := bytes.Cut(raw, []byte("\n"))
	tree, ok := bytes.CutPrefix(line, []byte("tree "))
	links.Tree, err = oid.Parse(tree)
	if !ok || err != nil {
		return Links{}, nil, errors.New("it does not start with a tree line")
	}
	for bytes.HasPrefix(rest, []byte("parent ")) {
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		parent, err := oid.Parse(line[len("parent "):])
		if err != nil {
			return Links{}, nil, errors.New("a parent line holds no object id")
		}
		links.Parents = append(links.Parents, parent)
	}
	return links, rest, nil
}

// Commit is what the rule needs to know of a commit. It keeps no message, so a
// range of large commits stays small.
type Commit struct {
	ID oid.ID
	Links
	Author    Pair
	Committer Pair
	CoAuthors []Pair        // each once
	Trailers  []TrailerLine // those that are judged, each once
	// Malformed says why two parsers could read the commit differently, if they could.
	Malformed string
	Keys      SearchKeys
	Subject   uint64 // a sum of it

	authorDate string
	commitDate string
	forms      []form // the whole message first
}

// ParseCommit reads a commit object, with the default trailers. It fails only where
// git itself could not follow the commit; any other fault is noted in Malformed.
func ParseCommit(id oid.ID, raw []byte) (*Commit, error) { return new(Rule).ParseCommit(id, raw) }

func parseCommit(id oid.ID, raw []byte, keys keySet) (*Commit, error) {
	text, err := splitCommit(raw)
	if err != nil {
		return nil, err
	}
	c := &Commit{
		ID:         id,
		Links:      text.Links,
		Author:     text.author.bounded(),
		Committer:  text.committer.bounded(),
		Trailers:   keys.distinct(text.message, text.charset),
		Malformed:  text.fault,
		authorDate: strings.Clone(text.author.date),
		commitDate: strings.Clone(text.committer.date),
		Keys:       SearchKeysOf(raw),
		Subject:    subjectSum([]byte(text.charset.toUTF8(text.message))),
	}
	c.forms = text.forms(keys, c.Trailers)
	for _, line := range coAuthorKey.distinct(text.message, text.charset) {
		c.CoAuthors = append(c.CoAuthors, line.Pair)
	}
	return c, nil
}

// MayBePickOf reports whether somebody who is not its author committed c, and no earlier than the other commit.
func (c *Commit) MayBePickOf(other *Commit) bool {
	return c.Committer != c.Author && !parseDate(c.commitDate).Before(parseDate(other.commitDate))
}

// AuthoredAt returns the author date, which is the commit's to choose. It is zero if that is malformed.
func (c *Commit) AuthoredAt() time.Time { return parseDate(c.authorDate) }

func parseDate(date string) time.Time {
	seconds, _, _ := strings.Cut(date, " ")
	n, err := strconv.ParseInt(seconds, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(n, 0)
}

// CommittedAt returns a commit object's commit date, or zero if that is malformed.
func CommittedAt(raw []byte) time.Time {
	text, _ := splitCommit(raw)
	return parseDate(text.committer.date)
}

// SubjectOf returns the first line of a commit object's message.
func SubjectOf(raw []byte) string {
	text, _ := splitCommit(raw)
	subject, _, _ := strings.Cut(strings.TrimSpace(text.charset.toUTF8(text.message)), "\n")
	return subject
}

// commitText is a commit cut into the pieces that a rewrite splices.
type commitText struct {
	Links
	author, committer ident
	extra             []string // the other headers, each with its continuation lines and last newline
	separator         string   // the blank line; a commit with no message may lack it
	message           string
	charset           charset
	fault             string
}

// ident is the value of an author or committer header.
type ident struct {
	Pair
	date string // seconds and zone, as written
}

func (i ident) String() string { return i.Pair.String() + " " + i.date }

// dateForm is the one reading that git, its fsck and other parsers share.
var dateForm = lazyRegexp(`^(?:0|[1-9][0-9]{0,17}) [+-][0-9]{4}$`)

func parseIdent(line, key string) (ident, error) {
	value, ok := strings.CutPrefix(line, key+" ")
	if !ok {
		return ident{}, fmt.Errorf("its %s header is missing or misplaced", key)
	}
	name, rest, _ := strings.Cut(value, " <")
	email, date, ok := strings.Cut(rest, "> ")
	parsed := ident{Pair{name, email}, date}
	switch {
	case !ok || strings.Count(value, "<") != 1 || strings.Count(value, ">") != 1:
		return ident{Pair: Pair{Name: value}}, fmt.Errorf("its %s is not one name and one <address>", key)
	case !dateForm().MatchString(date):
		return ident{Pair: parsed.Pair}, fmt.Errorf("its %s date is not seconds and a zone", key)
	}
	return parsed, nil
}

func splitCommit(raw []byte) (commitText, error) {
	links, afterLinks, err := cutLinks(raw)
	if err != nil {
		return commitText{}, err
	}
	text := commitText{Links: links}
	if bytes.IndexByte(raw, 0) >= 0 {
		text.noteFault(errors.New("it holds a NUL byte"))
	}
	headers := string(afterLinks)
	if end := strings.Index(headers, "\n\n"); end >= 0 {
		text.separator = "\n"
		text.message = headers[end+2:]
		headers = headers[:end+1]
	} else if !strings.HasSuffix(headers, "\n") {
		text.noteFault(errors.New("its headers do not end"))
	}
	line, headers, _ := strings.Cut(headers, "\n")
	text.author, err = parseIdent(line, "author")
	text.noteFault(err)
	line, headers, _ = strings.Cut(headers, "\n")
	text.committer, err = parseIdent(line, "committer")
	text.noteFault(err)
	text.extra = splitHeaders(headers)
	text.readExtraHeaders()
	return text, nil
}

// noteFault keeps the first fault.
func (t *commitText) noteFault(err error) {
	if err != nil && t.fault == "" {
		t.fault = err.Error()
	}
}

func (t *commitText) readExtraHeaders() {
	encodings := 0
	for _, header := range t.extra {
		key := strings.ToLower(header[:strings.IndexAny(header+"\n", " \t\r\n")])
		switch key {
		case "":
			t.noteFault(errors.New("a line continues its committer header, or has no key"))
		case "tree", "parent", "author", "committer":
			t.noteFault(fmt.Errorf("its %s header is repeated or misplaced", key))
		case "encoding":
			encodings++
			name, wellSpelt := strings.CutPrefix(header, "encoding ")
			if encodings > 1 || !wellSpelt {
				t.noteFault(errors.New("its encoding header is repeated or misspelt"))
			}
			cs, err := parseCharset(strings.TrimSuffix(name, "\n"))
			t.charset = cs
			t.noteFault(err)
		}
	}
}

// splitHeaders keeps a line that starts with a space with the header above it.
func splitHeaders(head string) []string {
	var headers []string
	var start, end int
	for line := range strings.Lines(head) {
		if line[0] != ' ' && end > start {
			headers = append(headers, head[start:end])
			start = end
		}
		end += len(line)
	}
	if end > start {
		headers = append(headers, head[start:end])
	}
	return headers
}

// bounded copies the pair out of its commit, with overlong parts cut. A cut
// part ends in a sum of the whole, so that different pairs stay different.
func (p Pair) bounded() Pair {
	cut := func(text string) string {
		const maxBytes = 256
		if len(text) <= maxBytes {
			return strings.Clone(text)
		}
		lastWord := strings.LastIndexByte(text[:maxBytes], ' ') + 1 // half of a secret would not be redacted
		return text[:lastWord] + "..." + string(digest(text))[:32]
	}
	return Pair{cut(p.Name), cut(p.Email)}
}
