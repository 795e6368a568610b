package history

import (
	"cmp"
	"slices"
	"strings"
)

// textMerge is a three-way merge of one file. As in git, changes conflict if they overlap
// or touch: https://github.com/git/git/blob/v2.39.5/xdiff/xmerge.c
type textMerge struct {
	base         []string
	ours, theirs []hunk
}

func newTextMerge(base, ours, theirs string) textMerge {
	return textMerge{splitLines(base), diffLines(base, ours), diffLines(base, theirs)}
}

// piece is a stretch of a merged file.
type piece struct {
	lines    []string // in a conflict: those that either side adds, and none that either removes
	conflict bool
	absorbed bool // both sides make this very change
	// extended is their side of a conflict, if it has every line of ours.
	extended []string
}

// reach is the lines of the base that a hunk can be said to change.
type reach struct {
	hunk
	from, to int
	isOurs   bool
}

// pieces merges the file. With sliding, a hunk also touches the places where another diff might have put it.
func (m textMerge) pieces(sliding bool) []piece {
	var reaches []reach
	for i, h := range slices.Concat(m.ours, m.theirs) {
		r := reach{hunk: h, from: h.start, to: h.end, isOurs: i < len(m.ours)}
		if sliding {
			r.from, r.to = m.slide(h)
		}
		reaches = append(reaches, r)
	}
	slices.SortStableFunc(reaches, func(a, b reach) int { return cmp.Compare(a.from, b.from) })
	var pieces []piece
	done := 0
	for len(reaches) > 0 {
		from, to := reaches[0].from, reaches[0].to
		count := 1
		for count < len(reaches) && reaches[count].from <= to {
			to = max(to, reaches[count].to)
			count++
		}
		pieces = append(pieces, piece{lines: m.base[done:from]}, m.region(from, to, reaches[:count]))
		done = to
		reaches = reaches[count:]
	}
	return append(pieces, piece{lines: m.base[done:]})
}

// slide returns how far lines that are only added, or only removed, could move with the same result.
func (m textMerge) slide(h hunk) (from, to int) {
	const maxSlide = 10
	block := h.lines
	if len(block) == 0 {
		block = m.base[h.start:h.end]
	} else if h.end > h.start {
		return h.start, h.end
	}
	up, down := 0, 0
	for up < min(maxSlide, h.start) && m.base[h.start-1-up] == block[len(block)-1-up%len(block)] {
		up++
	}
	for down < min(maxSlide, len(m.base)-h.end) && m.base[h.end+down] == block[down%len(block)] {
		down++
	}
	return h.start - up, h.end + down
}

func (m textMerge) region(from, to int, reaches []reach) piece {
	slices.SortStableFunc(reaches, func(a, b reach) int { return cmp.Compare(a.start, b.start) })
	var ours, theirs, both []hunk
	for _, r := range reaches {
		both = append(both, r.hunk)
		if r.isOurs {
			ours = append(ours, r.hunk)
		} else {
			theirs = append(theirs, r.hunk)
		}
	}
	merged := piece{lines: apply(m.base, from, to, both)}
	if len(ours) == 0 || len(theirs) == 0 {
		return merged
	}
	ourLines := apply(m.base, from, to, ours)
	theirLines := apply(m.base, from, to, theirs)
	if slices.Equal(ourLines, theirLines) {
		return piece{lines: ourLines, absorbed: true}
	}
	merged.conflict = true
	for i, line := range merged.lines[:max(0, len(merged.lines)-1)] {
		merged.lines[i] = strings.TrimSuffix(line, "\n") + "\n" // it may have been the last of its file
	}
	if len(ourLines) > 0 && isSubsequence(ourLines, theirLines) {
		merged.extended = theirLines
	}
	return merged
}

func isSubsequence(some, all []string) bool {
	for _, line := range all {
		if len(some) > 0 && some[0] == line {
			some = some[1:]
		}
	}
	return len(some) == 0
}

func join(pieces []piece) string {
	var text strings.Builder
	for _, p := range pieces {
		for _, line := range p.lines {
			text.WriteString(line)
		}
	}
	return text.String()
}

func hasConflict(pieces []piece) bool {
	return slices.ContainsFunc(pieces, func(p piece) bool { return p.conflict })
}

// resolves reports whether a text is the merged file, with any lines in place of each conflict.
func resolves(text string, pieces []piece) bool {
	var fixed []string // what stands before, between and after the conflicts
	start := 0
	for i, p := range pieces {
		if p.conflict {
			fixed = append(fixed, join(pieces[start:i]))
			start = i + 1
		}
	}
	last := join(pieces[start:])
	if len(fixed) == 0 {
		return text == last
	}
	// With a newline before it, each search below finds only whole lines.
	rest, ok := strings.CutPrefix("\n"+text, strings.TrimSuffix("\n"+fixed[0], "\n"))
	if !ok || !strings.HasPrefix(rest, "\n") {
		return false
	}
	for _, between := range fixed[1:] {
		at := strings.Index(rest, "\n"+between)
		if at < 0 {
			return false
		}
		rest = rest[at+len(between):]
	}
	return last == "" || strings.HasSuffix(rest, "\n"+last)
}

// resolveAs returns the merged file, with each conflict as the text has it and no other change of the text's.
func resolveAs(text string, pieces []piece) string {
	merged := join(pieces)
	var conflicts []hunk
	line := 0
	for _, p := range pieces {
		if p.conflict {
			conflicts = append(conflicts, hunk{start: line, end: line + len(p.lines)})
		}
		line += len(p.lines)
	}
	var inside []hunk
	for _, h := range diffLines(merged, text) {
		for len(conflicts) > 0 && conflicts[0].end < h.end {
			conflicts = conflicts[1:]
		}
		if len(conflicts) > 0 && conflicts[0].start <= h.start {
			inside = append(inside, h)
		}
	}
	lines := splitLines(merged)
	return strings.Join(apply(lines, 0, len(lines), inside), "")
}
