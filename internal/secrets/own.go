package secrets

import (
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/internal/config"
)

// The rules for the door's own tokens and keys.
const (
	runTokenRule   = "gitdoor-run-token"
	apiKeyRule     = "gitdoor-api-key"
	privateKeyRule = "gitdoor-private-key"
	databaseRule   = "gitdoor-database-url"
)

// runTokenRules find any run's token, as GITDOOR_TOKEN holds it and as git's
// Authorization header does. The store has only hashes, so they go by its form.
func runTokenRules() []*rule {
	basic := base64.StdEncoding.EncodeToString([]byte("gitdoor:gdr_"))
	return []*rule{
		ownRule(runTokenRule, "gdr_", `gdr_(?:[0-9a-f]{64}|[a-z2-7]{52})`),
		ownRule(runTokenRule, basic, basic+`[0-9A-Za-z+/]{69,86}`),
	}
}

func ownRule(id, keyword, expression string) *rule {
	const maxForm = 128 // no match is longer than its keyword by more
	return &rule{
		id:       id,
		pattern:  regexp.MustCompile(expression),
		keywords: []string{keyword},
		reach:    extent{bytes: maxForm},
		isOwn:    true,
	}
}

// valueRules find one known value, as it is and anywhere within base64.
func valueRules(id, value string) []*rule {
	// A shorter value may well be a word, and a refusal would then tell the sandbox the key.
	const minBytes = 16
	if len(value) < minBytes {
		return nil
	}
	forms := []string{value}
	for skip := range 3 {
		rest := value[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	var rules []*rule
	for _, form := range forms {
		rules = append(rules, ownRule(id, form, regexp.QuoteMeta(form)))
	}
	return rules
}

// configRules find the secrets that the config itself holds.
func configRules(cfg *config.Config) []*rule {
	var rules []*rule
	for _, key := range cfg.APIKeys {
		rules = append(rules, valueRules(apiKeyRule, key.Token.Reveal())...)
	}
	if url := cfg.DatabaseURL.Reveal(); urlWithPassword.MatchString(url) {
		rules = append(rules, valueRules(databaseRule, url)...)
	}
	return rules
}

var urlWithPassword = regexp.MustCompile(`://[^/@]*:[^/@]+@|[?&]password=`)

// keyFileRules find a PEM file by one line of its private part, which stays whole
// however an env writes the line breaks.
func keyFileRules(path string) ([]*rule, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read a key, to keep it out of pushes: %w", err)
	}
	lines := pemLine.FindAllString(string(text), -1)
	if len(lines) == 0 {
		return nil, nil
	}
	return valueRules(privateKeyRule, strings.Clone(lines[len(lines)*2/3])), nil
}

var pemLine = regexp.MustCompile(`[0-9A-Za-z+/]{64,76}`)
