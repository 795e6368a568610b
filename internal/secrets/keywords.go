package secrets

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// keywordIndex finds the keywords of many rules in one pass, whatever their case. It
// looks up each four bytes of a text in a table of how the keywords start. Few are
// there, so most bytes cost one multiplication and one read.
type keywordIndex struct {
	bucketOf [1 << 16]uint16 // 0 for none
	buckets  [][]keyword
}

type keyword struct {
	text []byte
	rule *rule
}

const prefixBytes = 4

func hashPrefix(text []byte) uint16 {
	const caseBits = 0x20202020
	const multiplier = 0x9e3779b1
	return uint16((binary.LittleEndian.Uint32(text) | caseBits) * multiplier >> 16)
}

func newKeywordIndex(rules []*rule) *keywordIndex {
	index := &keywordIndex{buckets: [][]keyword{nil}}
	for _, r := range rules {
		for _, text := range r.keywords {
			index.add([]byte(text), keyword{[]byte(text), r})
		}
	}
	return index
}

func (index *keywordIndex) add(prefix []byte, k keyword) {
	if len(prefix) < prefixBytes {
		for next := range 256 {
			index.add(append(slices.Clip(prefix), byte(next)), k)
		}
		return
	}
	hash := hashPrefix(prefix)
	if index.bucketOf[hash] == 0 {
		index.bucketOf[hash] = uint16(len(index.buckets))
		index.buckets = append(index.buckets, nil)
	}
	bucket := &index.buckets[index.bucketOf[hash]]
	same := func(other keyword) bool { return other.rule == k.rule && bytes.Equal(other.text, k.text) }
	if !slices.ContainsFunc(*bucket, same) {
		*bucket = append(*bucket, k)
	}
}

// visit reports, in order, each keyword that starts within a span of the text.
func (index *keywordIndex) visit(text []byte, within span, found func(*rule, span)) {
	for at := within.start; ; at++ {
		at = index.next(text, at, within.end)
		if at < 0 {
			return
		}
		for _, k := range index.buckets[index.bucketOf[hashPrefix(text[at:])]] {
			end := at + len(k.text)
			if end <= len(text) && equalFold(text[at:end], k.text) {
				found(k.rule, span{at, end})
			}
		}
	}
}

const caseBit = 0x20

// equalFold is quicker than bytes.EqualFold. What else it takes for equal, no pattern matches.
func equalFold(a, b []byte) bool {
	for i := len(a) - 1; i >= 0; i-- { // most start alike
		if a[i]|caseBit != b[i]|caseBit {
			return false
		}
	}
	return true
}

// next returns the first offset from start to end at which a keyword may begin, or -1.
func (index *keywordIndex) next(text []byte, start, end int) int {
	end = min(end, len(text)-prefixBytes+1)
	for at := start; at < end; at++ {
		if index.bucketOf[hashPrefix(text[at:at+prefixBytes])] != 0 {
			return at
		}
	}
	return -1
}
