package secrets

import (
	"bytes"
	"regexp"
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
	if hasDiffMark(text, line) {
		line.start++
	}
	run = line
	chars = slices.Clip(line.of(text))
	for line.end-line.start >= minWrapped {
		next, goesOn := nextFramedLine(text, line)
		if !goesOn {
			next, goesOn = nextWrappedLine(text, line.end)
		}
		if !goesOn {
			next, goesOn = nextQuotedLine(text, line)
		}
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
	decimal     = charsetOf(digits)
	diffMarks   = charsetOf("+-")
	endsPiece   = charsetOf("\r\"' +\\")
	endsBase64  = charsetOf("\r\n\"'`<")
)

// hasDiffMark reports whether a line of base64 starts with a patch's + or -, which are in its alphabets too.
func hasDiffMark(text []byte, line span) bool {
	startsLine := line.start == 0 || text[line.start-1] == '\n'
	return startsLine && diffMarks[text[line.start]] && (line.end-line.start)%4 == 1
}

// nextFramedLine returns the base64 on the next line, if the same stands before it as on this one, but for
// digits. That is how a comment, a patch, a log with times, and a string in several pieces have it.
func nextFramedLine(text []byte, line span) (next span, found bool) {
	const narrowest, maxFrame = 60, 128
	if width := line.end - line.start; width < narrowest || width%4 != 0 {
		return span{}, false
	}
	at := line.end
	for endsPiece.at(text, at) {
		at++
	}
	if !bytes.HasPrefix(text[at:], []byte("\n")) {
		return span{}, false
	}
	at++
	prefix := text[max(0, line.start-maxFrame):line.start]
	prefix = prefix[bytes.LastIndexByte(prefix, '\n')+1:]
	if indentation.holdsAll(prefix) {
		return span{}, false
	}
	for i, char := range prefix {
		switch {
		case isDigit(char) && i > 0 && isDigit(prefix[i-1]):
		case isDigit(char):
			for decimal.at(text, at) {
				at++
			}
		case at < len(text) && text[at] == char:
			at++
		default:
			return span{}, false
		}
	}
	next = span{at, at}
	for base64Any.at(text, next.end) {
		next.end++
	}
	end := afterPadding(text, next.end)
	endsLine := end == len(text) || endsBase64[text[end]] || next.end-at == line.end-line.start
	return next, next.end > at && text[at] != '-' && endsLine
}

var (
	quotes    = charsetOf(`"'`)
	lineBreak = charsetOf("\r\n")
	// betweenItems parts two strings of a list.
	betweenItems = regexp.MustCompile(`^["']\s*,\s*b?["']`)
)

// nextQuotedLine returns the base64 in the next string of a list, or in the same field of the next record.
// That is how a notebook and docker's log have each line of a program's output.
func nextQuotedLine(text []byte, line span) (next span, found bool) {
	const narrowest, widest, maxBetween = 60, 80, 512
	width := line.end - line.start
	if width < narrowest || width > widest || width%4 != 0 || !quotes.at(text, line.start-1) {
		return span{}, false
	}
	at := line.end
	for lineBreak.at(text, at) {
		at++
	}
	if !quotes.at(text, at) {
		return span{}, false
	}
	rest := text[at:min(len(text), at+maxBetween)]
	if field := fieldBefore(text[:line.start]); field != nil {
		_, value, _ := bytes.Cut(rest, field)
		at += len(rest) - len(value)
	} else {
		at += len(betweenItems.Find(rest))
	}
	next = span{at, at}
	for base64Any.at(text, next.end) && next.end-at < width {
		next.end++
	}
	end := afterPadding(text, next.end)
	return next, next.end > at && quotes[text[at-1]] && endsBase64.at(text, end)
}

// fieldBefore is given a text up to a string's opening quote. It returns that from the string's name on, or nil.
func fieldBefore(text []byte) []byte {
	const maxName = 64
	text = text[max(0, len(text)-maxName):]
	name, isField := bytes.CutSuffix(bytes.TrimRight(text[:len(text)-1], " "), []byte(`":`))
	if !isField {
		return nil
	}
	return text[max(0, bytes.LastIndexByte(name, '"')):]
}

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

// decodeLoosely takes either alphabet and any length, and gives a line break for what is not text.
// It drops the NULs of UTF-16.
func decodeLoosely(chars []byte) []byte {
	decoded := make([]byte, 0, len(chars)*3/4+3)
	for group := range slices.Chunk(chars, 4) {
		quad := [4]byte{'A', 'A', 'A', 'A'}
		copy(quad[:], group)
		three := decodeQuad(quad[:])
		decoded = append(decoded, three[:len(group)*3/4]...)
	}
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
