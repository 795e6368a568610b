package secrets

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/betterleaks/betterleaks/config"
	"github.com/betterleaks/betterleaks/detect"
	"github.com/betterleaks/betterleaks/logging"
)

// addedRules are forms that betterleaks misses. A password in a URL needs no keyword: see [urlsIn].
func addedRules() []*rule {
	return []*rule{
		newRule("github-installation-token", token, `ghs_[0-9A-Za-z]{1,20}[_.][\w.-]{59,1000}[\w-]`, "ghs_"),
		newRule("anthropic-oauth-token", token, `^sk-ant-o[ar]t[0-9]{2}-[\w-]{60,200}`, "sk-ant-oat", "sk-ant-ort"),
		newRule("google-oauth-secret", token, `^GOCSPX-[\w-]{28}`, "gocspx-"),
		newRule("google-access-token", token, `^ya29\.[\w.-]{60,1000}`, "ya29."),
		newRule("webhook-secret", token, `^whsec_[0-9A-Za-z+/]{32,128}={0,2}`, "whsec_"),
		newRule("aws-bedrock-short-lived-key", token, `bedrock-api-key-[0-9A-Za-z+/]{100,}={0,2}`, "bedrock-api-key-"),
		newRule("aws-secret-key", awsSecretByName, `^(?i:secret[_ -]?access[_ -]?key|aws_secret_key)`,
			"secret_access", "secretaccess", "secret-access", "secret access", "aws_secret_key"),
		newRule("url-query-password", namedPassword, `^(?i:password|passwd|pwd) ?= ?`,
			"password=", "passwd=", "pwd=", "password =", "pwd ="),
		newRule("dsn-password", passwordBeforeHost, `:([^\s:"']{6,})@(?:tcp|unix)\(`, "@tcp(", "@unix("),
		newRule("dsn-password", passwordBeforeHost, `^(?:oracle:\w+:|sqlplus (?:-\w+ )*)[\w$#]+/"?([^\s"]{6,})"?@`,
			"oracle:", "sqlplus "),
		newRule("registry-password", registryPassword,
			`^(?:["']auth["']"{0,3}[ \t]*:|(?:_auth|:_password)[ \t]*=)[ \t]*["']{0,4}([0-9A-Za-z+/]{12,}={0,2})`,
			`"auth"`, "'auth'", "_auth", ":_password"),
		newRule(kubeconfigRule, kubeconfigCredential, `(?:token|password|client-secret)"?:[ \t]*["']?([^\s"',]{8,})`,
			"current-context", "kind: config\n", "kind: config\r", `"kind": "config"`),

		newRule(keyRule, keyAfterBegin, `^(?:-----BEGIN`+keyLabel+`|Private-Lines: \d)`, "-----begin", "private-lines"),
		newRule(keyRule, keyBeforeEnd, `^-----END`+keyLabel, "-----end"),
		// These are DER's first bytes in base64, up to a key's version, and then OpenSSH's.
		newRule(keyRule, bareKey, `^(?:MII..[AQgw]IBA|MI[GH].AgE|M[C-H].CAQ|`+openSSHStart+`)`,
			"mii", "mig", "mih", "mc4c", "mdec", "md4c", "meec", "mecc", "mfec", "mfmc", "mhcc", "mhqc", openSSHStart),
		newRule(keyRule, dumpedKey, `^(?:privateExponent|priv):\r?\n`, "privateexponent:", "priv:"),
		newRule(keyRule, webKey, `^"kty"`, `"kty"`),
	}
}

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
	keyRule,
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
	cfg, err := config.ParseTOMLString(config.DefaultConfig, "")
	if err != nil {
		return nil, err
	}
	// betterleaks' own test for placeholders drops any key that has "false" in it. words.go has the door's.
	cfg.Filter = ""
	cfg.Keywords = map[string]struct{}{}
	cfg.KeywordToRules = map[string][]string{}
	cfg.NoKeywordRules = nil
	c := &catalog{}
	for _, id := range cfg.OrderedRules {
		given := cfg.Rules[id]
		given.ValidateExpr = "" // so that no secret can be sent to its service, to see if it works
		given.Path = nil        // a secret is one under any name, and in a comment or in LFS it has none
		cfg.Rules[id] = given
		if !isUsed(given) {
			continue
		}
		c.rules = append(c.rules, ruleFrom(cfg, given))
		for _, keyword := range given.Keywords {
			cfg.Keywords[keyword] = struct{}{}
			cfg.KeywordToRules[keyword] = append(cfg.KeywordToRules[keyword], id)
		}
	}
	c.rules = append(c.rules, addedRules()...)
	for i, r := range c.rules {
		r.rank = i + 1
	}
	c.detector = detect.NewDetectorContext(context.Background(), cfg, detect.ValidationOptions{})
	c.detector.IgnoreGitleaksAllow = true // or a comment in the push could exempt its line
	return c, nil
})

func ruleFrom(cfg *config.Config, given config.Rule) *rule {
	keywords := given.Keywords
	if rarer, ok := rarerKeywords[given.RuleID]; ok {
		keywords = rarer
	}
	r := newRule(given.RuleID, kinds[given.RuleID], given.Regex.String(), keywords...)
	r.group = given.SecretGroup
	r.anchored = r.anchored || r.id == "jwt" // its pattern starts with ey, and each JWT with eyJ
	if slices.Contains(keywordNearby, r.id) {
		r.reach = surroundings
	}
	for _, component := range given.Components {
		r.parts = append(r.parts, newRule(component.RuleID, nil, cfg.Rules[component.RuleID].Regex.String()))
	}
	return r
}

func isUsed(given config.Rule) bool {
	// A rule with SkipReport is part of another, such as a key's id. It runs when that one matches.
	if given.Confidence != "high" || given.SkipReport || given.Regex == nil {
		return false
	}
	return !slices.Contains(leftOut, given.RuleID) && !strings.HasSuffix(given.RuleID, "-id")
}
