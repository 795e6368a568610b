package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/policy"
)

// OIDC says which ID tokens are trusted.
type OIDC struct {
	Issuer   Issuer
	Audience string
	Claims   Claims
}

// Issuer signs ID tokens.
type Issuer struct {
	URL       string // exactly as its tokens have it
	CAFile    string // trusted beside the system's roots
	TokenFile string // a Bearer token with which to ask for its keys
}

// Claims gives for each claim the values of which a token must have one.
type Claims map[string][]string

// JobRule is an entry under actions: which jobs of GitHub Actions may create a run.
type JobRule struct {
	Name   api.KeyName // stands for a key's in records
	Issuer Issuer
	Claims Claims
	Class  policy.Class
}

// DefaultJobName is the name of a JobRule that gives none.
const DefaultJobName api.KeyName = "github-actions"

var (
	// commonClaims are alike in all of an issuer's tokens for one audience, or say nothing of whose a token is.
	commonClaims = []string{
		"iss", "aud", "azp", "exp", "iat", "nbf", "typ", "ver", "acr", "amr", "nonce", "scope", "token_use",
		"client_id", "email_verified", "locale", "name", "given_name", "family_name", "nickname",
	}
	// ownerClaims tie a job to one owner on GitHub. Anyone can choose the others, and call a reusable workflow.
	ownerClaims = []string{
		"repository_id", "repository_owner_id", "enterprise_id", "repository", "repository_owner", "workflow_ref", "sub",
	}
)

func readKeyOIDC(v value) *OIDC {
	oidc := &OIDC{}
	before := len(v.doc.faults)
	given := v.fields(fields{
		"issuer":     scalar(&oidc.Issuer.URL, issuerURL),
		"ca_file":    scalar(&oidc.Issuer.CAFile, v.doc.filePath),
		"token_file": scalar(&oidc.Issuer.TokenFile, v.doc.filePath),
		"audience":   scalar(&oidc.Audience, claimValue),
		"claims":     oidc.Claims.read,
	}, "issuer", "audience")
	if len(v.doc.faults) > before {
		return oidc
	}
	at := cmp.Or(given["claims"], v)
	isTelling := func(name string) bool { return !slices.Contains(commonClaims, name) }
	switch {
	case isActionsIssuer(oidc.Issuer.URL):
		oidc.Claims.requireOwner(at)
	case !slices.ContainsFunc(slices.Collect(maps.Keys(oidc.Claims)), isTelling):
		at.failf("this would trust everyone who can get a token from the issuer; " +
			"under claims, give one that says whose the token is, such as sub, email or groups")
	}
	return oidc
}

func (c *Config) readActions(v value) {
	for _, item := range v.items() {
		rule := JobRule{Name: DefaultJobName, Class: policy.Untrusted}
		before := len(v.doc.faults)
		given := item.fields(fields{
			"name":    scalar(&rule.Name, keyName),
			"issuer":  scalar(&rule.Issuer.URL, issuerURL),
			"ca_file": scalar(&rule.Issuer.CAFile, v.doc.filePath),
			"claims":  rule.Claims.read,
			"class":   scalar(&rule.Class, runClass),
		})
		if len(v.doc.faults) == before {
			rule.Claims.requireOwner(cmp.Or(given["claims"], item))
		}
		c.Actions = append(c.Actions, rule)
	}
}

// resolveActions fills in the issuers that follow from git_url, and reports any fault at the given value.
func (c *Config) resolveActions(at value) {
	for i, rule := range c.Actions {
		c.Actions[i].Issuer.URL = cmp.Or(rule.Issuer.URL, c.GitHub.actionsIssuer())
		if slices.ContainsFunc(c.APIKeys, func(key APIKey) bool { return key.Name == rule.Name }) {
			at.failf("an API key is named %s too, so records could not tell them apart; give this a name", rule.Name)
		}
	}
}

const serverIssuerPath = "/_services/token"

// actionsIssuer returns the issuer of the jobs' tokens.
func (g GitHub) actionsIssuer() string {
	site := parseChecked(g.GitURL)
	switch {
	case isGitHubCom(site):
		return "https://token.actions.githubusercontent.com"
	case tenant(site) != "":
		return "https://token.actions." + site.Host
	}
	return g.GitURL + serverIssuerPath
}

func isActionsIssuer(url string) bool {
	return strings.Contains(strings.ToLower(url), "://token.actions.") || strings.Contains(url, serverIssuerPath)
}

func (c Claims) requireOwner(at value) {
	if !slices.ContainsFunc(ownerClaims, func(name string) bool { return c[name] != nil }) {
		at.failf("this would trust every repository on GitHub; under claims, give repository_owner_id or repository_id")
	}
}

func (c *Claims) read(v value) {
	*c = Claims{}
	entries(v, claimName, func(name string, entry value) {
		values := []string{""}
		switch {
		case entry.isEmpty():
			entry.failf("give the value that the claim must have, or a list of them")
		case entry.node.Kind == yaml.SequenceNode:
			list(&values, claimValue)(entry)
		default:
			scalar(&values[0], claimValue)(entry)
		}
		(*c)[name] = values
	})
}

var (
	claimName  = matching[string](`^[!-~]+$`, "the name of a claim, as in sub")
	claimValue = matching[string](`^[^*]+$`, `an exact value; "*" is no pattern here, so list each one`)
)

// issuerURL keeps the text as it is: a token's issuer is compared byte for byte, a last slash too.
func issuerURL(text string) (string, error) {
	u := httpx.WebURL(text)
	if u == nil || !httpx.IsProtected(u) || strings.ContainsAny(text, "?#* ") {
		return "", expected("the https:// URL that the issuer's tokens have as iss")
	}
	return text, nil
}
