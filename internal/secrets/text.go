package secrets

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// CheckText scans one text that a run would send to GitHub, such as a comment. What it
// found is for the audit record. If that forbids sending the text, or the scan ran out
// of time, the error is a *policy.Refusal.
func (s *Scanner) CheckText(ctx context.Context, p Policy, text string) (api.Content, error) {
	found := s.newFindings(p)
	if err := found.scanText(ctx, []byte(text), policy.InText); err != nil {
		return api.Content{}, err
	}
	s.Count(found.content)
	if refusal := found.refusal("send the text again without it"); refusal != nil {
		return found.content, refusal
	}
	return found.content, nil
}

// CheckRefNames refuses the name of a ref that holds a secret. It does so in every mode and
// under any grant, since runs and records are stored and found by the name of their branch.
func (s *Scanner) CheckRefNames(ctx context.Context, names ...string) error {
	found := s.newFindings(Policy{})
	// The blank lines keep a word in one name from being taken for the label of the next.
	if err := found.scanText(ctx, []byte(strings.Join(names, "\n\n\n\n")), policy.InRefName); err != nil {
		return err
	}
	if len(found.refusing) == 0 {
		return nil
	}
	for i := range found.content.Secrets {
		found.content.Secrets[i].ID = ""
	}
	s.Count(found.content)
	return found.refusal("use a name without it")
}

// scanText charges the run, and gives it a deadline, unless the text is so short that it takes no time.
func (f *findings) scanText(ctx context.Context, text []byte, place policy.Place) error {
	const shortBytes = 4 << 10
	finders, err := f.scanner.findersFor(ctx)
	if err != nil {
		return err
	}
	scan := func(ctx context.Context) error {
		s := &stream{ctx: ctx, finder: finders.forMode(f.policy.Mode), found: func(m match) error {
			return f.add(m, policy.SecretFinding{Place: place, Line: m.line})
		}}
		return unlessEnough(s.scanAll(text))
	}
	if len(text) <= shortBytes {
		return scan(ctx)
	}
	return f.scanner.Limit(ctx, scan)
}

// IDsIn returns the ids of the secrets in a text that GitHub has already, so that it can be sent back.
func (s *Scanner) IDsIn(ctx context.Context, text string) ([]policy.SecretID, error) {
	matches, err := s.findAll(ctx, text)
	var ids []policy.SecretID
	for _, m := range matches {
		ids = append(ids, s.idOf(m))
	}
	return ids, err
}

func (s *Scanner) findAll(ctx context.Context, text string) ([]match, error) {
	finders, err := s.findersFor(ctx)
	if err != nil {
		return nil, err
	}
	return finders.all.findAll(ctx, text)
}

const redacted = "[redacted]"

// Redact returns a text with each secret that a scan would find in it replaced.
// Of a secret in base64, the whole run goes.
func (s *Scanner) Redact(ctx context.Context, text string) string {
	return s.redactor(ctx, text)(span{0, len(text)})
}

// redactor scans a text, and returns a function that gives any part of it with its secrets replaced.
// It takes no notice of ctx's end, since a scan that timed out is audited too.
func (s *Scanner) redactor(ctx context.Context, text string) func(part span) string {
	matches, err := s.findAll(context.WithoutCancel(ctx), text)
	if err != nil {
		return func(span) string { return redacted }
	}
	var cuts []span
	for _, m := range matches {
		cuts = append(cuts, m.cuts...)
	}
	return func(part span) string {
		return replaceSpans(text, part, cuts, func(cut span) string { return markFor(text[cut.start:cut.end]) })
	}
}

// replaceSpans returns a part of a text, with what the cuts cover of it replaced.
func replaceSpans(text string, part span, cuts []span, replacement func(span) string) string {
	var clean strings.Builder
	for _, cut := range merge(cuts) {
		cut = span{max(cut.start, part.start), min(cut.end, part.end)}
		if cut.size() > 0 {
			clean.WriteString(text[part.start:cut.start] + replacement(cut))
			part.start = cut.end
		}
	}
	return clean.String() + text[part.start:part.end]
}

var credentialField = regexp.MustCompile(
	`(?i)(?:secret|password|passwd|pwd|token|credentials?|(?:api|access|secret|private).?key)$`)

// RedactMap returns a map with no secret in its names or values. It is scanned as one text, since
// a name is its value's label, and a key may be known only by the id in another field.
func (s *Scanner) RedactMap(ctx context.Context, fields map[string]string) map[string]string {
	if fields == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(fields))
	var text string
	for _, name := range names {
		text += name + ": " + fields[name] + " \t"
	}
	redact := s.redactor(ctx, text)
	clean := map[string]string{}
	at := 0
	for _, name := range names {
		value := redact(span{0, len(fields[name])}.plus(at + len(name+": ")))
		if credentialField.MatchString(name) && isRealPassword([]byte(value)) {
			value = redacted
		}
		clean[redact(span{at, at + len(name)})] = value
		at += len(name + ": " + fields[name] + " \t")
	}
	return clean
}

// markFor keeps a text in UTF-16 readable.
func markFor(cut string) string {
	if len(cut) < 2 || cut[1] != 0 {
		return redacted
	}
	wide := strings.Join(strings.Split(redacted, ""), "\x00")
	if len(cut)%2 == 0 {
		wide += "\x00"
	}
	return wide
}

// RedactField is Redact for a field of a record, which it cuts to 4 KiB. A sandbox can make a name of a
// megabyte, or one that is slow to scan, and the audit log is locked while its record is written.
func (s *Scanner) RedactField(text string) string {
	const (
		maxBytes    = 4 << 10
		maxKeywords = 64
	)
	if len(text) < minSecretBytes {
		return text
	}
	finders, err := s.findersFor(context.Background())
	if err != nil {
		return redacted
	}
	// More is scanned than is kept, so that the cut leaves no half of a secret.
	scanned := text[:min(len(text), 2*maxBytes)]
	keywords := 0
	finders.all.index.visit([]byte(scanned), span{0, len(scanned)}, func(*rule, span) { keywords++ })
	if keywords > maxKeywords {
		return redacted
	}
	clean := s.Redact(context.Background(), scanned)
	if len(text) <= maxBytes {
		return clean
	}
	keep := min(len(clean), maxBytes)
	if len(scanned) < len(text) {
		keep = max(0, min(keep, len(clean)-maxBytes))
	}
	return strings.ToValidUTF8(clean[:keep], "") + "..."
}

// ShowPath returns a path as a record or a refusal may have it: with no secret, cut short, and escaped.
func (s *Scanner) ShowPath(_ context.Context, path string) string {
	return policy.Escape(fmt.Sprintf("%.300s", s.RedactField(path)))
}
