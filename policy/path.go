package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// PathPattern names files, much as a line of .gitignore does. It covers all that
// is beneath a directory that it matches. With no slash but at its end, it matches
// at any depth. "*" stands for any part of one name, and "**" for any directories.
// Case is ignored, as it is by the file systems of many checkouts.
type PathPattern string

// ParsePathPattern refuses a pattern that would silently match nothing.
func ParsePathPattern(text string) (PathPattern, error) {
	const maxBytes = 1024
	names := strings.Split(strings.TrimSuffix(strings.TrimPrefix(text, "/"), "/"), "/")
	isBad := func(name string) bool {
		return name == "" || name == "." || name == ".." || name != "**" && strings.Contains(name, "**")
	}
	var fault string
	switch {
	case len(text) > maxBytes || strings.ContainsFunc(text, unicode.IsControl) || text != strings.TrimSpace(text):
		fault = fmt.Sprintf("it must be one line of up to %d bytes, with no blank at either end", maxBytes)
	case strings.HasPrefix(text, "!") || strings.ContainsAny(text, `\?[]{}`):
		fault = `only "*" and "**" are special, and directories are separated by "/"`
	case slices.ContainsFunc(names, isBad):
		fault = `write a path from the repository's root, with "**" only as a whole name`
	default:
		return PathPattern(text), nil
	}
	return "", fmt.Errorf("%.120q is no path pattern: %s, as in .github/workflows/ or **/*.pem", text, fault)
}

// PathSet is a list of patterns, ready to match.
type PathSet struct{ patterns [][]string }

// NewPathSet prepares patterns.
func NewPathSet(patterns []PathPattern) PathSet {
	var set PathSet
	for _, pattern := range patterns {
		text := strings.TrimSuffix(strings.ToLower(string(pattern)), "/")
		if !strings.Contains(text, "/") {
			text = "**/" + text
		}
		set.patterns = append(set.patterns, strings.Split(strings.TrimPrefix(text, "/"), "/"))
	}
	return set
}

// Empty reports whether the set has no pattern.
func (s PathSet) Empty() bool { return len(s.patterns) == 0 }

// Has reports whether a pattern covers the path.
func (s PathSet) Has(path string) bool {
	if s.Empty() {
		return false
	}
	names := strings.Split(strings.ToLower(path), "/")
	return slices.ContainsFunc(s.patterns, func(pattern []string) bool { return covers(pattern, names) })
}

// LeadsThrough reports whether a pattern names the path as one of its directories.
// A link or a submodule there decides what a checkout has beneath it.
func (s PathSet) LeadsThrough(path string) bool {
	names := strings.Split(strings.ToLower(path), "/")
	return slices.ContainsFunc(s.patterns, func(pattern []string) bool {
		if len(pattern) <= len(names) {
			return false
		}
		above := pattern[:len(names)]
		return !slices.Contains(above, "**") && slices.EqualFunc(above, names, glob)
	})
}

// covers reports whether the pattern matches the names, or the first few of them.
// After a mismatch only the latest "**" takes one more name, which is enough.
func covers(pattern, names []string) bool {
	next := 0
	afterStars := -1
	starsEnd := 0
	for i := 0; next < len(pattern); {
		switch {
		case pattern[next] == "**":
			next++
			afterStars = next
			starsEnd = i
		case i == len(names):
			return false
		case glob(pattern[next], names[i]):
			next++
			i++
		case afterStars < 0:
			return false
		default:
			starsEnd++
			next = afterStars
			i = starsEnd
		}
	}
	return true
}
