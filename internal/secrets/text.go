package secrets

import (
	"context"
	"fmt"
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
	if found.refusing == 0 {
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
	var ids []policy.SecretID
	err := s.eachSecret(ctx, text, func(m match) { ids = append(ids, s.idOf(m)) })
	return ids, err
}

func (s *Scanner) eachSecret(ctx context.Context, text string, visit func(match)) error {
	finders, err := s.findersFor(ctx)
	if err != nil {
		return err
	}
	scan := &stream{ctx: ctx, finder: finders.all, found: func(m match) error {
		visit(m)
		return nil
	}}
	return scan.scanAll([]byte(text))
}

const redacted = "[redacted]"

// Redact returns a text with each secret that a scan would find in it replaced. Of a secret in
// base64, the whole run goes. It takes no notice of ctx's end, since a scan that timed out is audited too.
func (s *Scanner) Redact(ctx context.Context, text string) string {
	var cuts []span
	err := s.eachSecret(context.WithoutCancel(ctx), text, func(m match) { cuts = append(cuts, m.cuts...) })
	if err != nil {
		return redacted
	}
	return replaceSpans(text, cuts, func(cut span) string { return markFor(text[cut.start:cut.end]) })
}

func replaceSpans(text string, cuts []span, replacement func(span) string) string {
	if len(cuts) == 0 {
		return text
	}
	var clean strings.Builder
	copied := 0
	for _, cut := range merge(cuts) {
		clean.WriteString(text[copied:cut.start])
		clean.WriteString(replacement(cut))
		copied = cut.end
	}
	clean.WriteString(text[copied:])
	return clean.String()
}

// RedactMap returns a map with no secret in its names or values. A name is its value's label.
func (s *Scanner) RedactMap(ctx context.Context, fields map[string]string) map[string]string {
	if fields == nil {
		return nil
	}
	clean := map[string]string{}
	for name, value := range fields {
		name = s.Redact(ctx, name)
		value, isLabelWhole := strings.CutPrefix(s.Redact(ctx, name+": "+s.Redact(ctx, value)), name+": ")
		if !isLabelWhole {
			value = redacted
		}
		clean[name] = value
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
