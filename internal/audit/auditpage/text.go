package auditpage

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// maxTextBytes is the most bytes shown of one text. A commit's author can fill a megabyte.
const maxTextBytes = 600

// maxBriefBytes is the most bytes shown of a reason in a list.
const maxBriefBytes = 200

// piece is a stretch of plain text, and the escape that follows it, if any.
type piece struct{ Plain, Escape string }

var escapePattern = regexp.MustCompile(`\\(?:[\\abfnrtv]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})`)

// raw prepares a text that is stored as it was given, such as a person's name.
// It takes a fmt operand because a template cannot convert between string types.
func raw(text any) []piece { return pieces(policy.Escape(clip(fmt.Sprint(text), maxTextBytes))) }

// stored prepares a text that was escaped before it was stored, so backslashes
// are not doubled again. Whatever still would not print is escaped all the same.
func stored(text any) []piece { return storedUpTo(fmt.Sprint(text), maxTextBytes) }

func storedUpTo(text string, maxBytes int) []piece {
	parts := strings.Split(clip(text, maxBytes), `\`)
	for i, part := range parts {
		parts[i] = policy.Escape(part)
	}
	return pieces(strings.Join(parts, `\`))
}

func clip(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	end := maxBytes
	for end > maxBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "… (" + count(len(text)-end, "more byte") + ")"
}

// pieces splits a text at its escapes, so that the page can mark them.
func pieces(escaped string) []piece {
	var all []piece
	from := 0
	for _, match := range escapePattern.FindAllStringIndex(escaped, -1) {
		all = append(all, piece{Plain: escaped[from:match[0]], Escape: escaped[match[0]:match[1]]})
		from = match[1]
	}
	return append(all, piece{Plain: escaped[from:]})
}

// asciiSpelling returns a stored pair in ASCII, or nothing if it is ASCII already. A
// foreign name can look exactly like the expected one.
func asciiSpelling(pair policy.Pair) []piece {
	var ascii strings.Builder
	text := clip(pair.String(), maxTextBytes)
	for _, r := range text {
		if r < utf8.RuneSelf || r == '…' {
			ascii.WriteRune(r)
		} else {
			ascii.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	if ascii.String() == text {
		return nil
	}
	return stored(ascii.String())
}

// filterURL returns the address of the list with these keys and values, or ""
// if the filter cannot ask for one of them: a blank value would match everything.
func filterURL(keysAndValues ...any) string {
	query := url.Values{}
	for i := 0; i+1 < len(keysAndValues); i += 2 {
		value := fmt.Sprint(keysAndValues[i+1])
		if value == "" || value != strings.TrimSpace(value) || len(value) > maxTextBytes {
			return ""
		}
		query.Set(fmt.Sprint(keysAndValues[i]), value)
	}
	return root + "?" + query.Encode()
}

func runURL(run api.RunID) string { return root + "/runs/" + url.PathEscape(string(run)) }

func recordURL(seq api.Seq) string { return fmt.Sprintf("%s/records/%d", root, seq) }

// stepURL returns the address of a record within its run's timeline.
func stepURL(run api.RunID, seq api.Seq) string {
	return fmt.Sprintf("%s?record=%d#r%[2]d", runURL(run), seq)
}
