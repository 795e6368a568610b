package secrets

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pemKey is a private key's block, without what a log, a patch or a quotation has put around its lines.
type pemKey struct {
	label string // such as RSA PRIVATE KEY
	body  string // its base64, on one line and with no padding
	// isMixed is set if other base64 may stand between its lines.
	isMixed bool
}

const dashes = "-----"

// armor is all that a block holds besides its key: headers, and PGP's checksum.
var armor = regexp.MustCompile(`^(?:\s|(?:Proc-Type|DEK-Info|Comment|Version): .*|=[0-9A-Za-z+/]{4})*$`)

// privateKey wants a key between the two lines that code which reads PEM files has too.
func privateKey(c candidate) []match {
	// An RSA key starts with MII and its public half, which is all that an example in a manual shows.
	const publicChars = 100
	label, rest, _ := bytes.Cut(c.value.of(c.text)[len(dashes+"BEGIN"):], []byte(dashes))
	inner, _, _ := bytes.Cut(rest, []byte(dashes+"BEGIN")) // a later one has a match of its own
	inner, _, hasEnd := bytes.Cut(inner, []byte(dashes+"END"))
	block := span{0, len(inner)}.plus(c.value.end - len(rest))
	isAddedByPatch := c.value.start > 0 && c.text[c.value.start-1] == '+'
	lines := keyLines(c.text, block, isAddedByPatch)
	if len(lines) == 0 {
		return nil
	}
	isMixed := !isEvenlyWrapped(lines)
	if last, found := shortLastLine(c.text, block, lines); found && hasEnd {
		lines = append(lines, last)
	}
	var body, others []byte
	copied := block.start
	for _, line := range lines {
		body = append(body, line.of(c.text)...)
		others = append(others, c.text[copied:line.start]...)
		copied = line.end
	}
	others = append(others, c.text[copied:block.end]...)
	if len(body) < publicChars && bytes.Contains(body[:4], []byte("MII")) {
		return nil
	}
	key := &pemKey{label: strings.TrimSpace(string(label)), body: strings.ReplaceAll(string(body), "=", "")}
	m := match{rule: c.rule, value: key.body, at: c.value.start, cuts: []span{c.value}, pem: key}
	isAlone := hasEnd && armor.Match(others) && bytes.Count(rest[len(inner):], []byte("\n")) == 0
	if !isAlone {
		m.cuts = lines
		key.isMixed = isMixed
	}
	return []match{m}
}

// keyLines returns the long runs of base64 in a block, with their padding.
func keyLines(text []byte, block span, isAddedByPatch bool) (lines []span) {
	const shortest = 40
	for from := block.start; ; {
		line, found := base64Std.nextRun(text[:block.end], from, shortest)
		if !found {
			return lines
		}
		if isAddedByPatch && text[line.start] == '+' {
			line.start++
		}
		line.end = afterPadding(text, line.end)
		from = line.end
		if hasBothCases(line.of(text)) && !isPlaceholder(line.of(text)) {
			lines = append(lines, line)
		}
	}
}

func isEvenlyWrapped(lines []span) bool {
	last := len(lines) - 1
	isUneven := func(line span) bool { return line.size() != lines[0].size() }
	return !slices.ContainsFunc(lines[:last], isUneven) && lines[last].size() <= lines[0].size()
}

var number = regexp.MustCompile(`\d+`)

// shortLastLine finds the end of a key by what stands before it, which but for digits is as on the line above.
func shortLastLine(text []byte, block span, lines []span) (last span, found bool) {
	above := lines[len(lines)-1]
	if above.size() < lines[0].size() || text[above.end-1] == '=' {
		return span{}, false
	}
	if len(lines) > 1 {
		block.start = lines[len(lines)-2].end
	}
	lead := text[block.start:above.start]
	lead = lead[max(0, bytes.LastIndexByte(lead, '\n')):]
	frame := number.ReplaceAllLiteralString(regexp.QuoteMeta(string(lead)), `\d+`)
	pattern, err := regexp.Compile(frame + `([0-9A-Za-z+/]+={0,2})(?:["'<]|\s*$|[ \t\\]*\r?\n)`)
	if err != nil { // the frame is no UTF-8
		return span{}, false
	}
	at := pattern.FindSubmatchIndex(text[above.end:block.end])
	if at == nil {
		return span{}, false
	}
	last = span{at[2], at[3]}.plus(above.end)
	return last, (len(lines)*above.size()+last.size())%4 == 0
}

func (k *pemKey) encode() []byte {
	padding := strings.Repeat("=", -len(k.body)&3)
	return fmt.Appendf(nil, "-----BEGIN %[1]s-----\n%s\n-----END %[1]s-----\n", k.label, k.body+padding)
}

// bodyRule finds the key's base64 where nothing marks it, on one line or wrapped at any width.
func (k *pemKey) bodyRule() *rule {
	chars := strings.ReplaceAll(strings.Join(strings.Split(k.body, ""), `\s*`), "+", `\+`)
	return ownRule("", k.body[:minSecretBytes], chars+"={0,2}", maxReach)
}

var ownKeyBlock = &rule{id: privateKeyRule, isOwn: true}

// markOwnKeys makes a block that holds the door's own key the door's own, so that it gets no id.
func markOwnKeys(matches []match) {
	var parts []int
	for _, m := range matches {
		if m.rule.id == privateKeyRule {
			parts = append(parts, m.at)
		}
	}
	slices.Sort(parts)
	for i, m := range matches {
		next, _ := slices.BinarySearch(parts, m.at)
		if m.pem != nil && next < len(parts) && parts[next] < m.cuts[len(m.cuts)-1].end {
			matches[i].rule = ownKeyBlock
		}
	}
}
