// Package search keeps the text of a search for issues inside one repository.
//
// GitHub publishes no grammar for that text, so this is only the first of two checks:
// the caller also checks the repository of each result.
package search

import (
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

var (
	// placeTerm finds whatever could name a place to search, even inside quotes.
	placeTerm = regexp.MustCompile(`(?i)(^|[^a-z])(repo|org|user|owner):([^\s()]*)`)
	// atTerm finds @owner, which GitHub has taken for user:owner.
	atTerm = regexp.MustCompile(`(^|[\s(-])@`)
	orWord = regexp.MustCompile(`(?i)\bOR\b`)
	quoted = regexp.MustCompile(`"[^"]*"`)
)

// Confine returns the text to send, and the one repository that it searches: own, unless it names another.
func Confine(text string, own policy.RepoName) (string, policy.RepoName, error) {
	if atTerm.MatchString(quoted.ReplaceAllString(text, `""`)) {
		return "", "", api.Deniedf("a word that begins with @ can widen a search; put it in quotes")
	}
	var repo policy.RepoName
	for _, term := range placeTerm.FindAllStringSubmatch(text, -1) {
		name, err := policy.ParseRepoName(strings.Trim(term[3], `"`))
		isExcluded := term[1] == "-"
		isSecond := repo != "" && repo.Lower() != name.Lower()
		if err != nil || !strings.EqualFold(term[2], "repo") || isExcluded || isSecond {
			return "", "", api.Deniedf(
				"a search covers one repository, so leave out %.80q; name it with repo:OWNER/NAME, or gh's -R",
				strings.TrimSpace(term[0]))
		}
		repo = name
	}
	if repo == "" {
		repo = own
	}
	if !orWord.MatchString(text) {
		return "repo:" + string(repo) + " " + text, repo, nil
	}
	if !staysInParentheses(text) {
		return "", "", api.Deniedf("in a search with OR, pair each parenthesis and each quote, " +
			"and use no backslash and no parenthesis inside quotes")
	}
	return "repo:" + string(repo) + " ( " + text + " )", repo, nil
}

// staysInParentheses reports whether the text cannot close a parenthesis that is opened before it,
// however its quotes are read.
func staysInParentheses(text string) bool {
	if strings.Contains(text, `\`) || strings.Count(text, `"`)%2 != 0 {
		return false
	}
	for _, phrase := range quoted.FindAllString(text, -1) {
		if strings.ContainsAny(phrase, "()") {
			return false
		}
	}
	depth := 0
	for _, r := range text {
		switch r {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth < 0 {
			return false
		}
	}
	return depth == 0
}
