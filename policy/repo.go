package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// RepoID is GitHub's numeric id of a repository. Names change; this does not.
type RepoID int64

// RepoName is "owner/name". GitHub ignores its letter case.
type RepoName string

// Repo is a repository and the name that it had when last looked up.
type Repo struct {
	ID   RepoID   `json:"id"`
	Name RepoName `json:"name"`
}

var repoName = lazyRegexp(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}/[A-Za-z0-9._-]{1,100}$`)

// ParseRepoName reads "owner/name", with or without ".git". What it returns is
// safe in a URL's path.
func ParseRepoName(text string) (RepoName, error) {
	name := RepoName(strings.TrimSuffix(text, ".git"))
	if !repoName().MatchString(string(name)) || name.Name() == "." || name.Name() == ".." {
		return "", fmt.Errorf("%.120q is not a repository: write owner/name", text)
	}
	return name, nil
}

// Owner returns the part before the slash.
func (n RepoName) Owner() string { return path.Dir(string(n)) }

// Name returns the part after the slash.
func (n RepoName) Name() string { return path.Base(string(n)) }

// Lower returns the one spelling to compare and to key maps by.
func (n RepoName) Lower() RepoName { return RepoName(strings.ToLower(string(n))) }

// RepoPattern is "owner/name" in which the name may hold "*".
type RepoPattern string

// ParseRepoPattern checks a pattern such as "acme/*" or "acme/lib-*".
func ParseRepoPattern(text string) (RepoPattern, error) {
	owner, name, _ := strings.Cut(strings.TrimSuffix(text, ".git"), "/")
	if _, err := ParseRepoName(owner + "/" + strings.ReplaceAll(name, "*", "x")); err != nil {
		return "", fmt.Errorf("%.120q is not a repository pattern: write owner/name or owner/*", text)
	}
	return RepoPattern(owner + "/" + name), nil
}

// Exact reports whether the pattern names one repository.
func (p RepoPattern) Exact() bool { return !strings.Contains(string(p), "*") }

// ExactRepos returns the repositories that those of the patterns with no "*" name.
func ExactRepos(patterns []RepoPattern) (names []RepoName) {
	for _, pattern := range patterns {
		if pattern.Exact() {
			names = append(names, RepoName(pattern))
		}
	}
	return names
}

// MatchRepo reports whether any of the patterns covers the name, in any case.
func MatchRepo(patterns []RepoPattern, name RepoName) bool {
	return slices.ContainsFunc(patterns, func(p RepoPattern) bool {
		return glob(strings.ToLower(string(p)), string(name.Lower()))
	})
}

// glob matches text against a pattern in which "*" stands for any run of
// characters, slashes included, and nothing else is special.
func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(text, parts[0])
	if !ok {
		return false
	}
	if len(parts) == 1 {
		return rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
