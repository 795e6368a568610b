package secrets

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"regexp"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

// The rules for the door's own tokens and keys.
const (
	runTokenRule   = "gitdoor-run-token"
	apiKeyRule     = "gitdoor-api-key"
	privateKeyRule = "gitdoor-private-key"
	databaseRule   = "gitdoor-database-url"
)

// runToken finds any run's token, or what a message that cut it short has left of one.
// The store has only hashes, so it goes by the form.
func runToken() *rule {
	const maxBytes = 68
	return ownRule(runTokenRule, "gdr_", `gdr_(?:[0-9a-f]{24,64}|[a-z2-7]{24,52})`, maxBytes)
}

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
	if decoded, _ := unescape(&view{text: []byte(value)}); decoded != nil && utf8.Valid(decoded.text) {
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
	if url := cfg.DatabaseURL.Reveal(); urlWithPassword.MatchString(url) {
		rules = append(rules, valueRules(databaseRule, url)...)
	}
	return rules
}

var urlWithPassword = regexp.MustCompile(`://[^/@]*:[^/@]+@|[?&]password=`)

// keyFileRules find a PEM file by each line of the second half of it, which is private in any
// form of key. A line stays whole however an env writes the line breaks.
func keyFileRules(pem []byte) []*rule {
	var rules []*rule
	lines := pemLine.FindAllString(string(pem), -1)
	for _, line := range lines[len(lines)/2:] {
		rules = append(rules, valueRules(privateKeyRule, line)...)
	}
	return rules
}

// privateBytes returns some of what is secret in a key, which PKCS#1, PKCS#8, OpenSSH's form and a JWK all hold.
// It returns nil for a file that is no key, which the door refuses when it loads that.
func privateBytes(pem []byte) []byte {
	const size = ed25519.SeedSize
	key, err := ssh.ParseRawPrivateKey(pem)
	if err != nil {
		return nil
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		if prime := key.Primes[0].Bytes(); len(prime) >= size {
			return prime[:size]
		}
	case *ecdsa.PrivateKey:
		private, _ := key.Bytes()
		return private
	case *ed25519.PrivateKey:
		return key.Seed()
	case ed25519.PrivateKey:
		return key.Seed()
	}
	return nil
}

// keyBytesRules find those bytes in base64, at each of the three alignments.
// A line's end can fall in one piece, and so there are two in a row.
func keyBytesRules(private []byte) []*rule {
	const pieceBytes = 12
	var rules []*rule
	for _, start := range []int{0, 1, 2, pieceBytes, pieceBytes + 1, pieceBytes + 2} {
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			piece := alphabet.EncodeToString(private[start : start+pieceBytes])
			rules = append(rules, valueRules(privateKeyRule, piece)...)
		}
	}
	return rules
}

func (f *finder) findRawKeys(text []byte) (found []match) {
	for _, key := range f.rawKeys {
		if at := bytes.Index(text, key); at >= 0 {
			own := &rule{id: privateKeyRule, isOwn: true}
			found = append(found, match{rule: own, at: at, cuts: []span{{at, at + len(key)}}})
		}
	}
	return found
}

var pemLine = regexp.MustCompile(`[0-9A-Za-z+/]{64,76}`)
