package secrets

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"html"
	"slices"
)

// unescape undoes one level of backslash escapes, percent codes and XML's entities.
// It returns nil if the text has none.
//
// What looks like an escape may be none, as in C:\npm_… or in a URL's password.
// So it also returns the spans in which keywords must be looked for in the text as it is.
func unescape(v *view) (decoded *view, doubtful []span) {
	text := v.text
	copied := 0
	marks := newMarks(text, `\%&`)
	for at := marks.next(0); at >= 0; {
		char, length := escapeAt(text[at:])
		if length == 0 {
			at = marks.next(at + 1)
			continue
		}
		if decoded == nil {
			decoded = &view{parent: v, text: make([]byte, 0, len(text))}
		}
		escape := span{at, at + length}
		decoded.add(text[copied:at], span{copied, at}, 1)
		decoded.add([]byte{char}, escape, 0)
		doubtful = addDoubtful(doubtful, text, escape)
		copied = escape.end
		at = marks.next(copied)
	}
	if decoded != nil {
		decoded.add(text[copied:], span{copied, len(text)}, 1)
	}
	return decoded, doubtful
}

func addDoubtful(spans []span, text []byte, escape span) []span {
	if text[escape.start] == '%' {
		const userAndPassword = 128
		escape.start = max(0, escape.start-userAndPassword)
	}
	if last := len(spans) - 1; last >= 0 && escape.start <= spans[last].end {
		spans[last].end = escape.end
		return spans
	}
	return append(spans, escape)
}

// marks finds the few bytes with which a code can start, by one quick search for each.
type marks struct {
	text    []byte
	chars   string
	offsets [3]int // of the next of each; len(text) if there is none
}

func newMarks(text []byte, chars string) *marks { return &marks{text, chars, [3]int{-1, -1, -1}} }

func (m *marks) next(from int) int {
	first := len(m.text)
	for i := range len(m.chars) {
		if m.offsets[i] < from {
			m.offsets[i] = len(m.text)
			if found := bytes.IndexByte(m.text[from:], m.chars[i]); found >= 0 {
				m.offsets[i] = from + found
			}
		}
		first = min(first, m.offsets[i])
	}
	if first == len(m.text) {
		return -1
	}
	return first
}

var shortEscapes = [256]byte{
	'n': '\n', 'r': '\r', 't': '\t', 'b': ' ', 'f': ' ', '"': '"', '\'': '\'', '/': '/', '\\': '\\',
	':': ':', '=': '=', // as in Java's properties
}

// escapeAt returns what the escape at the start of a text stands for, and its length or 0.
func escapeAt(text []byte) (char byte, length int) {
	if len(text) < 2 {
		return 0, 0
	}
	switch {
	case text[0] == '%':
		return hexEscape(text, 1, 2)
	case text[0] == '&':
		return entityAt(text)
	case text[1] == 'x':
		return hexEscape(text, 2, 2)
	case text[1] == 'u':
		return hexEscape(text, 2, 4)
	case shortEscapes[text[1]] != 0:
		return shortEscapes[text[1]], 2
	}
	return 0, 0
}

// hexEscape reads the digits after a prefix. No key has more than ASCII, so any other character becomes a blank.
func hexEscape(text []byte, prefix, digits int) (char byte, length int) {
	length = prefix + digits
	if len(text) < length {
		return 0, 0
	}
	var code [2]byte
	if _, err := hex.Decode(code[2-digits/2:], text[prefix:length]); err != nil {
		return 0, 0
	}
	if code[0] != 0 || !printable[code[1]] {
		return ' ', length
	}
	return code[1], length
}

var entityStart = charsetOf("#aglq")

func entityAt(text []byte) (char byte, length int) {
	const longest = len("&#x0022;")
	if !entityStart[text[1]] {
		return 0, 0
	}
	length = bytes.IndexByte(text[:min(len(text), longest)], ';') + 1
	decoded := html.UnescapeString(string(text[:length]))
	if len(decoded) != 1 || !printable[decoded[0]] {
		return 0, 0
	}
	return decoded[0], length
}

var formChars = charsetOf(letters + digits + "%+._~*-")

// formFields returns the values that may be form-encoded, with a blank for each plus, or nil if there are none.
// A plus can also be itself, so these are searched besides the text.
func formFields(v *view) *view {
	var fields *view
	marks := newMarks(v.text, "%")
	for at := marks.next(0); at >= 0; {
		field := span{at, at + 1}
		if _, length := escapeAt(v.text[at:]); length > 0 {
			field = formChars.grow(v.text, field, len(v.text))
		}
		if bytes.IndexByte(field.of(v.text), '+') >= 0 {
			fields = cmp.Or(fields, &view{parent: v})
			fields.add(bytes.ReplaceAll(field.of(v.text), []byte("+"), []byte(" ")), field, 1)
			fields.add([]byte("\n"), span{field.end - 1, field.end}, 0)
		}
		at = marks.next(field.end)
	}
	return fields
}

// uncolour returns the view without a terminal's control sequences, such as ESC[1;31m.
func uncolour(v *view) *view {
	text := v.text
	plain := &view{parent: v}
	copied := 0
	marks := newMarks(text, "\x1b\\")
	for at := marks.next(0); at >= 0; {
		length, isCode := colourCodeAt(text[at:])
		if isCode {
			if plain.text == nil {
				plain.text = make([]byte, 0, len(text))
			}
			plain.add(text[copied:at], span{copied, at}, 1)
			copied = at + length
		}
		at = marks.next(at + length)
	}
	if copied == 0 {
		return v
	}
	plain.add(text[copied:], span{copied, len(text)}, 1)
	return plain
}

var (
	// escapeNames are how strings spell ESC, after one backslash or more.
	escapeNames    = [][]byte{[]byte("u001b"), []byte("u001B"), []byte("x1b"), []byte("x1B"), []byte("033"), []byte("e")}
	codeParameters = charsetOf(digits + ";:?")
)

// colourCodeAt measures the code at the start of a text. If there is none, it says how much to skip.
func colourCodeAt(text []byte) (length int, isCode bool) {
	end := 1
	if text[0] == '\\' {
		for end < len(text) && text[end] == '\\' {
			end++
		}
		name := slices.IndexFunc(escapeNames, func(name []byte) bool { return bytes.HasPrefix(text[end:], name) })
		if name < 0 {
			return end, false
		}
		end += len(escapeNames[name])
	}
	if bytes.HasPrefix(text[end:], []byte("(B")) { // tput sgr0 starts with this
		return end + 2, true
	}
	if !bytes.HasPrefix(text[end:], []byte("[")) {
		return end, false
	}
	end++
	for codeParameters.at(text, end) {
		end++
	}
	if !alphanumeric.at(text, end) {
		return end, false
	}
	return end + 1, true
}
