package secrets

import (
	"bytes"
	"slices"
	"sort"
)

// view is a text as it was given, or what another view says once it is decoded in some way.
type view struct {
	text   []byte
	parent *view   // nil for the text as it was given
	pieces []piece // in the order of the text
}

// piece says where a part of a view comes from. It lasts until the next piece.
type piece struct {
	at   int  // in the view
	from span // in its parent
	// stride is how many of the parent's bytes each of its own stands for.
	// It is 0 for an escape or a run of base64, in which each stands for all of from.
	stride int
}

func (v *view) add(decoded []byte, from span, stride int) {
	if len(decoded) > 0 {
		v.pieces = append(v.pieces, piece{len(v.text), from, stride})
		v.text = append(v.text, decoded...)
	}
}

// source returns the part of the given text that a span of the view stands for.
func (v *view) source(s span) span {
	for ; v.parent != nil; v = v.parent {
		s = span{v.sourceOfByte(s.start).start, v.sourceOfByte(s.end - 1).end}
	}
	return s
}

func (v *view) sourceOfByte(offset int) span {
	p := v.pieceAt(offset)
	if p.stride == 0 {
		return p.from
	}
	start := p.from.start + (offset-p.at)*p.stride
	return span{start, min(start+p.stride, p.from.end)}
}

func (v *view) pieceAt(offset int) piece {
	return v.pieces[sort.Search(len(v.pieces), func(i int) bool { return v.pieces[i].at > offset })-1]
}

// position returns about where a byte of the view is in the given text. Unlike
// source it looks into a run of base64, which can be longer than a chunk.
func (v *view) position(offset int) int {
	for ; v.parent != nil; v = v.parent {
		p := v.pieceAt(offset)
		if p.stride == 0 {
			offset = min(p.from.start+(offset-p.at)*4/3, p.from.end-1)
		} else {
			offset = v.sourceOfByte(offset).start
		}
	}
	return offset
}

// textBytes is ASCII text, with the controls that a terminal's log has.
const textBytes = letters + digits + " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~\t\r\n\x1b"

var (
	printable      = charsetOf(textBytes)
	printableOrNUL = charsetOf(textBytes + "\x00")
)

// minSecretBytes is the length of the shortest text that is looked for in a binary file or in base64.
const minSecretBytes = 16

func isBinary(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }

// stringsIn returns the text in a binary file, as strings(1) would, with a line for each
// string. That reads /proc/self/environ too. The second view has the strings that are in UTF-16.
func stringsIn(binary *view) (narrow, wide *view) {
	narrow = &view{parent: binary}
	wide = &view{parent: binary}
	for run := range printableOrNUL.runs(binary.text, 0, minSecretBytes) {
		for at := run.start; at < run.end; {
			at = addString(narrow, wide, span{at, run.end})
		}
	}
	return narrow, wide
}

// addString adds the string at the start of a span to the view for its kind, and returns its end.
func addString(narrow, wide *view, within span) int {
	text := narrow.parent.text[:within.end]
	start := within.end - len(bytes.TrimLeft(within.of(text), "\x00"))
	if start == len(text) {
		return start
	}
	end := start
	for end+1 < len(text) && text[end] != 0 && text[end+1] == 0 {
		end += 2
	}
	if end-start >= minSecretBytes {
		last := end
		if end < len(text) && text[end] != 0 { // in big-endian order, the last character has its NUL before it
			last++
		}
		wide.pieces = append(wide.pieces, piece{len(wide.text), span{start, last}, 2})
		for pair := range slices.Chunk(text[start:last], 2) {
			wide.text = append(wide.text, pair[0])
		}
		wide.add([]byte("\n"), span{end - 1, end}, 0)
		return end
	}
	line, _, _ := bytes.Cut(text[start:], []byte{0})
	end = start + len(line)
	if len(line) == 1 {
		return end
	}
	narrow.add(line, span{start, end}, 1)
	narrow.add([]byte("\n"), span{end - 1, end}, 0)
	return end - 1 // the last character may be the first of a string in UTF-16
}
