// Package conventions holds how GitHub spells things: logins, bots, noreply addresses, roles and
// the refs of pull requests. It uses no other package, so that the rules in policy can use it.
package conventions

import (
	"fmt"
	"slices"
	"strings"
)

// IsWebCommitter reports whether this is the committer of what GitHub's buttons and its API make.
// On Enterprise Server, an admin chooses its address.
func IsWebCommitter(name, email, noreplyDomain string) bool {
	if name == "GitHub Enterprise" {
		return noreplyDomain != "users.noreply.github.com"
	}
	return name == "GitHub" && email == "noreply@github.com"
}

// PullRefs is the prefix of the refs that GitHub keeps for pull requests.
const PullRefs = "refs/pull/"

// IsPullHead reports whether a ref is the head of a pull request, as refs/pull/77/head is.
func IsPullHead(ref string) bool {
	rest, isPull := strings.CutPrefix(ref, PullRefs)
	number, isHead := strings.CutSuffix(rest, "/head")
	return isPull && isHead && isNumber(number) && number[0] != '0' && len(number) <= 10
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// IsLogin reports whether text can be a person's login. That is looser than GitHub's rule for new
// accounts, which older ones break with doubled and trailing hyphens. Managed users have an underscore.
func IsLogin(text string) bool {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	const maxLength = 39
	if text == "" || len(text) > maxLength {
		return false
	}
	return strings.Contains(first, text[:1]) && strings.Trim(text, first+"_-") == ""
}

// BotLogin returns the login of an App's own account.
func BotLogin(slug string) string { return slug + "[bot]" }

// IsBotLogin reports whether a name is spelled as the login of an App.
func IsBotLogin(name string) bool { return strings.HasSuffix(strings.ToLower(name), "[bot]") }

// NoreplyPrefix and a server's host make the domain of its noreply addresses.
const NoreplyPrefix = "users.noreply."

// NoreplyAddress returns the address that GitHub links to an account, whatever its later name.
func NoreplyAddress(id int64, login, domain string) string {
	return fmt.Sprintf("%d+%s@%s", id, login, domain)
}

// SameAccount reports whether both are noreply addresses for one id, whatever its login.
func SameAccount(a, b string) bool {
	account := accountOf(a)
	return account != "" && account == accountOf(b)
}

// accountOf returns the id and the domain of a noreply address, and "" for any other.
func accountOf(address string) string {
	local, domain, _ := strings.Cut(address, "@")
	id, _, hasLogin := strings.Cut(local, "+")
	if !hasLogin || !isNumber(id) || !strings.HasPrefix(domain, NoreplyPrefix) {
		return ""
	}
	return id + "@" + domain
}

// Roles returns the roles that an account can have in a repository, the weakest first.
func Roles() []string { return []string{"read", "triage", "write", "maintain", "admin"} }

// RoleIncludes reports whether a role is the least one, or more.
func RoleIncludes(role, least string) bool {
	return slices.Index(Roles(), role) >= slices.Index(Roles(), least)
}
