package gateway

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// path is a REST path as its decoded segments. None can climb out of the segment before it.
type path []string

func parsePath(escaped string) (path, error) {
	escaped = strings.Trim(escaped, "/")
	if escaped == "" {
		return nil, nil
	}
	var segments path
	for part := range strings.SplitSeq(escaped, "/") {
		segment, err := url.PathUnescape(part)
		if err != nil || !isPlainSegment(segment) {
			return nil, api.Deniedf("%.80q cannot be part of a path; leave out empty, \".\" and \"..\" parts", part)
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

// isPlainSegment also refuses what a server on the way could turn into "..", by decoding
// it once more, or by reading a backslash as a slash or a semicolon as the segment's end.
func isPlainSegment(segment string) bool {
	lower := strings.ToLower(segment)
	for _, escape := range []string{"%2e", "%2f", "%5c", "%25", `\`} {
		if strings.Contains(lower, escape) {
			return false
		}
	}
	for part := range strings.SplitSeq(segment, "/") {
		part, _, _ = strings.Cut(part, ";")
		if part == "" || part == "." || part == ".." {
			return false
		}
	}
	return !strings.ContainsFunc(segment, unicode.IsControl)
}

// String encodes the path anew.
func (p path) String() string {
	escaped := make([]string, len(p))
	for i, segment := range p {
		escaped[i] = url.PathEscape(segment)
	}
	return strings.Join(escaped, "/")
}

// cutRepo splits repos/OWNER/NAME from the rest.
func (p path) cutRepo() (name policy.RepoName, below path, found bool) {
	if len(p) < 3 || p[0] != "repos" {
		return "", nil, false
	}
	name, err := policy.ParseRepoName(p[1] + "/" + p[2])
	return name, p[3:], err == nil
}

// match reports whether the path fits a pattern, and returns what stands for its placeholders:
//
//	{number}, {id}  a number above zero
//	{name}          any one segment
//	{ref}           one segment with no colon, by which a ref could be a fork's
//	{ref...}        one or more of those
//	{file...}       one or more segments
func (p path) match(pattern string) (values map[string]string, matches bool) {
	words := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' })
	segments := p
	if strings.HasSuffix(pattern, "...}") && len(p) > len(words) {
		last := len(words) - 1
		segments = append(slices.Clone(p[:last]), strings.Join(p[last:], "/"))
	}
	if len(segments) != len(words) {
		return nil, false
	}
	values = map[string]string{}
	for i, word := range words {
		if !fits(word, segments[i]) {
			return nil, false
		}
		values[word] = segments[i]
	}
	return values, true
}

func fits(word, segment string) bool {
	switch word {
	case "{number}", "{id}":
		number, err := strconv.ParseUint(segment, 10, 63)
		return err == nil && number > 0
	case "{ref}", "{ref...}":
		return !strings.Contains(segment, ":")
	case "{name}", "{file...}":
		return true
	default:
		return word == segment
	}
}
