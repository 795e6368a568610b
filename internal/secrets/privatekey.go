package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
)

// This file finds a private key by any one sign of it: its BEGIN line, its END line, or its own first bytes.

const (
	keyRule      = "private-key"
	keyLabel     = `[ A-Z0-9_-]{0,100}PRIVATE KEY(?: BLOCK)?-----`
	openSSHStart = "b3BlbnNzaC1rZXktdjE"
)

// privateKey is a key without what a log, a patch or a quotation has put around its lines.
type privateKey struct {
	body string // its base64, on one line and with no padding
	// isMixed is set if other base64 may stand between its lines.
	isMixed bool
}

var (
	beginMark = []byte("-----BEGIN")
	endMark   = []byte("-----END")
	endLine   = regexp.MustCompile(`^-----END` + keyLabel)
	// armor is all that a block holds besides its key: headers, and PGP's checksum.
	armor = regexp.MustCompile(`^(?:\s|(?:Proc-Type|DEK-Info|Comment|Version): .*|=[0-9A-Za-z+/]{4})*$`)
)

// blockFrom returns the text from an offset to the next BEGIN or END line.
func (c candidate) blockFrom(at int) span {
	block, _, _ := bytes.Cut(c.text[at:min(len(c.text), at+maxReach)], endMark)
	block, _, _ = bytes.Cut(block, beginMark)
	return span{at, at + len(block)}
}

// keyAfterBegin wants base64 after the line, which code that reads PEM files has too.
func keyAfterBegin(c candidate) []match {
	block := c.blockFrom(c.value.end)
	lines := c.keyLines(block)
	end := endLine.Find(c.after(block.end))
	if end == nil {
		return c.keyWithNoEnd(block, lines)
	}
	found := c.keyIn(block, lines, true)
	for i, m := range found {
		if isOnlyArmorAround(c.text, block, m.cuts) {
			found[i].cuts = []span{{c.value.start, block.end + len(end)}}
		} else {
			m.key.isMixed = len(stacks(lines, maxReach)) > 1
		}
	}
	return found
}

func isOnlyArmorAround(text []byte, block span, lines []span) bool {
	var others []byte
	for _, line := range lines {
		others = append(others, text[block.start:line.start]...)
		block.start = line.end
	}
	return armor.Match(append(others, block.of(text)...))
}

// keyBeforeEnd finds a key that has lost its start, as under `tail`.
func keyBeforeEnd(c candidate) []match {
	block := span{max(0, c.value.start-maxReach), c.value.start}
	block.start += max(0, bytes.LastIndex(block.of(c.text), endMark))
	if bytes.Contains(block.of(c.text), beginMark) {
		return nil
	}
	all := stacks(c.keyLines(block), maxLineGap)
	if len(all) == 0 {
		return nil
	}
	lines := all[len(all)-1]
	if lines[0].size() < minKeyLine || block.end-lines[len(lines)-1].end > maxLineGap {
		return nil
	}
	return c.keyIn(block, lines, true)
}

// bareKey finds a key's base64 with neither line.
func bareKey(c candidate) []match {
	block := c.blockFrom(c.value.start)
	lines := c.keyLines(block)
	if len(lines) == 0 || lines[0].start != block.start {
		return nil
	}
	isOpenSSH := string(c.value.of(c.text)) == openSSHStart
	if !isOpenSSH && keyLength(decodeBytes(join(c.text, lines))) == 0 {
		return nil
	}
	return c.keyWithNoEnd(block, lines)
}

// minKeyLine is narrower than any format's lines, and wider than a SHA-256 digest.
const minKeyLine = 48

