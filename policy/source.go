package policy

import (
	"fmt"
	"strings"
)

// Source names history that a run may bring as it is, or copy from. It is a
// pattern for branches, in which "*" stands for any characters, or the head of
// one pull request: "refs/pull/77/head".
type Source string

var pullHead = lazyRegexp(`^refs/pull/[1-9][0-9]{0,9}/head$`)

// ParseSource refuses a source that could match nothing. Anyone can write any
// name into a fork, so there is no pattern for pull requests.
func ParseSource(text string) (Source, error) {
	source := Source(text)
	if _, isPull := source.Pull(); isPull {
		return source, nil
	}
	if _, err := ParseBranch(strings.ReplaceAll(text, "*", "x")); err != nil {
		return "", fmt.Errorf("%.80q is no source: write a branch's short name, a pattern such as release/*, "+
			"or one pull request as refs/pull/77/head", text)
	}
	return source, nil
}

// Pull returns the ref of the pull request that the source names, if it names one.
func (s Source) Pull() (Ref, bool) { return Ref(s), pullHead().MatchString(string(s)) }

// Matches reports whether the branch is one of the source's.
func (s Source) Matches(branch Branch) bool {
	_, isPull := s.Pull()
	return !isPull && glob(string(s), string(branch))
}
