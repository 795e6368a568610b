package secrets

import (
	"bytes"
	"slices"
)

const (
	minBase64Run = minSecretBytes * 4 / 3
	// minWrapped is the width from which a line of base64 may go on in the next.
	minWrapped = 40
)

// sextets has the value of each character, in both of base64's alphabets.
var sextets = func() (values [256]byte) {
	for i, char := range []byte(letters + digits + "+/") {
		values[char] = byte(i)
	}
	values['-'] = values['+']
	values['_'] = values['/']
	return values
}()

// decodeBase64 returns the text in a view's runs of base64, or nil if they hold none.
// A run may start with characters that only stand beside it, so each of the four alignments is tried.
func decodeBase64(v *view) *view {
	decoded := &view{parent: v}
	for from := 0; ; {
		run, found := base64Any.nextRun(v.text, from, minBase64Run)
		if !found {
			break
		}
		run, chars := unwrap(v.text, run)
		from = run.end
		for skip := range 4 {
			if holdsText(chars[skip:]) {
				decoded.add(append(decodeLoosely(chars[skip:]), '\n'), run, 0)
			}
		}
	}
	if len(decoded.text) == 0 {
		return nil
	}
	return decoded
}

// unwrap returns a run with the lines in which it goes on and with its padding, and its characters without those.
func unwrap(text []byte, line span) (run span, chars []byte) {
	run = line
	chars = slices.Clip(line.of(text))
	for line.end-line.start >= minWrapped {
		next, goesOn := nextWrappedLine(text, line.end)
		if !goesOn {
			break
		}
		line = next
		chars = append(chars, line.of(text)...)
	}
	run.end = afterPadding(text, line.end)
	return run, chars
}

var (
	indentation = charsetOf(" \t")
	endsBase64  = charsetOf("\r\n\"'`<")
)

// nextWrappedLine returns the line after a line break at an offset, if it holds nothing but base64.
func nextWrappedLine(text []byte, at int) (line span, found bool) {
	if bytes.HasPrefix(text[at:], []byte("\r")) {
		at++
	}
	if !bytes.HasPrefix(text[at:], []byte("\n")) {
		return span{}, false
	}
	at++
	for indentation.at(text, at) {
		at++
	}
	line = span{at, at}
	for base64Any.at(text, line.end) {
		line.end++
	}
	if line.end == line.start || text[line.start] == '-' { // such as the last line of a PEM block
		return span{}, false
	}
	end := afterPadding(text, line.end)
	return line, end == len(text) || endsBase64[text[end]]
}

func afterPadding(text []byte, at int) int {
	for range 2 {
		if at < len(text) && text[at] == '=' {
			at++
		}
	}
	return at
}

func decodeQuad(quad []byte) [3]byte {
	a, b, c, d := sextets[quad[0]], sextets[quad[1]], sextets[quad[2]], sextets[quad[3]]
	return [3]byte{a<<2 | b>>4, b<<4 | c>>2, c<<6 | d}
}

// holdsText reports whether base64 decodes, anywhere, to text that is long enough to be a secret.
// Like [charset.nextRun], it skips most of a digest or an image.
func holdsText(chars []byte) bool {
	const least = (minSecretBytes - 2) / 3 * 4 // a text fills all its groups of four but the first and the last
	for from := 0; from+least <= len(chars); {
		start := from + least
		for ; start > from; start -= 4 {
			decoded := decodeQuad(chars[start-4 : start])
			if !printable[decoded[0]] || !printable[decoded[1]] || !printable[decoded[2]] {
				break
			}
		}
		if start == from {
			return true
		}
		from = start
	}
	return false
}

// decodeLoosely takes either alphabet and any length, and gives a line break for what is not text.
func decodeLoosely(chars []byte) []byte {
	decoded := make([]byte, 0, len(chars)*3/4+3)
	for group := range slices.Chunk(chars, 4) {
		quad := [4]byte{'A', 'A', 'A', 'A'}
		copy(quad[:], group)
		three := decodeQuad(quad[:])
		decoded = append(decoded, three[:len(group)*3/4]...)
	}
	for i, b := range decoded {
		if !printable[b] {
			decoded[i] = '\n'
		}
	}
	return decoded
}