// keyWithNoEnd takes the lines at a block's start that are wrapped alike, and no more than the key says it has.
func (c candidate) keyWithNoEnd(block span, lines []span) []match {
	if len(lines) == 0 || lines[0].size() < minKeyLine || lines[0].start-block.start > maxLineGap {
		return nil
	}
	lines = stacks(lines, maxLineGap)[0]
	block.end = min(block.end, lines[len(lines)-1].end+maxLineGap)
	chars := base64.RawStdEncoding.EncodedLen(keyLength(decodeBytes(join(c.text, lines))))
	if count := (chars + lines[0].size() - 1) / lines[0].size(); 0 < count && count <= len(lines) {
		lines = lines[:count]
		block.end = lines[count-1].end
	}
	return c.keyIn(block, lines, false)
}

// publicStart is the first line of an RSA key or of OpenSSH's. It holds nothing secret, and manuals show it.
var publicStart = regexp.MustCompile(`^.?(?:MII|b3Bl).{0,95}$`)

// keyIn returns the key that has these lines of a block, and perhaps a short one after them.
func (c candidate) keyIn(block span, lines []span, hasEnd bool) []match {
	if len(lines) == 0 {
		return nil
	}
	if last := shortLastLine(c.text, block, lines); last.size() > 0 {
		isWhole := (len(join(c.text, lines))+last.size())%4 == 0 && (hasEnd || c.text[last.end-1] == '=')
		if isWhole || !isWords(last.of(c.text)) {
			lines = append(slices.Clip(lines), last)
		}
	}
	key := &privateKey{body: strings.ReplaceAll(string(join(c.text, lines)), "=", "")}
	if publicStart.MatchString(key.body) {
		return nil
	}
	return []match{{rule: c.rule, value: key.body, at: min(c.value.start, lines[0].start), cuts: lines, key: key}}
}

// keyLines returns the long runs of base64 in a block, with their padding.
func (c candidate) keyLines(block span) (lines []span) {
	isAddedByPatch := c.value.start > 0 && c.text[c.value.start-1] == '+'
	for line := range base64Std.runs(c.text[:block.end], block.start, minWrapped) {
		if isAddedByPatch && c.text[line.start] == '+' {
			line.start++
		}
		line.end = afterPadding(c.text[:block.end], line.end)
		if hasBothCases(line.of(c.text)) && !isPlaceholder(line.of(c.text)) {
			lines = append(lines, line)
		}
	}
	return lines
}

// stacks groups the lines that are wrapped alike: they are close, and all but the last have one width.
func stacks(lines []span, maxGap int) (all [][]span) {
	const widest = 128
	start := 0
	for i, line := range lines {
		isFull := line.size() == lines[start].size() && line.size() <= widest
		goesOn := isFull && i+1 < len(lines) && lines[i+1].size() <= line.size() && lines[i+1].start-line.end <= maxGap
		if !goesOn {
			all = append(all, lines[start:i+1])
			start = i + 1
		}
	}
	return all
}

var lastLine = regexp.MustCompile(`^([0-9A-Za-z+/]{1,39}={0,2})(?:["'<]|\s*$|[ \t\\]*\r?\n)`)

// shortLastLine finds the end of a key by what stands before it, which is as on the line above.
func shortLastLine(text []byte, block span, lines []span) span {
	above := lines[len(lines)-1]
	frame := frameBefore(text, above.start)
	if len(lines) > 1 {
		frame = frame[max(0, len(frame)-(above.start-lines[len(lines)-2].end)):]
	}
	if above.size() < lines[0].size() || text[above.end-1] == '=' || len(frame) == 0 {
		return span{}
	}
	at := above.end
	for between := range bytes.SplitAfterSeq(text[at:block.end], frame) {
		at += len(between)
		if found := lastLine.FindSubmatchIndex(text[at:block.end]); found != nil {
			return span{at, at + found[3]}
		}
	}
	return span{}
}

const (
	derLength = `(?:[2-7].|81..|82....)`
	// rsaOrEC is the start of a key in PKCS#1 or SEC 1: a sequence, a version, and the header of the first number.
	rsaOrEC = `30` + derLength + `(?:02010002` + derLength + `00|02010104(?:20|30|42))`
	pkcs8   = `30` + derLength + `02010[01]30(?:(?:..){14,20}04` + derLength + rsaOrEC + `|0506032b65..04..04..)`
)

