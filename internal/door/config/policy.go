package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Policy is the rules for one repository.
type Policy struct {
	policy.Modes
	ProtectedBranches []string
	ReadRepos         []policy.RepoPattern
	PublicReads       bool
	RequesterNeeds    RequesterNeeds
	Branches          []string // where runs may be made; empty for anywhere
	Sources           []policy.Source
	Carried           Carried
	OutsideCommits    OutsideCommits
	TrailerKeys       []policy.TrailerKey
	CoAuthors         []policy.CoAuthorPattern
	Ship              policy.ShipPolicy
	API               APIMode
	Secrets           policy.SecretMode
	SecretExemptPaths []policy.PathPattern
	ProtectedPaths    []policy.PathPattern

	RequesterNeedsGiven bool // the file sets it

	workflows *bool // an override of github.workflows: see [Config.WorkflowsUnder]
}

// Carried says how far a copy's patch may differ from that of the commit it carries.
type Carried string

// The values of policy.carried.
const (
	Conflicts Carried = "conflicts" // only in files where a conflict could arise
	SamePatch Carried = "same-patch"
	AnyPatch  Carried = "any-patch"
)

// OutsideCommits says what becomes of commits that people push to a run's branch, past the door.
type OutsideCommits string

// The values of policy.outside_commits.
const (
	KeepOutside    OutsideCommits = "keep" // they join the start state
	RefuseOutside  OutsideCommits = "refuse"
	RewriteOutside OutsideCommits = "rewrite" // they are re-authored
)

// RequesterNeeds says what a person must have to ask for a run, to set one off, to steer one or to approve one.
type RequesterNeeds string

// The values of policy.requester_needs.
const (
	NeedsNothing    RequesterNeeds = "nothing"
	NeedsBinding    RequesterNeeds = "binding"
	NeedsPermission RequesterNeeds = "permission" // their own account can do on GitHub what the run does
)

