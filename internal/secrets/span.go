package secrets

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// span is a part of a text.
type span struct{ start, end int }

// widen returns the span with an extent more on either side, and one byte more for a word's boundary.
func (s span) widen(text []byte, by extent) span {
	floor := max(0, s.start-by.bytes-1)
	for n := 0; n <= by.newlines && s.start > floor; n++ {
		s.start = floor + max(0, bytes.LastIndexByte(text[floor:s.start], '\n'))
	}
	ceiling := min(len(text), s.end+by.bytes+1)
	for n := 0; n <= by.newlines && s.end < ceiling; n++ {
		line, _, _ := bytes.Cut(text[s.end:ceiling], []byte("\n"))
		s.end = min(ceiling, s.end+len(line)+1)
	}
	return s
}

func (s span) of(text []byte) []byte { return text[s.start:s.end] }

func (s span) size() int { return s.end - s.start }

func (s span) plus(offset int) span { return span{s.start + offset, s.end + offset} }

func (s span) contains(other span) bool { return s.start <= other.start && other.end <= s.end }

func whole(text []byte) []span { return []span{{0, len(text)}} }

// join returns these parts of a text, with nothing between them.
func join(text []byte, parts []span) (joined []byte) {
	for _, part := range parts {
		joined = append(joined, part.of(text)...)
	}
	return joined
}

// merge sorts the spans, and joins those that touch or overlap.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, s := range spans {
		last := len(merged) - 1
		if last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// charset is a set of bytes.
type charset [256]bool

func charsetOf(chars string) *charset {
	var set charset
	for i := range len(chars) {
		set[chars[i]] = true
	}
	return &set
}

const (
	digits  = "0123456789"
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

var (
	alphanumeric = charsetOf(letters + digits)
	base64Std    = charsetOf(letters + digits + "+/")
	base64URL    = charsetOf(letters + digits + "-_")
	base64Any    = charsetOf(letters + digits + "+/-_")
)

// at reports whether the text has one of the set at an offset, which may be outside it.
func (set *charset) at(text []byte, offset int) bool {
	return offset >= 0 && offset < len(text) && set[text[offset]]
}

// skip returns the offset of the first byte, from at on, that is not of the set.
func (set *charset) skip(text []byte, at int) int {
	for at < len(text) && set[text[at]] {
		at++
	}
	return at
}

func (set *charset) holdsAll(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return !set[b] })
}

// grow returns the span with the bytes of the set that adjoin it, up to limit on either side.
func (set *charset) grow(text []byte, s span, limit int) span {
	floor := max(0, s.start-limit)
	for s.start > floor && set[text[s.start-1]] {
		s.start--
	}
	return span{s.start, set.skip(text[:min(len(text), s.end+limit)], s.end)}
}

// runs yields each run of at least so many bytes of the set, from an offset on.
// It looks back from the far end of where one could be, so that it skips most bytes.
func (set *charset) runs(text []byte, from, least int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for from+least <= len(text) {
			start := from + least
			for start > from && set[text[start-1]] {
				start--
			}
			if start == from {
				start = set.skip(text, from+least)
				if !yield(span{from, start}) {
					return
				}
			}
			from = start
		}
	}
}
