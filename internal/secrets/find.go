package secrets

import (
	"cmp"
	"context"
	"slices"

	"github.com/betterleaks/betterleaks/detect"
)

// match is a secret in a text. It never leaves this package.
type match struct {
	rule  *rule
	value string // decoded
	at    int    // where it is reported
	// cuts are what must go to take it out of the text. The first holds the value.
	cuts []span
	line int
	// pieces are the texts that give the secret away, wherever else they stand.
	pieces []string
	// isInBase64 is set if its cuts are whole runs of base64, which may hold more than the secret.
	isInBase64 bool
	pem        *pemKey // if it is a private key's block
}

func (m match) with(piece string) match {
	m.pieces = append(m.pieces, piece)
	return m
}

// finder finds secrets in steps, each on far less text than the one before: it decodes the
// text (view.go), looks for keywords, tries each rule's pattern there, and judges the match (judge.go).
type finder struct {
	index    *keywordIndex
	detector *detect.Detector // nil if it has only the door's own rules
	rawKeys  [][]byte         // the private bytes of the door's keys, as DER has them
}

// stepBytes is how much text is searched between two looks at the deadline.
const stepBytes = 16 << 10

// surroundings is how far from a secret its other parts may be. No rule that names a distance has more than 30 lines.
var surroundings = extent{bytes: 4 << 10, newlines: 30}

// maxEscapeDepth is enough for a colour code in a JSON string in another JSON string.
const maxEscapeDepth = 4

// search is a look through one text, in all the ways in which it can be read.
type search struct {
	*finder
	ctx     context.Context
	matches []match
}

// find returns the secrets in a text, in their order. The text is at most a chunk: see stream.go.
func (f *finder) find(ctx context.Context, text []byte) ([]match, error) {
	s := &search{finder: f, ctx: ctx}
	views := []*view{{text: text}}
	if isBinary(text) {
		narrow, wide := stringsIn(views[0])
		views = []*view{narrow, wide}
		s.matches = f.findRawKeys(text)
	}
	var plain []*view
	for _, v := range views {
		plain = append(plain, s.searchUnescaped(v))
		if fields := formFields(v); fields != nil {
			s.searchUnescaped(fields)
		}
	}
	matches := withoutRepeats(s.matches)
	s.matches = nil
	for _, v := range plain {
		if decoded := decodeBase64(v); decoded != nil {
			s.searchUnescaped(decoded)
		}
	}
	for _, m := range s.matches {
		m.isInBase64 = true
		matches = append(matches, m)
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.at, b.at) })
	return matches, ctx.Err()
}

// searchUnescaped searches a view with its colour codes dropped and its escapes undone, and returns that.
func (s *search) searchUnescaped(v *view) *view {
	for range maxEscapeDepth {
		v = uncolour(v)
		decoded, doubtful := unescape(v)
		if decoded == nil {
			break
		}
		s.searchParts(v, merge(append(doubtful, urlsBrokenByEscapes(v.text)...)))
		v = decoded
	}
	s.searchParts(v, whole(v.text))
	return v
}

// searchParts tries the rules whose keywords start in these parts of a view, which are in order.
func (s *search) searchParts(v *view, parts []span) {
	var found []match
	windows := map[*rule][]span{}
	matchedTo := map[*rule]int{}
	visit := func(r *rule, keyword span) {
		if r.id == kubeconfigRule {
			windows[r] = whole(v.text)
			return
		}
		if !r.anchored {
			windows[r] = addWindow(windows[r], keyword.widen(v.text, r.reach))
			return
		}
		if keyword.end < matchedTo[r] || !r.mayMatchAt(v.text[keyword.end:]) {
			return
		}
		for _, c := range s.candidates(r, v.text, span{keyword.start, min(len(v.text), keyword.start+r.reach.bytes)}) {
			found = append(found, s.judge(s.ctx, c)...)
			// A word that one long match holds again and again, as DNA holds ATAT, is not tried each time.
			if r.reach == (extent{bytes: maxReach}) {
				matchedTo[r] = c.groups[0].end
			}
		}
	}
	for _, part := range parts {
		for start := part.start; start < part.end && s.ctx.Err() == nil; start += stepBytes {
			s.index.visit(v.text, span{start, min(part.end, start+stepBytes)}, visit)
		}
	}
	for r, spans := range windows {
		for _, window := range spans {
			for _, c := range s.candidates(r, v.text, window) {
				found = append(found, s.judge(s.ctx, c)...)
			}
		}
	}
	markOwnKeys(found)
	for _, m := range withoutRepeats(found) {
		m.at = v.position(m.at)
		for i, cut := range m.cuts {
			m.cuts[i] = v.source(cut)
		}
		s.matches = append(s.matches, m)
	}
}

// addWindow joins a window to the one before if they overlap, unless that is long already.
func addWindow(windows []span, next span) []span {
	last := len(windows) - 1
	if last < 0 || next.start > windows[last].end || next.end-windows[last].start > 4*maxReach {
		return append(windows, next)
	}
	windows[last].end = next.end
	return windows
}

// candidates gives up once the time has run out, which find then reports.
func (s *search) candidates(r *rule, text []byte, window span) []candidate {
	if s.ctx.Err() != nil {
		return nil
	}
	return r.candidates(text, window)
}

// withoutRepeats drops each match that lies within another, unless it is the door's own.
func withoutRepeats(matches []match) []match {
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(
			cmp.Compare(a.cuts[0].start, b.cuts[0].start),
			cmp.Compare(b.cuts[0].end, a.cuts[0].end),
			cmp.Compare(a.rule.rank, b.rule.rank),
		)
	})
	var kept []match
	var widest span
	for _, m := range matches {
		if !widest.contains(m.cuts[0]) {
			widest = m.cuts[0]
		} else if !m.rule.isOwn {
			continue
		}
		kept = append(kept, m)
	}
	return kept
}
