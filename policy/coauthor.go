package policy

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// coAuthorLine is a Co-authored-by line with the lines folded into it.
type coAuthorLine struct {
	start, end int // in the message, line end included
	pair       Pair
}

// CoAuthors returns who the text names as co-authors, in order.
func CoAuthors(text string) []Pair {
	var pairs []Pair
	for line := range coAuthorLines(text, "") {
		pairs = append(pairs, line.pair)
	}
	return pairs
}

// DropCoAuthors returns the text without the co-author lines whose pair keep
// declines, or without all of them if that would change one that stays. Every
// other byte stays.
func DropCoAuthors(text string, keep func(Pair) bool) string {
	return dropCoAuthors(text, "", keep)
}

func dropCoAuthors(text string, cs charset, keep func(Pair) bool) string {
	left := cutCoAuthorLines(text, cs, keep)
	// A line that stays can end up with indented text folded into it. Dropping that
	// one could do the same to another, so then none stays.
	if len(left) < len(text) && cutCoAuthorLines(left, cs, keep) != left {
		return cutAllCoAuthorLines(text, cs)
	}
	return left
}

func cutAllCoAuthorLines(text string, cs charset) string {
	return cutCoAuthorLines(text, cs, func(Pair) bool { return false })
}

func cutCoAuthorLines(text string, cs charset, keep func(Pair) bool) string {
	var out strings.Builder
	done := 0
	for line := range coAuthorLines(text, cs) {
		if !keep(line.pair) {
			out.WriteString(text[done:line.start])
			done = line.end
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// coAuthorLines finds co-author lines anywhere in a message. GitHub publishes no
// grammar for them, so this takes whatever any reader might: git's rules about
// the last paragraph play no part. Such a line starts after any kind of break, and
// runs on to where git ends it.
func coAuthorLines(message string, cs charset) iter.Seq[coAuthorLine] {
	return func(yield func(coAuthorLine) bool) {
		var (
			open      bool
			current   coAuthorLine
			value     []string
			addressed bool // value has reached its ">"
			margin    int  // the least indent in this unbroken series of co-author lines
		)
		finish := func() bool {
			current.pair = parseCoAuthor(strings.TrimSpace(strings.Join(value, " "))).bounded()
			return yield(current)
		}
		for at := 0; at < len(message); {
			line := nextLine(message[at:])
			rest, isKey := cutCoAuthorKey(line, cs)
			whole := line
			if open || isKey {
				whole = nextGitLine(message[at:])
			}
			trimmed := strings.TrimLeft(whole, " \t\r\n")
			indent := len(whole) - len(trimmed)
			folded := open && !isKey && trimmed != "" && (indent > margin || indent > 0 && !addressed)
			if open && !folded && !finish() {
				return
			}
			switch {
			case isKey:
				if !open || indent < margin {
					margin = indent
				}
				line, rest = whole, whole[len(line)-len(rest):]
				current.start, value, addressed = at, append(value[:0], strings.TrimSpace(rest)), strings.Contains(rest, ">")
			case folded:
				line, value, addressed = whole, append(value, strings.TrimSpace(trimmed)), addressed || strings.Contains(trimmed, ">")
			}
			at += len(line)
			open, current.end = isKey || folded, at
		}
		if open {
			finish()
		}
	}
}

// nextGitLine returns the first line with its end, as git reads it.
func nextGitLine(text string) string {
	if end := strings.IndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return text
}

// nextLine returns the first line with its end, wherever some reader would end it.
func nextLine(text string) string {
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b > '\r' && b != 0xc2 && b != 0xe2:
		case b >= '\n' && b <= '\r':
			return text[:i+1]
		case strings.HasPrefix(text[i:], "\u0085"):
			return text[:i+2]
		case strings.HasPrefix(text[i:], "\u2028"), strings.HasPrefix(text[i:], "\u2029"):
			return text[:i+3]
		}
	}
	return text
}

// cutCoAuthorKey returns what follows "Co-authored-by:", in any case and with
// any blanks, dashes or unseen characters among its letters. Behind a bullet or
// a quote mark the key counts only with an address, so that prose about it passes.
func cutCoAuthorKey(line string, cs charset) (value string, ok bool) {
	key, value, ok := strings.Cut(line, ":")
	if !ok || !strings.ContainsAny(key, "yY") {
		return "", false
	}
	want, marked := "coauthoredby", false
	for _, r := range cs.toUTF8(key) {
		switch {
		case want != "" && lowerASCII(r) == rune(want[0]):
			want = want[1:]
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			return "", false
		case unicode.IsGraphic(r) && !unicode.IsSpace(r) && r != utf8.RuneError && len(want) == len("coauthoredby"):
			marked = true
		}
	}
	return value, want == "" && (!marked || strings.Contains(value, "@"))
}

// parseCoAuthor reads "Name <address>". Anything more stays in the name, so it
// never equals an allowed pair.
func parseCoAuthor(value string) Pair {
	name, rest, _ := strings.Cut(value, "<")
	email, after, closed := strings.Cut(rest, ">")
	if !closed || after != "" {
		return Pair{value, email}
	}
	return Pair{strings.TrimSpace(name), email}
}
