package secrets

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/betterleaks/betterleaks/sources"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func newScanner(t testing.TB, cfg config.Config, keyFiles ...string) *Scanner {
	if cfg.Limits.ScanTimeout == 0 {
		cfg.Limits.ScanTimeout = time.Hour
	}
	s, err := New(config.NewSource(&cfg), prometheus.NewRegistry(), keyFiles...)
	require.NoError(t, err)
	return s
}

// sample returns a random text that is likely to match the pattern.
func sample(random *rand.Rand, re *syntax.Regexp) string {
	repeat := func(least, most int) string {
		var text strings.Builder
		for range least + random.IntN(most-least+1) {
			text.WriteString(sample(random, re.Sub[0]))
		}
		return text.String()
	}
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return string(".ghijklmno"[random.IntN(10)])
	case syntax.OpCharClass:
		var ascii []rune
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := max(bounds[0], '\t'); r <= min(bounds[1], '~'); r++ {
				ascii = append(ascii, r)
			}
		}
		return string(ascii[random.IntN(len(ascii))])
	case syntax.OpQuest:
		return repeat(0, 1)
	case syntax.OpStar, syntax.OpPlus:
		return repeat(1, 30)
	case syntax.OpRepeat:
		return repeat(re.Min, max(re.Max, re.Min))
	case syntax.OpAlternate:
		return sample(random, re.Sub[random.IntN(len(re.Sub))])
	}
	var text strings.Builder
	for _, sub := range re.Sub {
		text.WriteString(sample(random, sub))
	}
	return text.String()
}

func sampleOf(t testing.TB, random *rand.Rand, expression string) string {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	require.NoError(t, err)
	return sample(random, parsed)
}

const stepBytes = 16 << 10

// Trying a rule only near its keywords must lose nothing, wherever in a file the secret is.
func TestFindsWhatBetterleaksAloneFinds(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	c, err := loadCatalog()
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(17, 1))
	filler := strings.Repeat("1 + 1\n", stepBytes/5)
	exercised := map[string]bool{}
	for _, r := range c.rules {
		if r.judge != nil { // the door judges these itself, and TestNoKeyIsMissed has them
			continue
		}
		given := c.detector.Config.Rules[r.id]
		for range 4 {
			// Where a rule is looser than its keyword, the sample follows the keyword.
			strict := strings.NewReplacer("(ey[", "(eyJ[", `\/\\+-]`, `\/+-]`, "fal.ai", `fal\.ai`, ".slack.", `\.slack\.`, "xoxe.", `xoxe\.`, ".contribsys.", `\.contribsys\.`)
			secret := sampleOf(t, random, strict.Replace(given.Regex.String()))
			planted := "\n" + r.keywords[0] + strings.Repeat("\n", 12) + secret + "\n"
			for _, part := range given.Components {
				planted += sampleOf(t, random, c.detector.Config.Rules[part.RuleID].Regex.String()) + "\n"
			}
			fragment := sources.Fragment{Raw: planted}
			text := filler[:stepBytes-random.IntN(len(planted))] + planted + filler[:100]
			clean := s.Redact(t.Context(), text)
			//nolint:staticcheck // See confirm.
			for _, want := range c.detector.DetectContext(t.Context(), fragment) {
				if kinds[want.RuleID] != nil {
					continue
				}
				exercised[want.RuleID] = true
				assert.False(t, strings.Contains(clean, want.Secret), "%s: %q", want.RuleID, planted)
			}
		}
	}
	assert.Greater(t, len(exercised), len(c.rules)*9/10)
}

func TestNoRuleCanCallItsService(t *testing.T) {
	t.Parallel()
	c, err := loadCatalog()
	require.NoError(t, err)
	assert.Nil(t, c.detector.ValidationPool)
	for id, r := range c.detector.Config.Rules {
		assert.Empty(t, r.ValidateExpr, id)
	}
}

