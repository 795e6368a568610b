package secrets

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/betterleaks/betterleaks/detect"
	"github.com/betterleaks/betterleaks/report"
	"github.com/betterleaks/betterleaks/sources"
)

// match is a secret in a text. It never leaves this package.
type match struct {
	rule  string
	isOwn bool
	start int
	line  int
	// values are the secret and then its other parts, such as a key's id.
	values []string
}

// finder finds secrets in three steps, each on far less text than the one before:
// keywords, then each rule's pattern around its keywords, then betterleaks around
// those matches, for its filters and for the rules that have several parts.
type finder struct {
	index    *keywordIndex
	detector *detect.Detector // nil if it has only the door's own rules
}

// stepBytes is how much text is searched between two looks at the deadline.
const stepBytes = 32 << 10

// surroundings is how far from a secret its other parts may be. No rule that names a distance has more than 30 lines.
var surroundings = extent{bytes: 4 << 10, newlines: 30}

// reading is a text, and the parts of it in which to look for keywords.
type reading struct {
	text  []byte
	parts []span
}

func readingOf(text []byte) reading { return reading{text, whole(text)} }

// find calls found for each secret in the reading, until that returns false or an error.
func (f *finder) find(ctx context.Context, fileName string, r reading, found func(match) (bool, error)) error {
	lines := lineCounter{text: r.text}
	for _, part := range r.parts {
		for start := part.start; start < part.end; start += stepBytes {
			matches, err := f.findInStep(ctx, fileName, r.text, span{start, min(part.end, start+stepBytes)})
			if err != nil {
				return err
			}
			for _, m := range matches {
				m.line = lines.at(m.start)
				more, err := found(m)
				if err != nil || !more {
					return err
				}
			}
		}
	}
	return nil
}

// window is where one rule is tried.
type window struct {
	rule *rule
	span
}

func (f *finder) findInStep(ctx context.Context, fileName string, text []byte, step span) ([]match, error) {
	var matches []match
	var candidates []span
	for _, w := range f.windows(fileName, text, step) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for _, at := range w.rule.pattern.FindAllStringIndex(string(text[w.start:w.end]), -1) {
			found := span{w.start + at[0], w.start + at[1]}
			if !w.rule.isOwn {
				candidates = append(candidates, found)
				continue
			}
			value := string(text[found.start:found.end])
			matches = append(matches, match{rule: w.rule.id, isOwn: true, start: found.start, values: []string{value}})
		}
	}
	for _, candidate := range mergeNear(candidates, surroundings.bytes) {
		matches = append(matches, f.confirm(ctx, fileName, text, candidate)...)
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.start, b.start) })
	// When it is cancelled, betterleaks returns what it has found so far, and no error.
	return matches, ctx.Err()
}

// windows returns, for each rule, the text around its keywords. Those of one rule do not overlap.
func (f *finder) windows(fileName string, text []byte, step span) []window {
	var windows []window
	latest := map[*rule]int{}
	f.index.visit(text, step, func(r *rule, keyword span) {
		i, seen := latest[r]
		if seen && i < 0 {
			return
		}
		if !seen && r.appliesTo != nil && !r.appliesTo(fileName) {
			latest[r] = -1
			return
		}
		around := keyword.widen(text, r.reach)
		if seen && around.start <= windows[i].end {
			windows[i].end = max(windows[i].end, around.end)
			return
		}
		latest[r] = len(windows)
		windows = append(windows, window{r, around})
	})
	return windows
}

func mergeNear(spans []span, gap int) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, s := range spans {
		last := len(merged) - 1
		if last >= 0 && s.start <= merged[last].end+gap {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// confirm returns the secrets that betterleaks finds within a span. It is given the
// file's name without its directories, since it exempts some directories by itself.
func (f *finder) confirm(ctx context.Context, fileName string, text []byte, candidate span) []match {
	around := candidate.widen(text, surroundings)
	fragment := sources.Fragment{Raw: string(text[around.start:around.end])}
	fragment.SetAttr(sources.AttrPath, fileName)
	inside := fragment.Raw[candidate.start-around.start:]
	var matches []match
	//nolint:staticcheck // What replaces DetectContext takes either no context, or no single text.
	for _, finding := range f.detector.DetectContext(ctx, fragment) {
		offset := strings.Index(inside, finding.Secret)
		if offset >= 0 && candidate.start+offset < candidate.end {
			matches = append(matches, match{rule: finding.RuleID, start: candidate.start + offset, values: valuesOf(finding)})
		}
	}
	return matches
}

func valuesOf(finding report.Finding) []string {
	values := []string{finding.Secret}
	for _, set := range finding.ComponentSets {
		for _, part := range set.Components {
			if !part.Optional && !slices.Contains(values, part.Secret) {
				values = append(values, part.Secret)
			}
		}
	}
	return values
}

// lineCounter gives the lines of offsets that come nearly in order, without counting from the start each time.
type lineCounter struct {
	text             []byte
	offset, newlines int
}

func (c *lineCounter) at(offset int) int {
	newline := []byte("\n")
	if offset >= c.offset {
		c.newlines += bytes.Count(c.text[c.offset:offset], newline)
	} else {
		c.newlines -= bytes.Count(c.text[offset:c.offset], newline)
	}
	c.offset = offset
	return c.newlines + 1
}
