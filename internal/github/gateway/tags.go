package gateway

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/gitdoor/gitdoor/policy"
)

// tagRemover takes Unicode's tag characters out of a text, and leaves every other byte, be it UTF-8 or not.
type tagRemover struct{ transform.NopResetter }

const firstByteOfTag = 0xF3

func (tagRemover) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		kept := rest
		switch next := bytes.IndexByte(rest, firstByteOfTag); {
		case next > 0:
			kept = rest[:next]
		case next == 0 && !atEOF && len(rest) < policy.FlagEndBytes:
			return written, read, transform.ErrShortSrc
		case next == 0 && policy.StartsWithFlagEnd(string(rest[:min(len(rest), policy.FlagEndBytes)])):
			kept = rest[:policy.FlagEndBytes]
		case next == 0:
			r, size := utf8.DecodeRune(rest)
			if policy.IsTag(r) {
				read += size
				continue
			}
			kept = rest[:size]
			if size == 1 && isCutByTag(rest) {
				kept = []byte("?") // or else it could make a tag with what follows the one that is taken out
			}
		}
		copied := copy(dst[written:], kept)
		if copied < len(kept) && kept[0] == firstByteOfTag {
			return written, read, transform.ErrShortDst
		}
		written += copied
		read += copied
		if copied < len(kept) {
			return written, read, transform.ErrShortDst
		}
	}
	return written, read, nil
}

// isCutByTag reports whether a tag starts within a character's length.
func isCutByTag(text []byte) bool {
	for at := 1; at < min(len(text), utf8.UTFMax); at++ {
		if r, _ := utf8.DecodeRune(text[at:]); policy.IsTag(r) {
			return true
		}
	}
	return false
}
