package policy

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
	if links.Tree, err = oid.Parse(tree); !ok || err != nil {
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
	CoAuthors []Pair // each once
	// Malformed says why two parsers could read the commit differently, if they could.
	Malformed string
	// Patch is the commit's patch id. The caller sets it where [Rule.MayCarry], and see [History].
	Patch Digest

	authorDate  string
	charset     charset
	fingerprint Digest
}

// ParseCommit reads a commit object. It fails only where git itself could not
// follow the commit; any other fault is noted in Malformed.
func ParseCommit(id oid.ID, raw []byte) (*Commit, error) {
	text, err := splitCommit(raw)
	if err != nil {
		return nil, err
	}
	c := &Commit{
		ID: id, Links: text.Links, Malformed: text.fault,
		Author: text.author.bounded(), Committer: text.committer.bounded(),
		authorDate: strings.Clone(text.author.date), charset: text.charset,
		fingerprint: fingerprint(text.author, text.charset, text.message),
	}
	seen := map[Pair]bool{}
	for line := range coAuthorLines(text.message, text.charset) {
		if !seen[line.pair] {
			seen[line.pair] = true
			c.CoAuthors = append(c.CoAuthors, line.pair)
		}
	}
	return c, nil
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
var dateForm = regexp.MustCompile(`^(?:0|[1-9][0-9]{0,17}) [+-][0-9]{4}$`)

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
	case !dateForm.MatchString(date):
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
	note := func(err error) {
		if err != nil && text.fault == "" {
			text.fault = err.Error()
		}
	}
	if bytes.IndexByte(raw, 0) >= 0 {
		note(errors.New("it holds a NUL byte"))
	}
	head := string(afterLinks)
	if end := strings.Index(head, "\n\n"); end >= 0 {
		head, text.separator, text.message = head[:end+1], "\n", head[end+2:]
	} else if !strings.HasSuffix(head, "\n") {
		note(errors.New("its headers do not end"))
	}
	line, head, _ := strings.Cut(head, "\n")
	text.author, err = parseIdent(line, "author")
	note(err)
	line, head, _ = strings.Cut(head, "\n")
	text.committer, err = parseIdent(line, "committer")
	note(err)

	text.extra = splitHeaders(head)
	encodings := 0
	for _, header := range text.extra {
		key := header[:strings.IndexAny(header+"\n", " \t\r\n")]
		switch folded := strings.ToLower(key); {
		case key == "":
			note(errors.New("a line continues its committer header, or has no key"))
		case slices.Contains([]string{"tree", "parent", "author", "committer"}, folded):
			note(fmt.Errorf("its %s header is repeated or misplaced", folded))
		case folded == "encoding":
			if encodings++; encodings > 1 || !strings.HasPrefix(header, "encoding ") {
				note(errors.New("its encoding header is repeated or misspelt"))
			}
			text.charset, err = parseCharset(strings.TrimSuffix(strings.TrimPrefix(header, "encoding "), "\n"))
			note(err)
		}
	}
	return text, nil
}

// splitHeaders keeps a line that starts with a space with the header above it.
func splitHeaders(head string) []string {
	var headers []string
	start, end := 0, 0
	for line := range strings.Lines(head) {
		if line[0] != ' ' && end > start {
			headers, start = append(headers, head[start:end]), end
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
		const most = 256
		if len(text) <= most {
			return strings.Clone(text)
		}
		return text[:most] + "..." + string(digest(text))[:32]
	}
	return Pair{cut(p.Name), cut(p.Email)}
}
