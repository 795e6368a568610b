package policy

import (
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// TrailerKey is the key of a trailer that names a person, such as "Signed-off-by".
type TrailerKey string

// CoAuthoredBy is the one trailer for which GitHub shows an account.
const CoAuthoredBy TrailerKey = "Co-authored-by"

// DefaultTrailerKeys returns the keys that vouch for a commit in a person's name.
func DefaultTrailerKeys() []TrailerKey {
	return []TrailerKey{
		CoAuthoredBy, "Co-developed-by", "Signed-off-by", "Reviewed-by", "Acked-by", "Tested-by", "Approved-by",
	}
}

var trailerKeyForm = lazyRegexp(`^[A-Za-z0-9][A-Za-z0-9-]{0,63}$`)

// ParseTrailerKey accepts a key as git would, with or without its colon.
func ParseTrailerKey(text string) (TrailerKey, error) {
	key := TrailerKey(strings.TrimSuffix(text, ":"))
	if !trailerKeyForm().MatchString(string(key)) {
		return "", errors.New("a trailer's key is letters, digits and hyphens, such as Signed-off-by")
	}
	if key.letters() == CoAuthoredBy.letters() {
		return CoAuthoredBy, nil
	}
	return key, nil
}

// letters is what every spelling of the key has in common.
func (k TrailerKey) letters() string { return strings.ToLower(strings.ReplaceAll(string(k), "-", "")) }

// TrailerLine is one trailer that names someone.
type TrailerLine struct {
	Key  TrailerKey
	Pair Pair
}

// keySet holds the keys to look for, by their letters.
type keySet map[string]TrailerKey

func newKeySet(keys ...TrailerKey) keySet {
	set := keySet{}
	for _, key := range keys {
		set[key.letters()] = key
	}
	return set
}

var coAuthorKey = newKeySet(CoAuthoredBy)

// trailerSpan is a trailer with the lines folded into it.
type trailerSpan struct {
	TrailerLine
	start, end int // in the message, line end included
}

// CoAuthors returns who the text names as co-authors, in order.
func CoAuthors(text string) []Pair {
	var pairs []Pair
	for span := range coAuthorKey.find(text, "") {
		pairs = append(pairs, span.Pair)
	}
	return pairs
}

// DropCoAuthors returns the text without the co-author lines whose pair keep
// declines, or without all of them if that would change one that stays. Every
// other byte stays.
func DropCoAuthors(text string, keep func(Pair) bool) string {
	return coAuthorKey.drop(text, "", func(line TrailerLine) bool { return keep(line.Pair) })
}

// drop returns the text without the trailers that keep declines.
func (keys keySet) drop(text string, cs charset, keep func(TrailerLine) bool) string {
	left := keys.cut(text, cs, keep)
	// A line that stays can end up with indented text folded into it. Dropping that
	// one could do the same to another, so then none stays.
	if len(left) < len(text) && keys.cut(left, cs, keep) != left {
		return keys.cutAll(text, cs)
	}
	return left
}

func (keys keySet) cutAll(text string, cs charset) string {
	return keys.cut(text, cs, func(TrailerLine) bool { return false })
}

func (keys keySet) cut(text string, cs charset, keep func(TrailerLine) bool) string {
	var out strings.Builder
	done := 0
	for span := range keys.find(text, cs) {
		if !keep(span.TrailerLine) {
			out.WriteString(text[done:span.start])
			done = span.end
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// distinct returns the message's trailers in order, each once.
func (keys keySet) distinct(message string, cs charset) []TrailerLine {
	var lines []TrailerLine
	seen := map[TrailerLine]bool{}
	for span := range keys.find(message, cs) {
		if !seen[span.TrailerLine] {
			seen[span.TrailerLine] = true
			lines = append(lines, span.TrailerLine)
		}
	}
	return lines
}

// find yields the trailers anywhere in a message. GitHub publishes no grammar for
// them, so this takes whatever any reader might: git's rules about the last
// paragraph play no part. A trailer starts after any kind of line break, and runs
// on to where git ends it.
func (keys keySet) find(message string, cs charset) iter.Seq[trailerSpan] {
	return func(yield func(trailerSpan) bool) {
		var open *openTrailer
		for at := 0; at < len(message); {
			line := nextLine(message[at:])
			key, valueStart := keys.match(line, cs)
			if open == nil && key == "" {
				at += len(line)
				continue
			}
			gitLine := nextGitLine(message[at:])
			if key == "" && open.fold(gitLine) {
				at += len(gitLine)
				continue
			}
			if open != nil && !yield(open.close(at)) {
				return
			}
			if key == "" {
				open = nil
				at += len(line)
				continue
			}
			margin := indentOf(gitLine)
			if open != nil {
				margin = min(margin, open.margin)
			}
			open = &openTrailer{key: key, start: at, margin: margin}
			open.add(gitLine[valueStart:])
			at += len(gitLine)
		}
		if open != nil {
			yield(open.close(len(message)))
		}
	}
}

// openTrailer is a trailer that the next line may continue.
type openTrailer struct {
	key        TrailerKey
	start      int
	margin     int // the least indent in this unbroken series of trailers
	value      []string
	hasAddress bool // the value has reached its ">"
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t\r\n")) }

func (t *openTrailer) add(text string) {
	t.value = append(t.value, strings.TrimSpace(text))
	t.hasAddress = t.hasAddress || strings.Contains(text, ">")
}

// fold adds the line to the trailer, if it continues it.
func (t *openTrailer) fold(line string) bool {
	indent := indentOf(line)
	continues := indent < len(line) && (indent > t.margin || indent > 0 && !t.hasAddress)
	if continues {
		t.add(line)
	}
	return continues
}

func (t *openTrailer) close(end int) trailerSpan {
	pair := parseTrailerValue(strings.TrimSpace(strings.Join(t.value, " ")))
	return trailerSpan{TrailerLine{t.key, pair.bounded()}, t.start, end}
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
	for i := range len(text) {
		switch b := text[i]; {
		case b > '\r' && b != 0xc2 && b != 0xe2: // it starts no line break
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

// match returns the key that the line starts with, or "", and where its value starts.
//
// A key matches in any case, and with any blanks, dashes or unseen characters
// among its letters. So that prose passes, a line needs an address to count if its
// key is behind a bullet or a quote mark, or reads like "Tested by: running it".
func (keys keySet) match(line string, cs charset) (key TrailerKey, valueStart int) {
	written, value, hasColon := strings.Cut(line, ":")
	if !hasColon {
		return "", 0
	}
	var letters []byte
	behindMark := false
	for _, r := range cs.toUTF8(written) {
		isLetter := unicode.IsLetter(r) || unicode.IsDigit(r)
		switch {
		case isLetter && r > unicode.MaxASCII:
			return "", 0
		case isLetter:
			letters = append(letters, byte(unicode.ToLower(r)))
		case len(letters) == 0 && unicode.IsGraphic(r) && !unicode.IsSpace(r) && r != utf8.RuneError:
			behindMark = true
		}
	}
	key = keys[string(letters)]
	likeProse := key != CoAuthoredBy && strings.Contains(strings.TrimSpace(written), " ")
	if (behindMark || likeProse) && !strings.Contains(value, "@") {
		return "", 0
	}
	return key, len(written) + len(":")
}

// parseTrailerValue reads "Name <address>". Anything more stays in the name, so it
// never equals an allowed pair.
func parseTrailerValue(value string) Pair {
	name, rest, _ := strings.Cut(value, "<")
	email, after, closed := strings.Cut(rest, ">")
	if !closed || after != "" {
		return Pair{value, email}
	}
	return Pair{strings.TrimSpace(name), email}
}

// CoAuthorPattern lets a tool be a co-author: "Claude* <noreply@anthropic.com>".
// The address is exact, and "*" in the name stands for any characters.
type CoAuthorPattern string

// ParseCoAuthorPattern accepts a pattern for a name, and an exact address.
func ParseCoAuthorPattern(text string) (CoAuthorPattern, error) {
	pair := parseTrailerValue(text)
	if pair.Name == "" || !isPlainName(pair.Name) || !exactAddress().MatchString(pair.Email) {
		return "", errors.New(`write a name, in which "*" stands for any characters, and an exact address, ` +
			`as in "Claude* <noreply@anthropic.com>"`)
	}
	return CoAuthorPattern(text), nil
}

var exactAddress = lazyRegexp(`^[^\s<>*@]+@[^\s<>*@]+$`)

// isPlainName reports whether a name can neither hold a second identity nor start a new line.
func isPlainName(name string) bool { return Escape(name) == name && !strings.ContainsAny(name, "<>@") }

func matchCoAuthor(patterns []CoAuthorPattern, pair Pair) bool {
	return slices.ContainsFunc(patterns, func(text CoAuthorPattern) bool {
		pattern := parseTrailerValue(string(text))
		return pair.Email == pattern.Email && isPlainName(pair.Name) && glob(pattern.Name, pair.Name)
	})
}

var trailerBlock = regexp.MustCompile(`^(?:(?:[\w-]+: .*|\(cherry picked from .*)\n(?:[ \t].*\n)*)+$`)

// AddTrailer ends the body with the line, among the trailers if it has some.
func AddTrailer(body, line string) string {
	body = strings.TrimRight(body, " \t\r\n") + "\n"
	if !endsWithTrailers(body) {
		body += "\n"
	}
	return body + line + "\n"
}

// endsWithTrailers reports whether the last paragraph is made of trailers, and is not the subject.
func endsWithTrailers(body string) bool {
	paragraphs := strings.TrimLeft(body, "\n")
	lastBreak := strings.LastIndex(paragraphs, "\n\n")
	return lastBreak >= 0 && trailerBlock.MatchString(paragraphs[lastBreak+2:])
}
