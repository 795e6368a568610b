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
	// mayHoldMore is set if nothing shows where it ends, as in a row of a table.
	mayHoldMore bool
	key         *privateKey // if it is one, in base64 or DER
}

// finder finds secrets in steps, each on far less text than the one before: it decodes the
// text (view.go), looks for keywords, tries each rule's pattern there, and judges the match (judge.go).
type finder struct {
	index    *keywordIndex
	detector *detect.Detector // nil if it looks only for values that it knows
	rawKeys  [][]byte         // the private bytes of the door's keys, as DER has them
}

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
	s.matches = f.findRawKeys(text)
	views := []*view{{text: text}}
	if isBinary(text) {
		narrow, wide := stringsIn(views[0])
		views = []*view{narrow, wide}
	}
	var plain []*view
	for _, v := range views {
		plain = append(plain, s.searchUnescaped(v))
		s.searchUnescaped(formFields(v))
	}
	matches := withoutRepeats(s.matches)
	s.matches = nil
	for _, v := range plain {
		s.searchUnescaped(decodeBase64(v))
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
	for depth := 0; len(v.text) > 0; depth++ {
		v = uncolour(v)
		decoded := unescape(v)
		if decoded == v || depth == maxEscapeDepth {
			s.searchParts(v, whole(v.text), urlsIn(v.text))
			break
		}
		urls := slices.DeleteFunc(urlsIn(v.text), func(url candidate) bool { return !url.breaksIfUnescaped() })
		s.searchParts(v, escapesOf(decoded), urls)
		v = decoded
	}
	return v
}

// searchParts judges the URLs, and tries the rules whose keywords start in these parts of a view, which are in order.
// It gives up once the time has run out, which find then reports.
func (s *search) searchParts(v *view, parts []span, urls []candidate) {
	var found []match
	judge := func(candidates []candidate) {
		for _, c := range candidates {
			if s.ctx.Err() == nil {
				found = append(found, s.judge(s.ctx, c)...)
			}
		}
	}
	windows := map[*rule][]span{}
	matchedTo := map[*rule]int{}
	visit := func(r *rule, keyword span) {
		switch {
		case r.id == kubeconfigRule:
			windows[r] = whole(v.text)
		case s.ctx.Err() != nil:
		case !r.anchored:
			windows[r] = addWindow(windows[r], keyword.widen(v.text, r.reach))
		case keyword.end >= matchedTo[r]:
			candidates := r.candidates(v.text, span{keyword.start, min(len(v.text), keyword.start+r.reach.bytes)})
			judge(candidates)
			// A word that one long match holds again and again, as DNA holds ATAT, is not tried each time.
			if len(candidates) > 0 && r.reach == (extent{bytes: maxReach}) {
				matchedTo[r] = candidates[0].groups[0].end
			}
		}
	}
	for _, part := range parts {
		s.index.visit(v.text, part, visit)
	}
	for r, spans := range windows {
		for i := 0; i < len(spans) && s.ctx.Err() == nil; i++ {
			judge(r.candidates(v.text, spans[i]))
		}
	}
	judge(urls)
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
