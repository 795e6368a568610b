package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// Policy is the rules for one repository.
type Policy struct {
	policy.Modes
	ProtectedBranches []string
	ReadRepos         []policy.RepoPattern
	PublicReads       bool
	SamePatch         bool // a carried commit must keep its original's patch
	RewriteOutside    bool // commits that a person pushed straight to GitHub are re-authored
	Ship              policy.ShipPolicy
}

// DefaultPolicy returns the policy of a file that sets none.
func DefaultPolicy() Policy {
	return Policy{
		Modes:             policy.Modes{Author: policy.Reject, Committer: policy.Reject, Trailer: policy.Reject},
		ProtectedBranches: []string{"main", "master"},
		Ship:              policy.ShipApproval,
	}
}

// Override is an entry under repos.
type Override struct {
	Repo    policy.RepoPattern // owner/name or owner/*
	changes changes
}

// changes sets the keys that one policy block gives, and leaves the others.
type changes []func(*Policy)

func (cs changes) apply(p *Policy) {
	for _, change := range cs {
		change(p)
	}
}

// PolicyFor returns the policy of the repository that goes by these names, the
// current one first. Key by key, owner/name beats owner/*, which beats the top
// level; between two names, the earlier wins.
func (c *Config) PolicyFor(names ...policy.RepoName) Policy {
	p := c.Policy
	for _, exact := range []bool{false, true} {
		for _, name := range slices.Backward(names) {
			for _, o := range c.Repos {
				if o.Repo.Exact() == exact && policy.MatchRepo([]policy.RepoPattern{o.Repo}, name) {
					o.changes.apply(&p)
				}
			}
		}
	}
	p.ProtectedBranches = slices.Clone(p.ProtectedBranches)
	p.ReadRepos = slices.Clone(p.ReadRepos)
	return p
}

// OverriddenRepos returns the exact names under repos, in the file's order.
func (c *Config) OverriddenRepos() (names []policy.RepoName) {
	for _, o := range c.Repos {
		if o.Repo.Exact() {
			names = append(names, policy.RepoName(o.Repo))
		}
	}
	return names
}

func (c *Config) readRepos(v value) {
	entries(v, overridePattern, func(repo policy.RepoPattern, entry value) {
		o := Override{Repo: repo}
		entry.fields(fields{"policy": func(v value) { o.changes = readPolicy(v) }})
		c.Repos = append(c.Repos, o)
	})
}

// overridePattern refuses "acme/lib-*": two such patterns could cover one
// repository, with no order between them.
func overridePattern(text string) (policy.RepoPattern, error) {
	pattern, err := policy.ParseRepoPattern(text)
	partialName := err == nil && !pattern.Exact() && !strings.HasSuffix(string(pattern), "/*")
	if partialName || strings.Count(text, "*") > 1 {
		return "", fmt.Errorf("%.120q cannot be overridden: write owner/name or owner/*", text)
	}
	return pattern, err
}

// readPolicy reads one policy block, and returns a change for each key that it gives.
func readPolicy(v value) (cs changes) {
	var given Policy
	key := func(read func(value), change func(*Policy)) func(value) {
		return func(v value) {
			read(v)
			cs = append(cs, change)
		}
	}
	mode := oneOf(policy.Reject, policy.Record)
	v.fields(fields{
		"author":    key(scalar(&given.Author, mode), func(p *Policy) { p.Author = given.Author }),
		"committer": key(scalar(&given.Committer, mode), func(p *Policy) { p.Committer = given.Committer }),
		"trailer":   key(scalar(&given.Trailer, mode), func(p *Policy) { p.Trailer = given.Trailer }),
		"protected_branches": key(list(&given.ProtectedBranches, branchPattern),
			func(p *Policy) { p.ProtectedBranches = given.ProtectedBranches }),
		"read_repos": key(list(&given.ReadRepos, policy.ParseRepoPattern),
			func(p *Policy) { p.ReadRepos = given.ReadRepos }),
		"public_reads": key(scalar(&given.PublicReads, boolean),
			func(p *Policy) { p.PublicReads = given.PublicReads }),
		"carried": key(scalar(&given.SamePatch, either("any-patch", "same-patch")),
			func(p *Policy) { p.SamePatch = given.SamePatch }),
		"outside_commits": key(scalar(&given.RewriteOutside, either("refuse", "rewrite")),
			func(p *Policy) { p.RewriteOutside = given.RewriteOutside }),
		"ship": key(scalar(&given.Ship, oneOf(policy.ShipApproval, policy.ShipTrusted)),
			func(p *Policy) { p.Ship = given.Ship }),
	})
	return cs
}

// branchPattern refuses a pattern that no branch could match, such as
// "refs/heads/main" or "v[0-9]": it would protect nothing, silently.
func branchPattern(text string) (string, error) {
	if _, err := policy.ParseBranch(strings.ReplaceAll(text, "*", "x")); err != nil {
		return "", expected(`a branch's short name, in which only "*" is special, as in main or release/*`)
	}
	return text, nil
}
