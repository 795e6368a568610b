package policy

import (
	"fmt"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// Source names history that a run may bring as it is, or copy from. It is one of:
//
//	release/*            branches of the run's repository; "*" stands for any characters
//	refs/pull/77/head    one pull request
//	refs/tags/v1.0       one tag
//	acme/lib:main        one branch, pull request or tag of another repository
//
// All but the first are pinned at the tip that they have when they are granted.
type Source string

// SourceAt returns the source that names a ref. repo is empty for the run's own repository.
func SourceAt(repo RepoName, ref Ref) Source {
	name := string(ref)
	if branch, ok := ref.Branch(); ok {
		name = string(branch)
	}
	if repo != "" {
		name = string(repo) + ":" + name
	}
	return Source(name)
}

// ParseSource refuses a source that could match nothing. Anyone can write any
// name into a fork, so there is no pattern for pull requests.
func ParseSource(text string) (Source, error) {
	repo, ref, isPinned := Source(text).Pinned()
	name := strings.ReplaceAll(text, "*", "x")
	if isPinned {
		name = strings.TrimPrefix(strings.TrimPrefix(string(ref), headsPrefix), "refs/tags/")
	}
	_, nameErr := ParseBranch(name)
	_, repoErr := ParseRepoName(string(repo))
	namesRef := nameErr == nil || ref.IsPull()
	namesRepo := repoErr == nil || !strings.Contains(text, ":")
	if !namesRef || !namesRepo {
		return "", fmt.Errorf("%.80q is no source: write a branch's short name, a pattern such as release/*, "+
			"refs/pull/77/head, refs/tags/v1.0, or OWNER/NAME:BRANCH for another repository", text)
	}
	return Source(text), nil
}

// IsPull reports whether the ref is the head of a pull request.
func (r Ref) IsPull() bool { return conventions.IsPullHead(string(r)) }

// Pinned returns the one ref that the source names, unless it is a pattern for the repository's own branches.
func (s Source) Pinned() (repo RepoName, ref Ref, isPinned bool) {
	name := string(s)
	before, after, isOuter := strings.Cut(name, ":")
	if isOuter {
		repo = RepoName(before)
		name = after
	}
	if Ref(name).IsPull() || strings.HasPrefix(name, "refs/tags/") {
		return repo, Ref(name), true
	}
	return repo, Branch(name).Ref(), isOuter
}

// Matches reports whether the branch is one of the source's.
func (s Source) Matches(branch Branch) bool {
	_, _, isPinned := s.Pinned()
	return !isPinned && glob(string(s), string(branch))
}
