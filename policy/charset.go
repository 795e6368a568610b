package policy

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// charset is a commit's encoding under its IANA name; empty is UTF-8.
type charset string

// asciiSupersets are the encodings in which an ASCII byte at the start of a
// character is always itself. In others, such as ISO-2022-JP or UTF-7, git can
// show a line that the bytes do not spell.
var asciiSupersets = lazyRegexp(
	`^(us-ascii|iso-8859-([1-9]|1[03456])|windows-125[0-8]|koi8-[ru]|euc-jp|euc-kr|gbk|gb18030|big5)$`)

// charsetAliases maps the start of a name, as iconv may spell it, to IANA's spelling.
var charsetAliases = []struct{ iconv, iana string }{
	{"utf8", "utf-8"}, {"ascii", "us-ascii"}, {"latin-1", "iso-8859-1"}, {"latin1", "iso-8859-1"},
	{"iso8859-", "iso-8859-"}, {"iso_8859-", "iso-8859-"}, {"cp125", "windows-125"},
	{"eucjp", "euc-jp"}, {"euckr", "euc-kr"}, {"gb2312", "gbk"}, {"sjis", "shift_jis"},
}

// parseCharset also takes the spellings that iconv does. It returns the charset
// even with an error, since git can still transcode a start commit written in it.
func parseCharset(header string) (charset, error) {
	name := strings.Map(lowerASCII, header[:min(len(header), 40)])
	for _, alias := range charsetAliases {
		if rest, ok := strings.CutPrefix(name, alias.iconv); ok {
			name = alias.iana + rest
		}
	}
	switch {
	case name == "utf-8":
		return "", nil
	case asciiSupersets().MatchString(name):
		return charset(name), nil
	}
	return charset(strings.Clone(name)), fmt.Errorf("its encoding %.40q is not a known superset of ASCII", header)
}

func (c charset) encoding() encoding.Encoding {
	if c == "" {
		return nil
	}
	known, _ := ianaindex.IANA.Encoding(string(c)) // nil if unknown
	return known
}

// toUTF8 converts text as git does when it rebuilds a commit: from the declared
// encoding, or else reading each byte that is not UTF-8 as Latin-1.
func (c charset) toUTF8(text string) string {
	if from := c.encoding(); from != nil {
		if decoded, err := from.NewDecoder().String(text); err == nil {
			return decoded
		}
	}
	if utf8.ValidString(text) {
		return text
	}
	var out strings.Builder
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			r = rune(text[i])
		}
		out.WriteRune(r)
	}
	return out.String()
}
