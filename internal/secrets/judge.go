package secrets

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/betterleaks/betterleaks/report"
	"github.com/betterleaks/betterleaks/sources"
)

// candidate is what a rule's pattern has matched, and may be a secret.
type candidate struct {
	rule   *rule
	text   []byte
	groups []span // the whole match, and then each group; one that took no part is empty
	value  span
}

// candidates returns the matches of the rule's pattern in a window of the text.
func (r *rule) candidates(text []byte, window span) []candidate {
	if !r.anchored && !r.run.isIn(window.of(text)) {
		return nil
	}
	var found []candidate
	for _, offsets := range r.pattern().FindAllSubmatchIndex(window.of(text), -1) {
		c := candidate{rule: r, text: text}
		for pair := range slices.Chunk(offsets, 2) {
			c.groups = append(c.groups, span{max(pair[0], 0), max(pair[1], 0)}.plus(window.start))
		}
		group := r.group
		if group == 0 {
			group = 1 + slices.IndexFunc(c.groups[1:], func(s span) bool { return s.end > s.start })
		}
		c.value = c.groups[group]
		found = append(found, c)
	}
	return found
}

// secret returns the candidate's value as a secret. more are other texts that give it away.
func (c candidate) secret(more ...string) match {
	text := string(c.value.of(c.text))
	return match{rule: c.rule, value: text, at: c.value.start, cuts: []span{c.value}, pieces: append(more, text)}
}

func (c candidate) secretIf(isSecret bool, more ...string) []match {
	if !isSecret {
		return nil
	}
	return []match{c.secret(more...)}
}

// judge returns the secrets that a candidate amounts to, which are most often none or one.
func (f *finder) judge(ctx context.Context, c candidate) []match {
	if c.rule.id == ownKeyRule { // it knows only a few characters of the line
		c.value = base64Any.grow(c.text, c.value, maxReach)
	}
	switch {
	case c.rule.isOwn:
		return c.secretIf(true)
	case f.detector == nil:
		return nil
	case c.rule.judge != nil:
		return c.rule.judge(c)
	}
	if !c.mayBeKey() {
		return nil
	}
	finding, confirmed := f.confirm(ctx, c)
	if !confirmed {
		return nil
	}
	m := c.secret()
	// The key may be longer than the rule knows.
	m.cuts[0].end = alphanumeric.grow(c.text, c.value, maxNeighbours).end
	around := c.value.widen(c.text, surroundings)
	for _, part := range secretPartsOf(finding) {
		if at := bytes.Index(around.of(c.text), []byte(part)); at >= 0 {
			m.pieces = append(m.pieces, part)
			m.value += part
			m.cuts = append(m.cuts, span{at, at + len(part)}.plus(around.start))
		}
	}
	return []match{m}
}

// azuriteKey starts the one key that Azure's storage emulator has, and that its libraries hold.
var azuriteKey = []byte("Eby8vdM02xNOcqFlqUwJ")

// mayBeKey reports whether the value is neither a placeholder nor a piece of something longer.
func (c candidate) mayBeKey() bool {
	value := c.value.of(c.text)
	mark := c.mark()
	random := value
	if mark.start == 0 {
		random = value[mark.end:]
	}
	if isPlaceholder(random) || bytes.HasPrefix(value, azuriteKey) || c.isInDigest() {
		return false
	}
	if mark.end == 0 {
		if c.isChecksum() || c.isID() {
			return false
		}
		// Nothing in such a value says that it is a key, so it must be of just the rule's length.
		return !base64Any.at(c.text, c.groups[0].end) && !c.continuesWord() && !isCamelCase(value)
	}
	// A short mark turns up by chance in any large amount of base64.
	const rareMark = 7
	return mark.end-mark.start >= rareMark || !c.isInBlob()
}

// continuesWord reports whether the match starts in the middle of a word, and not as a new one in camel case.
func (c candidate) continuesWord() bool {
	start := c.groups[0].start
	if start == c.value.start {
		return alphanumeric.at(c.text, start-1)
	}
	return start > 0 && isLower(c.text[start-1]) && isLower(c.text[start])
}

// mark returns where in the value the rule's keyword is, such as ghp_, or nothing.
func (c candidate) mark() span {
	value := strings.ToLower(string(c.value.of(c.text)))
	label := strings.ToLower(string(c.text[c.groups[0].start:c.value.start]))
	for _, keyword := range c.rule.keywords {
		if at := strings.Index(value, keyword); at >= 0 && !strings.Contains(label, keyword) {
			return span{at, at + len(keyword)}
		}
	}
	return span{}
}

// maxNeighbours is how far to look along the characters that adjoin a value.
const maxNeighbours = 128

// isInBlob reports whether the value is a piece of a longer run of base64.
func (c candidate) isInBlob() bool {
	value := c.value.of(c.text)
	isGlued := alphanumeric.at(c.text, c.value.start-1) || alphanumeric.at(c.text, c.value.end)
	if base64Std.holdsAll(bytes.TrimRight(value, "=")) {
		const leastMore = 12
		return c.hasDataBeside(base64Std, leastMore) || c.isWrapped()
	}
	const leastMore = 24
	return base64URL.holdsAll(value) && isGlued && c.hasDataBeside(base64URL, leastMore)
}

