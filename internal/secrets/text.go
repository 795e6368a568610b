package secrets

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

var nul = []byte{0}

// readings returns the texts that a file can be read as, and whether it is binary.
// A binary file is read twice. Without its NUL bytes it shows UTF-16 that has no
// byte order mark; with blanks for them it shows strings, as in /proc/self/environ.
func readings(content []byte) (texts []reading, isBinary bool) {
	if !bytes.Contains(content, nul) {
		return []reading{readingOf(content)}, false
	}
	withBlanks := bytes.Clone(content)
	without := make([]byte, 0, len(content))
	for i, b := range content {
		if b == 0 {
			withBlanks[i] = ' '
		} else {
			without = append(without, b)
		}
	}
	if !bytes.HasPrefix(content, []byte("\xff\xfe")) && !bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return []reading{readingOf(withBlanks), readingOf(without)}, true
	}
	// The decoder replaces what it cannot read, and does not fail. What a shell has appended may not be UTF-16.
	decoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(content)
	return []reading{readingOf(decoded), readingOf(withBlanks), readingOf(without)}, false
}

func isLFSPointer(content []byte) bool {
	return bytes.HasPrefix(content, []byte("version https://git-lfs.github.com/spec/v1"))
}

// earlierText is an earlier version of a text, in which values are looked up.
// Blanks do not count, so that a key stays known when its indentation or line ends change.
type earlierText struct {
	text []byte
	last int // where the latest value was; the next is usually just after it
}

func newEarlierText(content []byte) *earlierText {
	return &earlierText{text: withoutBlanks(content)}
}

func (e *earlierText) holdsAll(values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !e.holds(value) })
}

func (e *earlierText) holds(value string) bool {
	wanted := withoutBlanks([]byte(value))
	if offset := bytes.Index(e.text[e.last:], wanted); offset >= 0 {
		e.last += offset
		return true
	}
	return bytes.Contains(e.text, wanted)
}

// withoutBlanks drops NUL bytes too, which makes the ASCII in UTF-16 plain.
func withoutBlanks(text []byte) []byte {
	kept := make([]byte, 0, len(text))
	for _, b := range text {
		if b > ' ' {
			kept = append(kept, b)
		}
	}
	return kept
}

const redacted = "[redacted]"

func redact(text string, values []string) string {
	for _, value := range values {
		text = strings.ReplaceAll(text, value, redacted)
	}
	return text
}

// separateNames puts blanks between a path's names, since many rules want one after a secret.
func separateNames(path string) string { return strings.ReplaceAll(path, "/", " ") }
