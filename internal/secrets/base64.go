package secrets

import (
	"bytes"
	"slices"
)

const (
	minBase64Run = minSecretBytes * 4 / 3
	// minWrapped is the width from which a line of base64 may go on in the next.
	minWrapped = 40
	// maxLineGap is how much a log may have between two such lines.
	maxLineGap = 256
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

// decodeBase64 returns the text in a view's runs of base64.
// A run may start with characters that only stand beside it, so each of the four alignments is tried.
func decodeBase64(v *view) *view {
	decoded := &view{parent: v}
	taken := map[int]bool{} // the ends of the lines in which an earlier run went on
	for line := range base64Any.runs(v.text, 0, minBase64Run) {
		if taken[line.end] {
			continue
		}
		run, chars := unwrap(v.text, line, taken)
		for skip := range 4 {
			if holdsText(chars[skip:]) {
				decoded.add(append(decodeLoosely(chars[skip:]), '\n'), run, 0)
			}
		}
	}
	return decoded
}

var (
	diffMarks    = charsetOf("+-")
	quotes       = charsetOf(`"'`)
	betweenLines = charsetOf(" \t\r\n\"',")
	endsBase64   = charsetOf("\r\n\"'`<")
)

// unwrap returns a run with the lines in which it goes on and with its padding, and its characters without those.
func unwrap(text []byte, line span, taken map[int]bool) (run span, chars []byte) {
	startsLine := line.start == 0 || text[line.start-1] == '\n'
	if startsLine && diffMarks[text[line.start]] && line.size()%4 == 1 { // a patch's + and - are in the alphabets too
		line.start++
	}
	start := line.start
	chars = slices.Clip(line.of(text))
	for line.size() >= minWrapped {
		next, goesOn := nextLine(text, line)
		if !goesOn || taken[next.end] {
			break
		}
		line = next
		taken[line.end] = true
		chars = append(chars, line.of(text)...)
	}
	return span{start, afterPadding(text, line.end)}, chars
}

// nextLine returns the line in which wrapped base64 goes on. That has the same before it as this
// one, as in a comment, a patch or a log. Or else it is the next line, or the next string of a list.
func nextLine(text []byte, line span) (next span, found bool) {
	const narrowest, widest = 60, 128
	isFull := line.size()%4 == 0 && narrowest <= line.size() && line.size() <= widest
	if frame := frameBefore(text, line.start); isFull && len(bytes.Trim(frame, "\n")) > 0 {
		at := line.end
		for between := range bytes.SplitAfterSeq(text[at:min(len(text), at+maxLineGap)], frame) {
			at += len(between)
			if next, found = lineAt(text, at, line.size()); found && bytes.HasSuffix(between, frame) {
				return next, true
			}
		}
	}
	at := betweenLines.skip(text, line.end)
	between := text[line.end:at]
	isNextLine := bytes.Count(between, []byte("\n")) == 1 && len(bytes.TrimSpace(between)) == 0
	isNextString := isFull && quotes.at(text, at-1) && bytes.Contains(between, []byte(","))
	next, found = lineAt(text, at, line.size())
	return next, found && (isNextLine || isNextString)
}

// frameBefore returns the last few bytes before an offset, from the line break on, and after any digit of a time.
func frameBefore(text []byte, at int) []byte {
	const maxBytes = 12
	frame := text[max(0, at-maxBytes):at]
	frame = frame[max(0, bytes.LastIndexByte(frame, '\n')):]
	return frame[bytes.LastIndexAny(frame, digits)+1:]
}

// lineAt returns the base64 at an offset, if it has the width or ends as a last line does.
func lineAt(text []byte, at, width int) (line span, found bool) {
	line = span{at, base64Any.skip(text, at)}
	rest := text[afterPadding(text, line.end):]
	if line.size() == 0 || text[at] == '-' || bytes.HasPrefix(rest, []byte(`":`)) { // PEM's last line, or a field's name
		return span{}, false
	}
	return line, line.size() == width || len(rest) == 0 || endsBase64[rest[0]]
}

var padding = charsetOf("=")

func afterPadding(text []byte, at int) int { return min(padding.skip(text, at), at+2) }

func decodeQuad(quad []byte) [3]byte {
	a, b, c, d := sextets[quad[0]], sextets[quad[1]], sextets[quad[2]], sextets[quad[3]]
	return [3]byte{a<<2 | b>>4, b<<4 | c>>2, c<<6 | d}
}

// holdsText reports whether base64 decodes, anywhere, to text that is long enough to be a secret.
// Like [charset.runs], it skips most of a digest or an image.
func holdsText(chars []byte) bool {
	const least = (minSecretBytes - 2) / 3 * 4 // a text fills all its groups of four but the first and the last
	for from := 0; from+least <= len(chars); {
		start := from + least
		for ; start > from; start -= 4 {
			if !isText(decodeQuad(chars[start-4 : start])) {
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

// isText is also true of UTF-16, in which every other byte is NUL.
func isText(three [3]byte) bool {
	if printable[three[1]] {
		return printableOrNUL[three[0]] && printableOrNUL[three[2]]
	}
	return three[1] == 0 && printable[three[0]] && printable[three[2]]
}

// decodeBytes takes either alphabet, and any length.
func decodeBytes(chars []byte) []byte {
	decoded := make([]byte, 0, len(chars)*3/4+3)
	for group := range slices.Chunk(chars, 4) {
		var quad [4]byte
		copy(quad[:], group)
		three := decodeQuad(quad[:])
		decoded = append(decoded, three[:len(group)*3/4]...)
	}
	return decoded
}

// decodeLoosely gives a line break for each byte that is not text. It drops the NULs of UTF-16.
func decodeLoosely(chars []byte) []byte {
	decoded := decodeBytes(chars)
	text := make([]byte, 0, len(decoded)+1)
	isNUL := func(i int) bool { return i >= 0 && i < len(decoded) && decoded[i] == 0 }
	for i, b := range decoded {
		if printable[b] {
			text = append(text, b)
			continue
		}
		alternates := isNUL(i-2) || isNUL(i+2)
		isWide := b == 0 && alternates && !isNUL(i-1)
		if !isWide {
			text = append(text, '\n')
		}
	}
	return text
}
