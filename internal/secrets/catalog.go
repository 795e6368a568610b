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

// addedRules are forms that betterleaks misses, in its own format. Those with no filter are in kinds.
const addedRules = `
[[rules]]
id = "github-installation-token"
regex = '''\b(ghs_[0-9A-Za-z]{1,20}[_.][0-9A-Za-z_.-]{59,1000}[0-9A-Za-z_-])'''
confidence = "high"
keywords = ["ghs_"]
filter = '''entropy(finding["secret"]) <= 4.5'''

[[rules]]
id = "anthropic-oauth-token"
regex = '''\b(sk-ant-o[ar]t[0-9]{2}-[0-9A-Za-z_-]{60,200})'''
confidence = "high"
keywords = ["sk-ant-oat", "sk-ant-ort"]
filter = '''entropy(finding["secret"]) <= 4.5'''

[[rules]]
id = "aws-bedrock-short-lived-key"
regex = '''(bedrock-api-key-[0-9A-Za-z+/]{100,}={0,2})'''
confidence = "high"
keywords = ["bedrock-api-key-"]
filter = '''entropy(finding["secret"]) <= 4.5'''

[[rules]]
id = "aws-secret-key"
regex = '''(?i)secret_?access_?key|secret-access-key|secret access key|aws_secret_key'''
confidence = "high"
keywords = ["secret_access_key", "secretaccesskey", "secret_accesskey", "secretaccess_key", "secret-access-key",
  "secret access key", "aws_secret_key"]

[[rules]]
id = "url-password"
regex = '''://'''
confidence = "high"
keywords = ["://"]

[[rules]]
id = "url-query-password"
regex = '''[?&;](?i:password)=([^\s&;,)"'<>\\\x60]{8,})'''
confidence = "high"
keywords = ["?password=", "&password=", ";password="]

[[rules]]
id = "dsn-password"
regex = ''':([^\s:"']{6,})@tcp\('''
confidence = "high"
keywords = ["@tcp("]

[[rules]]
id = "registry-password"
regex = '''(?:(?:"auth"|'auth')"{0,3}[ \t]*:|_auth[ \t]*=)[ \t]*["']{0,4}([0-9A-Za-z+/]{12,}={0,2})'''
confidence = "high"
keywords = ['"auth"', "'auth'", "_auth"]

[[rules]]
id = "kubeconfig-credential"
regex = '''\b(?:token|password|client-secret)"?:[ \t]*["']?([^\s"',]{8,})'''
confidence = "high"
keywords = ["current-context", "kind: config\n", "kind: config\r", '"kind": "config"']
`

// leftOut are rules that betterleaks rates high, and that the door does not use.
// Neither does it use those whose name ends in -id: they find the public half of a pair.
var leftOut = []string{
	// These know a secret by its place alone, so they refuse a README's placeholders.
	"curl-auth-header", "curl-auth-user",
	// These keys are public by design: a service asks for them to be put in a web page or an app.
	"devcycle-client-sdk-key", "devcycle-mobile-sdk-key", "flutterwave-public-key", "mailgun-pub-key",
	"mapbox-api-token", "new-relic-browser-api-token", "posthog-project-api-key",
	// Another rule finds the secret in these, and tells it from a placeholder.
	"aws-amazon-bedrock-api-key-short-lived", "gcp-service-account", "jwt-base64", "mongodb-connection-string",
}

// keywordNearby are the rules whose keyword is not part of what they match, but a word
// such as the service's name. They are tried on all the surroundings of that word.
var keywordNearby = []string{
	"airtable-personnal-access-token", "alibaba-secret-key", "alibaba-sts-access-key-secret", "facebook-access-token",
	"ibm-cloud-user-api-key", "ionic-personal-access-token", "miro-access-token",
	"ovh-application-secret", "resend-api-key.1", "salesforce-access-token.1", "square-access-token",
	"tableau-personal-access-token.1", "twilio-api-key", "vault-service-token",
}

// rarerKeywords stand in for those that are too common to search around.
var rarerKeywords = map[string][]string{
	"square-access-token":    {"sq0atp-", "square"},
	"kubernetes-secret-yaml": {"kind: secret", `kind: "secret`, "kind: 'secret", "kind:secret"},
}

// catalog is betterleaks' precise rules, and then the added ones.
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
	// betterleaks' own test for placeholders drops any key that has "false" in it. words.go has the door's.
	cfg.Filter = ""
	cfg.Keywords = map[string]struct{}{}
	cfg.KeywordToRules = map[string][]string{}
	cfg.NoKeywordRules = nil
	for _, id := range slices.Collect(maps.Keys(cfg.Rules)) {
		given := cfg.Rules[id]
		given.ValidateExpr = "" // so that no secret can be sent to its service, to see if it works
		given.Path = nil        // a secret is one under any name, and in a comment or in LFS it has none
		cfg.Rules[id] = given
	}
	c := &catalog{}
	for _, id := range cfg.OrderedRules {
		given := cfg.Rules[id]
		if !isUsed(given) {
			continue
		}
		r, err := newRule(given)
		if err != nil {
			return nil, err
		}
		for _, component := range given.Components {
			part, err := newRule(cfg.Rules[component.RuleID])
			if err != nil {
				return nil, err
			}
			r.parts = append(r.parts, part)
		}
		r.rank = len(c.rules) + 1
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

func isUsed(given config.Rule) bool {
	// A rule with SkipReport is part of another, such as a key's id. It runs when that one matches.
	if given.Confidence != "high" || given.SkipReport || given.Regex == nil {
		return false
	}
	return !slices.Contains(leftOut, given.RuleID) && !strings.HasSuffix(given.RuleID, "-id")
}
