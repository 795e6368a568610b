package secrets

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

// The rules for the door's own tokens and keys.
const (
	runTokenRule = "gitdoor-run-token"
	apiKeyRule   = "gitdoor-api-key"
	ownKeyRule   = "gitdoor-private-key"
	databaseRule = "gitdoor-database-url"
)

// runToken finds any run's token, or what a message that cut it short has left of one.
// The store has only hashes, so it goes by the form.
var runToken = ownRule(runTokenRule, "gdr_", `gdr_(?:[0-9a-f]{24,64}|[a-z2-7]{24,52})`, len("gdr_")+64)

func ownRule(id, keyword, expression string, maxBytes int) *rule {
	pattern := regexp.MustCompile("^" + expression)
	return &rule{
		id:       id,
		keywords: []string{keyword},
		pattern:  func() *regexp.Regexp { return pattern },
		reach:    extent{maxBytes, maxBytes},
		anchored: true,
		isOwn:    true,
	}
}

// valueRules find one known value. If it holds what looks like an escape, they also find it with that undone.
func valueRules(id, value string) []*rule {
	// A shorter value may well be a word, and a refusal would then tell the sandbox the key.
	const minBytes = 16
	if len(value) < minBytes {
		return nil
	}
	return literalRules(id, value)
}

// maxKeyword is how much of a long value is looked for at first.
const maxKeyword = 64

func literalRules(id, value string) []*rule {
	rules := []*rule{ownRule(id, value[:min(len(value), maxKeyword)], regexp.QuoteMeta(value), len(value))}
	if decoded := unescape(&view{text: []byte(value)}); decoded.parent != nil && utf8.Valid(decoded.text) {
		rules = append(rules, valueRules(id, string(decoded.text))...)
	}
	return rules
}

// configRules find the secrets that the config itself holds.
func configRules(cfg *config.Config) []*rule {
	var rules []*rule
	for _, key := range cfg.APIKeys {
		rules = append(rules, valueRules(apiKeyRule, key.Token.Reveal())...)
	}
	for _, hook := range cfg.Webhooks {
		rules = append(rules, valueRules(apiKeyRule, strings.TrimPrefix(hook.Secret.Reveal(), config.WebhookSecretPrefix))...)
	}
	if url := cfg.DatabaseURL.Reveal(); urlWithPassword.MatchString(url) {
		rules = append(rules, valueRules(databaseRule, url)...)
		rules = append(rules, valueRules(databaseRule, strings.Replace(url, "://", ":/", 1))...) // as a path
	}
	return rules
}

var urlWithPassword = regexp.MustCompile(`://[^/@]*:[^/@]+@|[?&]password=`)

var pemLine = regexp.MustCompile(`[0-9A-Za-z+/]{64,76}`)

// keyFileRules find a PEM file by each line of the second half of it, which is private in any
// form of key. A line stays whole however an env writes the line breaks.
func keyFileRules(file []byte) (rules []*rule) {
	lines := pemLine.FindAllString(string(file), -1)
	for _, line := range lines[len(lines)/2:] {
		rules = append(rules, valueRules(ownKeyRule, line)...)
	}
	return rules
}

// privateBytes returns some of what is secret in a key, which PKCS#1, PKCS#8, OpenSSH's form and a JWK all hold.
// It returns nil for what is no whole key.
func privateBytes(der []byte) []byte {
	for _, label := range []string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", "OPENSSH PRIVATE KEY"} {
		key, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
		if err != nil {
			continue
		}
		switch key := key.(type) {
		case *rsa.PrivateKey:
			if len(key.Primes[0].Bytes()) >= ed25519.SeedSize {
				return key.Primes[0].Bytes()[:ed25519.SeedSize]
			}
		case *ecdsa.PrivateKey:
			private, _ := key.Bytes()
			return private
		case *ed25519.PrivateKey:
			return key.Seed()
		case ed25519.PrivateKey:
			return key.Seed()
		}
	}
	return nil
}

// knownValues are what a finder needs to find some values wherever they stand.
type knownValues struct {
	rules   []*rule
	rawKeys [][]byte
}

// addKey has a key found by its private bytes: raw, in hex, and in base64 at each of the three alignments.
// A line's end can fall in one piece, and so there are two in a row.
func (k *knownValues) addKey(der []byte) {
	const pieceBytes, hexBytes = 12, 8
	private := privateBytes(der)
	if private == nil {
		return
	}
	k.rawKeys = append(k.rawKeys, private)
	for _, start := range []int{0, 1, 2, pieceBytes, pieceBytes + 1, pieceBytes + 2} {
		piece := private[start : start+pieceBytes]
		for _, text := range []string{
			base64.StdEncoding.EncodeToString(piece),
			base64.URLEncoding.EncodeToString(piece),
			fmt.Sprintf("%x", piece[:hexBytes]),
			strings.ReplaceAll(fmt.Sprintf("% x", piece[:hexBytes]), " ", ":"),
		} {
			k.rules = append(k.rules, valueRules(ownKeyRule, text)...)
		}
	}
}

// finder returns one for the known values, and for more rules.
func (k *knownValues) finder(more ...*rule) *finder {
	return &finder{index: newKeywordIndex(slices.Concat(k.rules, more)), rawKeys: k.rawKeys}
}

var ownKey = &rule{id: ownKeyRule, isOwn: true}

func (f *finder) findRawKeys(text []byte) (found []match) {
	if f.detector != nil {
		found = derKeysIn(text)
	}
	for _, key := range f.rawKeys {
		if at := bytes.Index(text, key); at >= 0 {
			found = append(found, match{rule: ownKey, at: at, cuts: []span{{at, at + len(key)}}})
		}
	}
	markOwnKeys(found)
	return found
}

// markOwnKeys makes a key that holds a part of the door's own key the door's own, so that it gets no id.
func markOwnKeys(matches []match) {
	var parts []int
	for _, m := range matches {
		if m.rule.id == ownKeyRule {
			parts = append(parts, m.at)
		}
	}
	slices.Sort(parts)
	for i, m := range matches {
		next, _ := slices.BinarySearch(parts, m.at)
		if m.key != nil && next < len(parts) && parts[next] < m.cuts[len(m.cuts)-1].end {
			matches[i].rule = ownKey
		}
	}
}
