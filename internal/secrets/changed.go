package secrets

import (
	"bytes"

	"github.com/gitdoor/gitdoor/oid"
)

// scannedFiles keeps the latest scanned version of each text file, so that a push of
// many commits pays for each edit and not for each file again. Earlier versions are never
// read from the mirror for this: inflating one costs nearly as much as scanning the new one.
type scannedFiles struct {
	byPath map[string]scannedFile
	bytes  int
}

type scannedFile struct {
	blob    oid.ID
	content []byte
}

// replace remembers a file, and returns the parts of it to scan.
func (s *scannedFiles) replace(path string, oldBlob oid.ID, file scannedFile) []span {
	earlier, known := s.byPath[path]
	delete(s.byPath, path)
	s.bytes -= len(earlier.content)
	if len(file.content) >= minDiffBytes && s.bytes+len(file.content) <= maxHeldBytes {
		s.byPath[path] = file
		s.bytes += len(file.content)
	}
	if !known || earlier.blob != oldBlob || hasFarKeyword(file.content) {
		return whole(file.content)
	}
	changed := appendChanged(nil, earlier.content, file.content, 0, maxDiffDepth)
	for i := range changed {
		changed[i] = wholeLines(file.content, changed[i].widen(file.content, surroundings))
	}
	return merge(changed)
}

// hasFarKeyword is true of an armored key and of a kubeconfig, whose keyword can be far above an edit.
func hasFarKeyword(text []byte) bool {
	return bytes.Contains(text, []byte("PRIVATE KEY")) || bytes.Contains(text, []byte("current-context"))
}

// wholeLines keeps a span from ending in the middle of a secret.
func wholeLines(text []byte, s span) span {
	rest, _, _ := bytes.Cut(text[max(s.end-1, 0):], []byte("\n"))
	return span{bytes.LastIndexByte(text[:min(s.start+1, len(text))], '\n') + 1, max(s.end, s.end-1+len(rest))}
}

const (
	minDiffBytes = 2 << 10 // below this, the surroundings of an edit are all of the text
	maxDiffDepth = 10
	probeBytes   = 64
)

// appendChanged adds the spans of after that may not be in before. All else is in before,
// in the same order. A deletion gives an empty span, since it joins two pieces of text.
// offset is where after starts in its file.
func appendChanged(spans []span, before, after []byte, offset, depth int) []span {
	prefix := commonPrefix(before, after)
	if prefix == len(before) && prefix == len(after) {
		return spans
	}
	suffix := commonSuffix(before[prefix:], after[prefix:])
	before = before[prefix : len(before)-suffix]
	after = after[prefix : len(after)-suffix]
	offset += prefix
	if len(after) >= minDiffBytes && depth > 0 {
		// If the middle of what is left is in both, the edits are on either side of it.
		middle := len(after) / 2
		if at := bytes.Index(before, after[middle:middle+probeBytes]); at >= 0 {
			spans = appendChanged(spans, before[:at], after[:middle], offset, depth-1)
			return appendChanged(spans, before[at:], after[middle:], offset+middle, depth-1)
		}
	}
	return append(spans, span{offset, offset + len(after)})
}

// commonPrefix returns how many bytes two texts start with in common, to within a block.
func commonPrefix(a, b []byte) int {
	if bytes.Equal(a, b) {
		return len(a)
	}
	n := 0
	for n+probeBytes <= min(len(a), len(b)) && bytes.Equal(a[n:n+probeBytes], b[n:n+probeBytes]) {
		n += probeBytes
	}
	return n
}

func commonSuffix(a, b []byte) int {
	n := 0
	for n+probeBytes <= min(len(a), len(b)) &&
		bytes.Equal(a[len(a)-n-probeBytes:len(a)-n], b[len(b)-n-probeBytes:len(b)-n]) {
		n += probeBytes
	}
	return n
}
