package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

func digest(parts ...string) Digest {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(part), part) // a hash cannot fail
	}
	return Digest(hex.EncodeToString(sum.Sum(nil)))
}

// fingerprint sums what a rebase keeps of a commit. Fingerprints are stored, so
// changing this function changes the store's format.
func fingerprint(author ident, cs charset, message string) Digest {
	message = cutAllCoAuthorLines(message, cs)
	message = strings.TrimRight(message, "\r\n") // a trailer comes with a blank line above it
	if !strings.ContainsFunc(author.Name+author.Email+message, func(r rune) bool { return r > '~' }) {
		cs = "" // ASCII reads the same in every encoding that passes
	}
	return digest(author.Name, author.Email, author.date, string(cs), message)
}

// NewOriginal pins a start commit. It lists each form that git may give the
// commit in a rebase. Only originals are normalized, and the commit under
// judgement never is, so text that a sandbox adds can never match.
func NewOriginal(id oid.ID, raw []byte, patch Digest) (Original, error) {
	text, err := splitCommit(raw)
	if err != nil {
		return Original{}, err
	}
	o := Original{ID: id, Patch: patch}
	add := func(cs charset, authors []ident, message string) {
		for _, form := range messageForms(message) {
			for _, author := range authors {
				o.Fingerprints = append(o.Fingerprints, fingerprint(author, cs, form))
			}
		}
		for line := range coAuthorLines(message, cs) {
			o.CoAuthors = append(o.CoAuthors, line.pair.Escaped())
		}
	}
	add(text.charset, authorForms(text.author), text.message)
	author, message := text.charset.identToUTF8(text.author), text.charset.toUTF8(text.message)
	if author != text.author || message != text.message {
		add("", authorForms(author), message)
	}
	slices.Sort(o.Fingerprints)
	slices.SortFunc(o.CoAuthors, func(a, b Pair) int { return strings.Compare(a.String(), b.String()) })
	o.Fingerprints, o.CoAuthors = slices.Compact(o.Fingerprints), slices.Compact(o.CoAuthors)
	return o, nil
}

func (c charset) identToUTF8(i ident) ident {
	return ident{Pair{c.toUTF8(i.Name), c.toUTF8(i.Email)}, i.date}
}

// authorForms returns the author as is, and as git writes it back: with
// punctuation trimmed from its ends, which before git 2.42 included dots.
func authorForms(author ident) []ident {
	forms := []ident{author}
	for _, punctuation := range []string{`,:;<>"\'`, `.,:;<>"\'`} {
		trim := func(text string) string {
			return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' || strings.ContainsRune(punctuation, r) })
		}
		forms = append(forms, ident{Pair{trim(author.Name), trim(author.Email)}, strings.Replace(author.date, "-0000", "+0000", 1)})
	}
	return slices.Compact(forms)
}

// messageForms returns the message as is, without blank lines at its start,
// cleaned of whitespace, and cleaned of "#" lines too.
func messageForms(message string) []string {
	const blanks = " \t\r\n"
	clean := func(dropComments bool) string {
		var out strings.Builder
		gap := false
		for line := range strings.Lines(message) {
			switch trimmed := strings.TrimRight(line, blanks); {
			case dropComments && line[0] == '#':
			case trimmed == "":
				gap = out.Len() > 0
			default:
				if gap {
					out.WriteByte('\n')
				}
				out.WriteString(trimmed + "\n")
				gap = false
			}
		}
		return out.String()
	}
	leading := message[:len(message)-len(strings.TrimLeft(message, blanks))]
	return slices.Compact([]string{message, message[strings.LastIndexByte(leading, '\n')+1:], clean(false), clean(true)})
}
