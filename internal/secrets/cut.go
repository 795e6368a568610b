package secrets

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Cutter takes the secrets that have refused a scan out of a run's work. It knows their
// values, so it also finds one where nothing says that it is a secret. Unlike
// [Scanner.Redact] it loses nothing else: what it cannot cut cleanly it leaves, to be refused again.
type Cutter struct {
	scan     *Scan
	refusing map[policy.SecretID]bool
	byValue  *finder
	keyParts *finder // finds a private key in a form that cannot be cut
}

// Cutter returns one for what has been found so far.
func (s *Scan) Cutter() *Cutter {
	c := &Cutter{scan: s, refusing: map[policy.SecretID]bool{}}
	var keys knownValues
	var rules []*rule
	for _, m := range s.refusing {
		c.refusing[s.scanner.idOf(m)] = true
		if m.key != nil {
			rules = append(rules, m.key.bodyRule())
			keys.addKey(decodeBytes([]byte(m.key.body)))
		}
		for _, piece := range m.pieces {
			if len(piece) >= shortestPassword && utf8.ValidString(piece) && m.rule.id != ownKeyRule {
				rules = append(rules, literalRules("", piece)...)
				rules = append(rules, shortBase64Rules(piece)...)
			}
		}
	}
	c.keyParts = keys.finder()
	c.byValue = keys.finder(rules...)
	return c
}

// shortBase64Rules find a value whose base64 is too short for the scan to decode.
func shortBase64Rules(value string) (rules []*rule) {
	for _, text := range []string{value, value + "\n"} {
		if len(text) < minSecretBytes {
			rules = append(rules, literalRules("", base64.StdEncoding.EncodeToString([]byte(text)))...)
		}
	}
	return rules
}

// bodyRule finds the key's base64 where nothing marks it, on one line or wrapped at any width.
func (k *privateKey) bodyRule() *rule {
	chars := strings.ReplaceAll(strings.Join(strings.Split(k.body, ""), `\s*`), "+", `\+`)
	return ownRule("", k.body[:minSecretBytes], chars+"={0,2}", maxReach)
}

// IsInFile reports whether a file has one of the values, at a path that is not exempt.
func (c *Cutter) IsInFile(ctx context.Context, path string, blob oid.ID) (bool, error) {
	if blob.IsZero() || c.scan.exempt.Has(path) {
		return false, nil
	}
	return c.isIn(ctx, blob, c.scan.writeBlob)
}

// IsInCommit reports whether a commit's own text has one of the values.
func (c *Cutter) IsInCommit(ctx context.Context, commit oid.ID) (bool, error) {
	return c.isIn(ctx, commit, c.scan.writeCommit)
}

func (c *Cutter) isIn(ctx context.Context, id oid.ID, write func(*stream, oid.ID) error) (bool, error) {
	found := false
	err := write(&stream{ctx: ctx, finder: c.byValue, found: func(match) error {
		found = true
		return nil
	}}, id)
	return found, err
}

// Cut returns the text with a mark in place of each secret. Base64 that holds one is encoded again.
// It returns [ErrCannotCut] if that base64 is not whole, or if a private key would be left in another form.
func (c *Cutter) Cut(ctx context.Context, text string) (string, error) {
	matches, err := c.find(ctx, text)
	if err != nil {
		return "", err
	}
	var cuts, plain []span
	for _, m := range matches {
		isMixedKey := m.key != nil && m.key.isMixed
		if isMixedKey || m.mayHoldMore {
			return "", ErrCannotCut
		}
		cuts = append(cuts, m.cuts...)
		if !m.isInBase64 {
			plain = append(plain, m.cuts...)
		}
	}
	isPlain := map[span]bool{}
	for _, cut := range merge(plain) {
		isPlain[cut] = true
	}
	clean := replaceSpans(text, span{0, len(text)}, cuts, func(cut span) string {
		part := text[cut.start:cut.end]
		if isPlain[cut] || err != nil {
			return markFor(part)
		}
		part, err = c.cutInBase64(ctx, part)
		return part
	})
	if err != nil {
		return "", err
	}
	left := &stream{ctx: ctx, finder: c.keyParts, found: func(match) error { return ErrCannotCut }}
	return clean, left.scanAll([]byte(clean))
}

func (c *Cutter) find(ctx context.Context, text string) ([]match, error) {
	all, err := c.scan.finders.all.findAll(ctx, text)
	if err != nil {
		return nil, err
	}
	copies, err := c.byValue.findAll(ctx, text)
	return slices.DeleteFunc(append(all, copies...), func(m match) bool {
		if m.rule.isOwn { // a few parts are enough to know a key by, but it is cut only as a whole
			return m.rule.id == ownKeyRule && m.key == nil
		}
		return !c.refusing[c.scan.scanner.idOf(m)]
	}), err
}

// ErrCannotCut says that a secret cannot be taken out of a text without more of the text.
var ErrCannotCut = errors.New("the secret cannot be cut out alone")

var base64Forms = []*base64.Encoding{
	base64.StdEncoding, base64.URLEncoding, base64.RawStdEncoding, base64.RawURLEncoding,
}

// cutInBase64 keeps the alphabet, and the width and indentation of the lines.
func (c *Cutter) cutInBase64(ctx context.Context, run string) (string, error) {
	lines := strings.Fields(run)
	for _, form := range base64Forms {
		decoded, err := form.DecodeString(strings.Join(lines, ""))
		if err != nil || !utf8.Valid(decoded) || isBinary(decoded) {
			continue
		}
		clean, err := c.Cut(ctx, string(decoded))
		if err != nil {
			return "", err
		}
		if clean == string(decoded) {
			break
		}
		encoded := form.AppendEncode(nil, []byte(clean))
		if len(lines) == 1 {
			return string(encoded), nil
		}
		rest := run[len(lines[0]):]
		between, _, _ := strings.Cut(rest, lines[1])
		return string(bytes.Join(slices.Collect(slices.Chunk(encoded, len(lines[0]))), []byte(between))), nil
	}
	return "", ErrCannotCut
}