// DefaultPolicy returns the policy of a file that sets none.
func DefaultPolicy() Policy {
	return Policy{
		Modes:             policy.Modes{Author: policy.RejectMode, Committer: policy.RejectMode, Trailer: policy.RejectMode},
		ProtectedBranches: []string{"main", "master"},
		RequesterNeeds:    NeedsPermission,
		Carried:           Conflicts,
		OutsideCommits:    KeepOutside,
		TrailerKeys:       policy.DefaultTrailerKeys(),
		Ship:              policy.ShipApproval,
		API:               APIRead,
		Secrets:           policy.RejectSecrets,
		ProtectedPaths:    []policy.PathPattern{".github/workflows/", ".github/actions/", "CODEOWNERS"},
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
func (c *Config) OverriddenRepos() []policy.RepoName {
	var patterns []policy.RepoPattern
	for _, o := range c.Repos {
		patterns = append(patterns, o.Repo)
	}
	return policy.ExactRepos(patterns)
}

func (c *Config) readRepos(v value) {
	entries(v, overridePattern, func(repo policy.RepoPattern, entry value) {
		o := Override{Repo: repo}
		entry.fields(fields{
			"policy": func(v value) { o.changes = append(o.changes, readPolicy(v)...) },
			"github": func(v value) { o.changes = append(o.changes, readGitHubOverride(v)...) },
		})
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
func readPolicy(v value) changes {
	cs := &changes{}
	mode := oneOf(policy.RejectMode, policy.RecordMode, policy.ObserveMode)
	carried := oneOf(Conflicts, SamePatch, AnyPatch)
	outside := oneOf(KeepOutside, RefuseOutside, RewriteOutside)
	needs := oneOf(NeedsNothing, NeedsBinding, NeedsPermission)
	apiMode := oneOf(APIOff, APIRead, APIWrite)
	ship := oneOf(policy.ShipApproval, policy.ShipTrusted)
	secrets := oneOf(policy.RejectSecrets, policy.ObserveSecrets, policy.IgnoreSecrets)
	given := v.fields(fields{
		"author":             scalarKey(cs, mode, func(p *Policy) *policy.Mode { return &p.Author }),
		"committer":          scalarKey(cs, mode, func(p *Policy) *policy.Mode { return &p.Committer }),
		"trailer":            scalarKey(cs, mode, func(p *Policy) *policy.Mode { return &p.Trailer }),
		"carried":            scalarKey(cs, carried, func(p *Policy) *Carried { return &p.Carried }),
		"outside_commits":    scalarKey(cs, outside, func(p *Policy) *OutsideCommits { return &p.OutsideCommits }),
		"requester_needs":    scalarKey(cs, needs, func(p *Policy) *RequesterNeeds { return &p.RequesterNeeds }),
		"branches":           listKey(cs, branchPattern, func(p *Policy) *[]string { return &p.Branches }),
		"public_reads":       scalarKey(cs, boolean, func(p *Policy) *bool { return &p.PublicReads }),
		"api":                scalarKey(cs, apiMode, func(p *Policy) *APIMode { return &p.API }),
		"ship":               scalarKey(cs, ship, func(p *Policy) *policy.ShipPolicy { return &p.Ship }),
		"secrets":            scalarKey(cs, secrets, func(p *Policy) *policy.SecretMode { return &p.Secrets }),
		"protected_branches": listKey(cs, branchPattern, func(p *Policy) *[]string { return &p.ProtectedBranches }),
		"sources":            listKey(cs, sourcePattern, func(p *Policy) *[]policy.Source { return &p.Sources }),

		"secret_exempt_paths": listKey(cs, policy.ParsePathPattern,
			func(p *Policy) *[]policy.PathPattern { return &p.SecretExemptPaths }),
		"protected_paths": listKey(cs, policy.ParsePathPattern,
			func(p *Policy) *[]policy.PathPattern { return &p.ProtectedPaths }),
		"read_repos": listKey(cs, policy.ParseRepoPattern,
			func(p *Policy) *[]policy.RepoPattern { return &p.ReadRepos }),
		"trailer_keys": listKey(cs, policy.ParseTrailerKey,
			func(p *Policy) *[]policy.TrailerKey { return &p.TrailerKeys }),
		"coauthors": listKey(cs, policy.ParseCoAuthorPattern,
			func(p *Policy) *[]policy.CoAuthorPattern { return &p.CoAuthors }),
	})
	if _, ok := given["requester_needs"]; ok {
		*cs = append(*cs, func(p *Policy) { p.RequesterNeedsGiven = true })
	}
	return *cs
}

// scalarKey reads a key's value, and adds the change that sets a field to it.
func scalarKey[T any](cs *changes, parse func(string) (T, error), field func(*Policy) *T) func(value) {
	return func(v value) {
		var given T
		scalar(&given, parse)(v)
		*cs = append(*cs, func(p *Policy) { *field(p) = given })
	}
}

// listKey is scalarKey for a list. An empty list is not nil, which some fields take for their default.
func listKey[T any](cs *changes, parse func(string) (T, error), field func(*Policy) *[]T) func(value) {
	return func(v value) {
		var given []T
		list(&given, parse)(v)
		*cs = append(*cs, func(p *Policy) { *field(p) = append([]T{}, given...) })
	}
}

// branchPattern refuses a pattern that no branch could match, such as "refs/heads/main"
// or "v[0-9]", or that reads as more than it is, such as "!agent/*" or "{a,b}".
// Either would protect nothing, silently.
func branchPattern(text string) (string, error) {
	_, err := policy.ParseBranch(strings.ReplaceAll(text, "*", "x"))
	isOtherSyntax := strings.HasPrefix(text, "!") || strings.HasSuffix(text, "$") || strings.ContainsAny(text, "{},|")
	isValid := err == nil && !isOtherSyntax
	if !isValid {
		return "", expected(`a branch's short name, in which only "*" is special, as in main or release/*; ` +
			`there is no "!", and each name is an entry of its own`)
	}
	return text, nil
}

func sourcePattern(text string) (policy.Source, error) {
	source, err := policy.ParseSource(text)
	_, _, isPinned := source.Pinned()
	if err != nil {
		return source, err
	}
	if isPinned {
		return source, nil
	}
	_, err = branchPattern(text)
	return source, err
}

// AllowsBeneath reports whether AllowsBranch holds for some branch that starts with the prefix.
func (p Policy) AllowsBeneath(prefix api.BranchPrefix) bool {
	canMatch := func(pattern string) bool {
		start, _, hasStar := strings.Cut(pattern, "*")
		starCoversRest := hasStar && strings.HasPrefix(string(prefix), start)
		return strings.HasPrefix(start, string(prefix)) || starCoversRest
	}
	return len(p.Branches) == 0 || slices.ContainsFunc(p.Branches, canMatch)
}

// AllowsBranch reports whether a run may be made on the branch.
func (p Policy) AllowsBranch(branch policy.Branch) bool {
	matches := func(pattern string) bool { return policy.Source(pattern).Matches(branch) }
	return len(p.Branches) == 0 || slices.ContainsFunc(p.Branches, matches)
}

// APIMode says how much of GitHub's API a run may use through the door.
type APIMode string

// The modes. Any other value is as APIOff.
const (
	APIOff   APIMode = "off"
	APIRead  APIMode = "read"
	APIWrite APIMode = "write"
)

// Reads reports whether the mode lets a run read.
func (m APIMode) Reads() bool { return m == APIRead || m == APIWrite }