// keyStart matches a key's DER, in hex, up to its first number.
var keyStart = regexp.MustCompile(`^(?:` + rsaOrEC + `|` + pkcs8 + `)`)

// keyLength returns the length that DER gives itself, if it starts as a private key does, or else 0.
// Libraries hold such a start as a template, so random bytes must follow.
func keyLength(der []byte) int {
	const maxStart, numberBytes, leastDifferent = 48, 32, 22
	start := len(keyStart.FindString(hex.EncodeToString(der[:min(len(der), maxStart)]))) / 2
	if start == 0 || len(der) < start+numberBytes {
		return 0
	}
	if len(slices.Compact(slices.Sorted(slices.Values(der[start:start+numberBytes])))) < leastDifferent {
		return 0
	}
	switch der[1] {
	case 0x81:
		return 3 + int(der[2])
	case 0x82:
		return 4 + int(der[2])<<8 + int(der[3])
	}
	return 2 + int(der[1])
}

var rawKeyRule = &rule{id: keyRule}

// derKeysIn finds keys as bytes, by the header of the version that follows their sequence's.
func derKeysIn(text []byte) (found []match) {
	for version := indexFrom(text, 0, 0x02); version < len(text)-1; version = indexFrom(text, version+1, 0x02) {
		for start := max(0, version-4); text[version+1] == 0x01 && start <= version-2; start++ {
			if text[start] != 0x30 || keyLength(text[start:]) == 0 {
				continue
			}
			der := span{start, min(len(text), start+keyLength(text[start:]))}
			key := &privateKey{body: base64.RawStdEncoding.EncodeToString(der.of(text))}
			found = append(found, match{rule: rawKeyRule, value: key.body, at: start, cuts: []span{der}, key: key})
		}
	}
	return found
}

var (
	dumpLine = regexp.MustCompile(`(?m)  ((?:[0-9a-f]{2}:)*[0-9a-f]{2}:?)\r?$`)
	// webKeyNumber is one of the private numbers of a JSON Web Key.
	webKeyNumber = regexp.MustCompile(`"(?:d|p|q|dp|dq|qi)"\s*:\s*"([\w-]{43,})"`)
)

// dumpedKey finds the private numbers that `openssl pkey -text` prints.
func dumpedKey(c candidate) []match {
	block := c.blockFrom(c.value.end)
	private, _, _ := bytes.Cut(block.of(c.text), []byte("pub:"))
	private, _, _ = bytes.Cut(private, []byte("odulus:")) // of the next key, or of a certificate
	return c.keyOfNumbers(dumpLine, span{0, len(private)}.plus(block.start), maxLineGap)
}

func webKey(c candidate) []match {
	around := c.value.widen(c.text, surroundings)
	object := span{around.start + bytes.LastIndexByte(c.text[around.start:c.value.start], '{') + 1, c.value.end}
	object.end = indexFrom(c.text[:around.end], object.end, '}')
	return c.keyOfNumbers(webKeyNumber, object, object.size())
}

// keyOfNumbers returns the key whose numbers a pattern finds in a block, as long as they follow each other closely.
func (c candidate) keyOfNumbers(number *regexp.Regexp, block span, maxGap int) []match {
	var numbers []span
	end := 0
	for _, at := range number.FindAllSubmatchIndex(block.of(c.text), -1) {
		if at[2]-end > maxGap {
			break
		}
		numbers = append(numbers, span{at[2], at[3]}.plus(block.start))
		end = at[3]
	}
	value := join(c.text, numbers)
	if len(value) < minWrapped || isPlaceholder(value) {
		return nil
	}
	return []match{{rule: c.rule, value: string(value), at: numbers[0].start, cuts: numbers}}
}