// hasDataBeside reports whether so many characters of the alphabet adjoin the value, and are no path or name.
func (c candidate) hasDataBeside(alphabet *charset, least int) bool {
	run := alphabet.grow(c.text, c.value, maxNeighbours)
	beside := slices.Concat(c.text[run.start:c.value.start], c.text[c.value.end:run.end])
	return len(beside) >= least && !isWords(beside)
}

// isWrapped reports whether the value is on a line of base64 that goes on from the line before.
func (c candidate) isWrapped() bool {
	run := base64Std.grow(c.text, c.value, maxNeighbours)
	before := bytes.TrimRight(c.text[max(0, run.start-maxNeighbours):run.start], " \t")
	before, isLineStart := bytes.CutSuffix(before, []byte("\n"))
	before = bytes.TrimSuffix(before, []byte("\r"))
	const narrowest = 60
	if !isLineStart || len(before) < narrowest || run == c.value {
		return false
	}
	return base64Std.holdsAll(before[len(before)-narrowest:])
}

// digestLabel is how lockfiles, go.sum and Python's RECORD start a digest in base64.
var digestLabel = regexp.MustCompile(`(?i)(?:sha(?:1|256|384|512)[-:=]|\bh1:)([\w+/-]+)`)

// digestLengths are those of SHA-1, SHA-256, SHA-384 and SHA-512, without padding.
var digestLengths = []int{27, 43, 64, 86}

func (c candidate) isInDigest() bool {
	around := span{max(0, c.value.start-maxNeighbours), min(len(c.text), c.value.end+maxNeighbours)}
	for _, at := range digestLabel.FindAllSubmatchIndex(around.of(c.text), -1) {
		digest := span{at[2], at[3]}.plus(around.start)
		if digest.contains(c.value) && slices.Contains(digestLengths, digest.end-digest.start) {
			return true
		}
	}
	return false
}

var (
	hexDigest = regexp.MustCompile(`^(?:[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64})$`)
	// digestName ends the name of a checksum: it says so, or it is a file's.
	digestName = regexp.MustCompile(`(?i)(?:commit|sha\d*|md5|hash|sum|digest|rev|revision|ref|version|etag|` +
		`\.(?:[cm]?js|[jt]sx?|json|map|css|html|svg|png|py|rb|go|php|jar|zip|gz|tgz|ya?ml|md|txt))\W*$`)
	credentialName = regexp.MustCompile(`(?i)key|token|secret|pass|pw|auth|cred`)
	// checksumAbove is the heading or an earlier row of a table such as Podfile.lock's.
	checksumAbove = regexp.MustCompile(`(?:(?i:checksums):|: "?[0-9a-f]{32,64}"?,?)\r?\n[ \t]+"?[\w./+-]+"?: "?$`)
)

// isChecksum reports whether a value that only a service's name makes a key is the digest of something of that name.
func (c candidate) isChecksum() bool {
	if !hexDigest.Match(c.value.of(c.text)) {
		return false
	}
	before := c.before(c.value.start)
	if digestName.Match(before) {
		return true
	}
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return !credentialName.Match(line) && checksumAbove.Match(before)
}

var idName = regexp.MustCompile(`(?:[_.-](?i:id|uuid)|[a-z]I[dD])\W*$`)

// isID reports whether a value that only a service's name makes a key is called an id there, as HEROKU_APP_ID is.
func (c candidate) isID() bool {
	label := c.text[c.groups[0].start:c.value.start]
	return idName.Match(label) && !credentialName.Match(label)
}

// confirm asks betterleaks, which has each rule's filter, and knows which rules need other parts nearby.
// It is given the match and those parts with blanks beside them, as its rules want.
func (f *finder) confirm(ctx context.Context, c candidate) (report.Finding, bool) {
	around := c.groups[0]
	apart := []span{around}
	if len(c.rule.parts) > 0 {
		around = around.widen(c.text, surroundings)
	}
	for _, part := range c.rule.parts {
		for _, found := range part.candidates(c.text, around) {
			if !alphanumeric.at(c.text, found.groups[0].end) {
				apart = append(apart, found.groups[0])
			}
		}
	}
	var text strings.Builder
	text.WriteString(f.detector.Config.Rules[c.rule.id].Keywords[0] + "\n\n")
	copied := around.start
	for _, s := range merge(apart) {
		found, endsInDash := strings.CutSuffix(string(s.of(c.text)), "-")
		if endsInDash { // as one key in 64 does, and a rule wants the end of a word there
			found += "_"
		}
		text.WriteString(string(c.text[copied:s.start]) + " " + found + " ")
		copied = s.end
	}
	text.Write(c.text[copied:around.end])
	value := strings.TrimSuffix(string(c.value.of(c.text)), "-")
	//nolint:staticcheck // What replaces DetectContext takes either no context, or no single text.
	for _, finding := range f.detector.DetectContext(ctx, sources.Fragment{Raw: text.String()}) {
		if finding.RuleID == c.rule.id && strings.Contains(finding.Match, value) {
			return finding, true
		}
	}
	return report.Finding{}, false
}

// secretPartsOf returns those of a finding's other parts that are secret too, unlike an id or a host.
func secretPartsOf(finding report.Finding) []string {
	var values []string
	for _, set := range finding.ComponentSets {
		for _, part := range set.Components {
			if secretPart.MatchString(part.RuleID) && !slices.Contains(values, part.Secret) {
				values = append(values, part.Secret)
			}
		}
	}
	return values
}

var secretPart = regexp.MustCompile(`-(?:secret|passphrase|security-token|consumer-key)$`)
