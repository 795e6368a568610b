package secrets

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/betterleaks/betterleaks/config"
	"github.com/betterleaks/betterleaks/detect"
	"github.com/betterleaks/betterleaks/logging"
)

// addedRules are forms that betterleaks misses, in its own format.
const addedRules = `
[[rules]]
id = "github-installation-token"
regex = '''\b(ghs_[0-9A-Za-z]{1,20}[_.][0-9A-Za-z_.-]{60,1000})'''
confidence = "high"
keywords = ["ghs_"]
filter = '''entropy(finding["secret"]) <= 4.5'''

[[rules]]
id = "anthropic-oauth-token"
regex = '''\b(sk-ant-o[ar]t[0-9]{2}-[0-9A-Za-z_-]{60,200})'''
confidence = "high"
keywords = ["sk-ant-oat", "sk-ant-ort"]
filter = '''entropy(finding["secret"]) <= 4.5'''
`

// imprecise are rules that betterleaks rates high, and that the door leaves out.
// They know a secret by its place alone, so they refuse a README's placeholders.
var imprecise = []string{"curl-auth-header", "curl-auth-user"}

// keywordNearby are the rules whose keyword is not part of what they match, but a word
// such as the service's name. They are tried on all the surroundings of that word.
var keywordNearby = []string{
	"airtable-personnal-access-token", "alibaba-secret-key", "alibaba-sts-access-key-secret", "facebook-access-token",
	"ibm-cloud-user-api-key", "ionic-personal-access-token", "miro-access-token", "ovh-application-secret",
	"resend-api-key.1", "salesforce-access-token.1", "square-access-token", "twilio-api-key", "vault-service-token",
}

// adjust changes a rule of betterleaks where the door needs it to differ.
func adjust(given config.Rule) config.Rule {
	given.ValidateExpr = "" // so that no secret can be sent to its service, to see if it works
	switch given.RuleID {
	case "private-key": // Code that reads PEM files has the first and the last line, and no key between them.
		given.Filter = `!matchesAny(finding["secret"], ["[0-9A-Za-z+/]{40}"])`
	case "square-access-token": // Its other keyword, EAAA, is common in any base64.
		given.Keywords = []string{"sq0atp-", "square"}
	}
	return given
}

// catalog is betterleaks' precise rules.
type catalog struct {
	detector *detect.Detector
	rules    []*rule
}

// loadCatalog takes some 40 ms, which a command that scans nothing should not pay.
var loadCatalog = sync.OnceValues(func() (*catalog, error) {
	logging.Logger = logging.Logger.Output(io.Discard) // its lines can quote a secret
	cfg, err := config.ParseTOMLString(config.DefaultConfig+addedRules, "")
	if err != nil {
		return nil, err
	}
	// As given, this filter drops any secret that has "false" in it, such as a key with that in a comment.
	cfg.Filter = strings.Replace(cfg.Filter, "^true|false|null$", "^(?:true|false|null)$", 1)
	cfg.Path = "built/in" // betterleaks skips a file at its config's path, and is given no name with a slash
	c := &catalog{}
	cfg.Keywords = map[string]struct{}{}
	cfg.KeywordToRules = map[string][]string{}
	cfg.NoKeywordRules = nil
	for _, id := range slices.Sorted(maps.Keys(cfg.Rules)) {
		given := adjust(cfg.Rules[id])
		cfg.Rules[id] = given
		// A rule with SkipReport is part of another, such as a key's id. It runs when that one matches.
		if given.Confidence != "high" || given.SkipReport || given.Regex == nil || slices.Contains(imprecise, id) {
			continue
		}
		r, err := newRule(id, given.Regex, given.Keywords)
		if err != nil {
			return nil, err
		}
		if slices.Contains(keywordNearby, id) {
			r.reach = surroundings
		}
		if given.Path != nil {
			r.appliesTo = given.Path.MatchString
		}
		c.rules = append(c.rules, r)
		for _, keyword := range given.Keywords {
			cfg.Keywords[keyword] = struct{}{}
			cfg.KeywordToRules[keyword] = append(cfg.KeywordToRules[keyword], id)
		}
	}
	c.detector = detect.NewDetectorContext(context.Background(), cfg, detect.ValidationOptions{})
	c.detector.IgnoreGitleaksAllow = true // or a comment in the push could exempt its line
	return c, nil
})
