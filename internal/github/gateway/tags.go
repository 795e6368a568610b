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
		case next == 0 && !atEOF && !utf8.FullRune(rest):
			return written, read, transform.ErrShortSrc
		case next == 0:
			r, size := utf8.DecodeRune(rest)
			if policy.IsTag(r) {
				read += size
				continue
			}
			kept = rest[:size]
		}
		if kept[0] == firstByteOfTag && len(kept) == 1 && len(rest) > 1 && (rest[1] == 0xA0 || rest[1] == firstByteOfTag) {
			kept = []byte("?") // or else it could make a tag with what follows one that is taken out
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
