package secrets

import (
	"bytes"
	"encoding/hex"
	"html"
	"slices"
)

// unescape undoes one level of backslash escapes, percent codes and XML's entities.
func unescape(v *view) *view { return decodeCodes(v, `\%&`, escapeAt) }

// uncolour drops a terminal's control sequences, such as ESC[1;31m.
func uncolour(v *view) *view { return decodeCodes(v, "\x1b\\", colourCodeAt) }

// decodeCodes returns the view with each code replaced, or the view itself if it has none. A code starts with
// one of the marks. codeAt returns what it stands for, which is 0 for nothing, and its length, which is 0 for no code.
func decodeCodes(v *view, marks string, codeAt func([]byte) (char byte, length int)) *view {
	decoded := &view{parent: v}
	copied := 0
	nextOf := slices.Repeat([]int{-1}, len(marks)) // a quick search for each mark beats a look at each byte
	for at := 0; ; {
		for i, next := range nextOf {
			if next < at {
				nextOf[i] = indexFrom(v.text, at, marks[i])
			}
		}
		if at = slices.Min(nextOf); at == len(v.text) {
			break
		}
		char, length := codeAt(v.text[at:])
		if length == 0 {
			at++
			continue
		}
		decoded.text = slices.Grow(decoded.text, len(v.text)-copied)
		decoded.add(v.text[copied:at], span{copied, at}, 1)
		if char != 0 {
			decoded.add([]byte{char}, span{at, at + length}, 0)
		}
		at += length
		copied = at
	}
	if copied == 0 {
		return v
	}
	decoded.add(v.text[copied:], span{copied, len(v.text)}, 1)
	return decoded
}

// indexFrom returns where the next such byte is, or else the text's length.
func indexFrom(text []byte, from int, char byte) int {
	if found := bytes.IndexByte(text[from:], char); found >= 0 {
		return from + found
	}
	return len(text)
}

// escapesOf returns where a view's parent has the escapes that the view has undone. What looks like one may be
// none, as in C:\npm_…, or be part of a password, so keywords are looked for there in the parent too.
func escapesOf(decoded *view) (spans []span) {
	const passwordBytes = 128
	for _, p := range decoded.pieces {
		if p.stride != 0 {
			continue
		}
		if decoded.parent.text[p.from.start] == '%' {
			p.from = span{max(0, p.from.start-passwordBytes), p.from.end + passwordBytes}
		}
		spans = append(spans, p.from)
	}
	return merge(spans)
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

// formFields returns the values that may be form-encoded, with a blank for each plus.
// A plus can also be itself, so these are searched besides the text.
func formFields(v *view) *view {
	fields := &view{parent: v}
	for at := indexFrom(v.text, 0, '%'); at < len(v.text); {
		field := span{at, at + 1}
		if _, length := escapeAt(v.text[at:]); length > 0 {
			field = formChars.grow(v.text, field, len(v.text))
		}
		if bytes.IndexByte(field.of(v.text), '+') >= 0 {
			fields.add(bytes.ReplaceAll(field.of(v.text), []byte("+"), []byte(" ")), field, 1)
			fields.add([]byte("\n"), span{field.end - 1, field.end}, 0)
		}
		at = indexFrom(v.text, field.end, '%')
	}
	return fields
}

var (
	// escapeNames are how strings spell ESC, after one backslash or more.
	escapeNames    = [][]byte{[]byte("u001b"), []byte("u001B"), []byte("x1b"), []byte("x1B"), []byte("033"), []byte("e")}
	backslash      = charsetOf(`\`)
	codeParameters = charsetOf(digits + ";:?")
)

func colourCodeAt(text []byte) (nothing byte, length int) {
	end := 1
	if text[0] == '\\' {
		end = backslash.skip(text[:min(len(text), 1<<maxEscapeDepth)], 0)
		name := slices.IndexFunc(escapeNames, func(name []byte) bool { return bytes.HasPrefix(text[end:], name) })
		if name < 0 {
			return 0, 0
		}
		end += len(escapeNames[name])
	}
	if bytes.HasPrefix(text[end:], []byte("(B")) { // tput sgr0 starts with this
		return 0, end + 2
	}
	last := codeParameters.skip(text, end+1)
	if !bytes.HasPrefix(text[end:], []byte("[")) || !alphanumeric.at(text, last) {
		return 0, 0
	}
	return 0, last + 1
}