func wide(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestCheckText(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(17, 2))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	token := made(`ghp_[0-9a-zA-Z]{36}`)
	runToken := made(`gdr_[0-9a-f]{64}`)
	apiKey := made(`[a-z0-9]{32}`)
	pem := made(`-----BEGIN RSA PRIVATE KEY-----\n(?:[A-Za-z0-9+/]{64}\n){15}-----END RSA PRIVATE KEY-----\n`)
	keyFile := filepath.Join(t.TempDir(), "app.pem")
	require.NoError(t, os.WriteFile(keyFile, []byte(pem), 0o600))
	database := "postgres://door:" + made(`[a-z]{12}`) + "@db/door"
	s := newScanner(t, config.Config{
		APIKeys:     []config.APIKey{{Token: config.Secret(apiKey)}, {Token: "short"}},
		DatabaseURL: config.Secret(database),
	}, keyFile)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

	for _, c := range []struct {
		name, text, rule string
		line             int
	}{
		{"plain", "a\nb " + token, "github-pat", 2},
		{"a comment cannot exempt", token + " # gitleaks:allow betterleaks:allow", "github-pat", 1},
		{"CRLF", "a\r\n" + made(`sk-ant-api03-[a-zA-Z0-9]{93}AA`) + "\r\n", "anthropic-api-key", 2},
		{"UTF-16", "\xff\xfe" + wide("上\n"+token), "github-pat", 2},
		{"UTF-16 with no mark", "log\n" + wide(token), "github-pat", 2},
		{"environ", "A=1\x00K=" + made(`sk-ant-api03-[a-zA-Z0-9]{93}AA`) + "\x00B=2", "anthropic-api-key", 1},
		{"OAuth", made(`sk-ant-oat01-[a-zA-Z0-9_-]{95}`), "anthropic-oauth-token", 1},
		{"long installation token", made(`ghs_[0-9]{6}_[a-zA-Z0-9]{40}\.[a-zA-Z0-9]{80}\.[a-zA-Z0-9]{40}`), "github-installation-token", 1},
		{"run token", "GITDOOR_TOKEN=" + runToken, runTokenRule, 1},
		{"renewed token", made(`gdr_[a-z2-7]{52}`), runTokenRule, 1},
		{"git's header", "Authorization: Basic " + encode("gitdoor:"+runToken), runTokenRule, 1},
		{"a renewed token's header", encode("gitdoor:" + made(`gdr_[a-z2-7]{52}`)), runTokenRule, 1},
		{"API key", "KEY=" + apiKey, apiKeyRule, 1},
		{"API key in base64", encode("x" + apiKey + "\n"), apiKeyRule, 1},
		{"App key in base64", encode(pem[len(pem)/2:]), ownKeyRule, 1},
		{"database", database, databaseRule, 1},
		{"a key that says false", made(`-----BEGIN PRIVATE KEY-----\nComment: false\n(?:[A-Za-z0-9+/]{64}\n){3}-----END PRIVATE KEY-----`), "private-key", 1},
		{"code that reads keys", "-----BEGIN PRIVATE KEY-----" + strings.Repeat(" and so on", 10) + "-----END PRIVATE KEY-----", "", 0},
		{"base64", made(`Ab\+EAAA[A-Za-z0-9]{50}\n`), "", 0},
		{"placeholders", `curl -H "Authorization: Bearer YOUR_ACCESS_TOKEN" short gdr_... ghp_` + strings.Repeat("x", 36), "", 0},
	} {
		for _, mode := range []policy.SecretMode{policy.RejectSecrets, policy.ObserveSecrets, policy.IgnoreSecrets} {
			found, err := s.CheckText(t.Context(), Policy{Mode: mode}, c.text)
			findings := found.Secrets
			isOwn := strings.HasPrefix(c.rule, "gitdoor-")
			if c.rule == "" || mode == policy.IgnoreSecrets && !isOwn {
				assert.Empty(t, findings, c.name)
				assert.NoError(t, err, c.name)
				continue
			}
			observed := mode == policy.ObserveSecrets && !isOwn
			require.Len(t, findings, 1, c.name)
			assert.Equal(t, isOwn, findings[0].ID == "", c.name)
			findings[0].ID = ""
			assert.Equal(t, policy.SecretFinding{Rule: c.rule, Place: policy.InText, Line: c.line, Observed: observed}, findings[0], c.name)
			assert.Equal(t, observed, err == nil, c.name)
		}
	}
	assert.Equal(t, "keys/[redacted]/a", s.Redact(t.Context(), "keys/"+token+"/a"))

	flood := strings.Repeat(" ", stepBytes) + runToken
	for range 150 {
		flood = made(`ghp_[0-9a-zA-Z]{36}\n`) + flood
	}
	_, err := s.CheckText(t.Context(), Policy{Mode: policy.ObserveSecrets}, flood)
	assert.ErrorContains(t, err, runTokenRule, "observed findings must not crowd out the door's own")
}

// longText is past the length up to which a text is scanned with no deadline.
var longText = strings.Repeat("nothing here\n", 1000)

func TestScanThatRunsOutOfTimeRefuses(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{Limits: config.Limits{ScanTimeout: time.Nanosecond}})
	_, err := s.CheckText(t.Context(), Policy{}, longText)
	assert.ErrorContains(t, err, "limit-exceeded: looking through this for secrets took longer")

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.CheckText(gone, Policy{}, longText)
	assert.ErrorIs(t, err, context.Canceled)
}
