package config

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// APIKey is a credential of the admin API. It has either a Token or OIDC.
type APIKey struct {
	Name    api.KeyName
	Token   Secret
	OIDC    *OIDC
	Scopes  []Scope
	Bounds  Bounds
	Expires time.Time // zero for never
}

// ExpiredAt reports whether the key has stopped working by this time.
func (k APIKey) ExpiredAt(now time.Time) bool { return !k.Expires.IsZero() && !now.Before(k.Expires) }

// HasAny reports whether the key has one of the scopes.
func (k APIKey) HasAny(scopes ...Scope) bool {
	return slices.ContainsFunc(scopes, func(scope Scope) bool { return slices.Contains(k.Scopes, scope) })
}

// Scope is something that an API key may do. None implies another.
type Scope string

// The scopes. The config file lists them under `grants`.
const (
	RunsWrite     Scope = "runs:write"
	IdentityWrite Scope = "identity:write"
	IncidentWrite Scope = "incident:write"
	AuditRead     Scope = "audit:read"
)

// Bounds narrow a key. A list that is nil bounds nothing.
type Bounds struct {
	Repos    []policy.RepoPattern
	Surfaces []policy.Surface
	Classes  []policy.Class
}

// IsNarrowed reports whether anything is outside the bounds.
func (b Bounds) IsNarrowed() bool { return b.Repos != nil || b.Surfaces != nil || b.Classes != nil }

// HasRepo reports whether the repository is within the bounds.
func (b Bounds) HasRepo(name policy.RepoName) bool {
	return b.Repos == nil || policy.MatchRepo(b.Repos, name)
}

// HasRepos reports whether all that the pattern matches is within the bounds. It is
// read as a name, since only a "*" of the bounds' can match one of its own.
func (b Bounds) HasRepos(pattern policy.RepoPattern) bool { return b.HasRepo(policy.RepoName(pattern)) }

// HasPerson reports whether the principal's surface is within the bounds.
func (b Bounds) HasPerson(who policy.Principal) bool {
	return b.Surfaces == nil || slices.Contains(b.Surfaces, who.Surface())
}

// HasClass reports whether the class is within the bounds.
func (b Bounds) HasClass(class policy.Class) bool {
	return b.Classes == nil || slices.Contains(b.Classes, class)
}

// HasRun reports whether a run's repository, its class and whoever brought it about are within the bounds.
func (b Bounds) HasRun(run api.Run) bool {
	asker := run.Requester
	if run.TriggeredBy != "" {
		asker = run.TriggeredBy
	}
	return b.HasRepo(run.Repo) && b.HasPerson(asker) && b.HasClass(run.Class)
}

var (
	keyName = matching[api.KeyName](`^[\pL\pN][\pL\pM\pN ._@:/-]{0,63}$`,
		"a name of up to 64 letters, digits, dots and hyphens")
	keyToken = matching[Secret](`^[!-~]+$`, "a token of ASCII characters, with no blanks")
	runClass = oneOf(policy.Untrusted, policy.Trusted, policy.Autonomous, policy.Schedule)
)

func (c *Config) readAPIKeys(v value) {
	nameLines := map[api.KeyName]int{}
	tokenLines := map[Secret]int{}
	for _, item := range v.items() {
		key := readAPIKey(item)
		if line := nameLines[key.Name]; line != 0 && key.Name != "" {
			item.failf("the key on line %d has the same name", line)
		}
		if line := tokenLines[key.Token]; line != 0 && key.Token != "" {
			item.failf("the key on line %d has the same token", line)
		}
		nameLines[key.Name] = item.node.Line
		tokenLines[key.Token] = item.node.Line
		c.APIKeys = append(c.APIKeys, key)
	}
}

func readAPIKey(v value) (key APIKey) {
	before := len(v.doc.faults)
	given := v.fields(fields{
		"name":     scalar(&key.Name, keyName),
		"token":    scalar(&key.Token, keyToken),
		"oidc":     func(v value) { key.OIDC = readKeyOIDC(v) },
		"grants":   list(&key.Scopes, oneOf(RunsWrite, IdentityWrite, IncidentWrite, AuditRead)),
		"repos":    list(&key.Bounds.Repos, policy.ParseRepoPattern),
		"surfaces": list(&key.Bounds.Surfaces, policy.ParseSurface),
		"classes":  list(&key.Bounds.Classes, runClass),
		"expires":  scalar(&key.Expires, moment),
	}, "name", "grants")
	if len(v.doc.faults) > before {
		return key
	}
	v.refuseEmpty("repos", "surfaces", "classes", "expires")
	_, hasToken := given["token"]
	switch {
	case hasToken && key.OIDC != nil:
		v.failf("give token or oidc, not both")
	case !hasToken && key.OIDC == nil:
		v.failf("token is missing or empty; give one, or oidc in its place")
	}
	return key
}

// refuseEmpty is for the keys of a mapping that narrow something. Left blank, they would narrow nothing.
func (v value) refuseEmpty(keys ...string) {
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := strings.ToLower(pair[0].Value)
		child := v.child(pair[1], v.name+"."+key)
		if slices.Contains(keys, key) && child.isEmpty() {
			child.failf("this is empty; give a value, or leave the key out for no limit")
		}
	}
}

// isEmpty reports whether the value is blank, or a list or mapping of nothing.
func (v value) isEmpty() bool {
	if v.node.Kind == yaml.ScalarNode {
		return v.blank()
	}
	return len(v.node.Content) == 0
}

// moment reads a time. A date stands for its first instant, in UTC.
func moment(text string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		at, err := time.Parse(layout, text)
		if err == nil && !at.IsZero() {
			return at, nil
		}
	}
	return time.Time{}, expected("a date or a time with its zone, as in 2030-01-31 or 2030-01-31T17:00:00Z")
}
