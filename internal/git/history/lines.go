package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// hunk replaces the lines from start up to end of a text.
type hunk struct {
	start, end int
	lines      []string
}

func splitLines(text string) []string { return slices.Collect(strings.Lines(text)) }

// diffLines returns the hunks that turn before into after, in order. The diff is anchored on
// unique lines, so it takes O(n log n) time on any input, and its result depends on no clock.
func diffLines(before, after string) []hunk {
	const headerLines = 3
	listed := strings.SplitAfter(string(diff.Diff("", []byte(before), "", []byte(after))), "\n")
	var coarse []hunk
	afterLines := splitLines(after)
	oldLine, newLine := 0, 0
	for _, line := range listed[min(headerLines, len(listed)):] {
		switch {
		case strings.HasPrefix(line, "@@"):
			oldLine, newLine = parseHunkHeader(line)
		case strings.HasPrefix(line, " "):
			oldLine++
			newLine++
		case strings.HasPrefix(line, "-"):
			coarse = extend(coarse, hunk{start: oldLine, end: oldLine + 1})
			oldLine++
		case strings.HasPrefix(line, "+"):
			coarse = extend(coarse, hunk{start: oldLine, end: oldLine, lines: []string{afterLines[newLine]}})
			newLine++
		}
	}
	var hunks []hunk
	beforeLines := splitLines(before)
	for _, h := range coarse {
		hunks = append(hunks, refine(beforeLines, h)...)
	}
	return hunks
}

// parseHunkHeader returns where a hunk starts on both sides, from 0. Only an empty file has a hunk with no lines.
func parseHunkHeader(header string) (oldLine, newLine int) {
	var count int
	_, _ = fmt.Sscanf(header, "@@ -%d,%d +%d", &oldLine, &count, &newLine)
	return max(0, oldLine-1), max(0, newLine-1)
}

// extend adds a hunk to a list, as a part of the last one if they meet.
func extend(hunks []hunk, next hunk) []hunk {
	if len(hunks) == 0 || hunks[len(hunks)-1].end != next.start {
		return append(hunks, next)
	}
	last := &hunks[len(hunks)-1]
	last.end = next.end
	last.lines = append(last.lines, next.lines...)
	return hunks
}

// refine splits a hunk at the lines that it keeps, which were no anchors because they repeat.
func refine(before []string, coarse hunk) []hunk {
	const maxLines = 4000 // this diff takes quadratic time
	removed := before[coarse.start:coarse.end]
	if len(removed) == 0 || len(coarse.lines) == 0 || len(removed)+len(coarse.lines) > maxLines {
		return []hunk{coarse}
	}
	numbers := map[string]rune{}
	number := func(lines []string) []rune {
		numbered := make([]rune, len(lines))
		for i, line := range lines {
			if numbers[line] == 0 {
				numbers[line] = rune(len(numbers) + 1)
			}
			numbered[i] = numbers[line]
		}
		return numbered
	}
	differ := diffmatchpatch.New()
	differ.DiffTimeout = 0
	var hunks []hunk
	at := coarse.start
	added := coarse.lines
	for _, piece := range differ.DiffMainRunes(number(removed), number(added), false) {
		count := utf8.RuneCountInString(piece.Text)
		switch piece.Type {
		case diffmatchpatch.DiffEqual:
			at += count
			added = added[count:]
		case diffmatchpatch.DiffDelete:
			hunks = extend(hunks, hunk{start: at, end: at + count})
			at += count
		case diffmatchpatch.DiffInsert:
			hunks = extend(hunks, hunk{start: at, end: at, lines: slices.Clone(added[:count])})
			added = added[count:]
		}
	}
	return hunks
}

// apply returns the lines from start up to end, with the hunks made. All of them lie there.
func apply(lines []string, start, end int, hunks []hunk) []string {
	var out []string
	for _, h := range hunks {
		out = append(out, lines[start:max(start, h.start)]...)
		out = append(out, h.lines...)
		start = max(start, h.end)
	}
	return append(out, lines[start:end]...)
}

// ReplaceAdded returns after, with each run of lines that before lacks passed through replace.
func ReplaceAdded(before, after string, replace func(string) (string, error)) (string, error) {
	hunks := diffLines(before, after)
	for i, h := range hunks {
		replaced, err := replace(strings.Join(h.lines, ""))
		if err != nil {
			return "", err
		}
		hunks[i].lines = []string{replaced}
	}
	lines := splitLines(before)
	return strings.Join(apply(lines, 0, len(lines), hunks), ""), nil
}

// LineChange is the lines that a change takes out of files and puts into them, each
// with one file's path. A file that is no text counts as one line.
type LineChange struct{ Removed, Added map[string]string }

// Size counts the lines.
func (c LineChange) Size() int { return len(c.Removed) + len(c.Added) }

// ChangedLines compares two trees, with no regard to the order or the number of equal lines.
func (g *Graph) ChangedLines(ctx context.Context, from, to oid.ID) (LineChange, error) {
	result := LineChange{Removed: map[string]string{}, Added: map[string]string{}}
	changes, err := g.changes(ctx, from, to)
	if err != nil {
		return result, err
	}
	for _, c := range changes {
		before, beforeErr := g.lineSet(c.from)
		after, afterErr := g.lineSet(c.to)
		if err := errors.Join(beforeErr, afterErr, ctx.Err()); err != nil {
			return result, err
		}
		for line := range before {
			if !after[line] {
				result.Removed[line] = c.path
			}
		}
		for line := range after {
			if !before[line] {
				result.Added[line] = c.path
			}
		}
	}
	return result, nil
}

// WithLinesOf returns a tree with those of another tree's lines that are listed, as in a [LineChange].
// It removes only the lines that they replace.
func (g *Graph) WithLinesOf(ctx context.Context, tree, other oid.ID, listed map[string]string) (oid.ID, error) {
	changes, err := g.changes(ctx, tree, other)
	if err != nil {
		return tree, err
	}
	isListed := func(line string) bool { return listed[strings.TrimSpace(line)] != "" }
	edits := fileEdits{}
	for _, c := range changes {
		texts, areText, err := g.texts(c.from, c.to)
		if err != nil {
			return tree, err
		}
		if !areText {
			if isListed(c.to.id.String()) {
				edits[c.path] = c.to
			}
			continue
		}
		var added []hunk
		for _, h := range diffLines(texts[0], texts[1]) {
			if lines := lists.Filter(h.lines, isListed); lines != nil {
				added = append(added, hunk{start: h.start, end: h.end, lines: lines})
			}
		}
		if added == nil {
			continue
		}
		lines := splitLines(texts[0])
		id, err := g.Put(plumbing.BlobObject, []byte(strings.Join(apply(lines, 0, len(lines), added), "")))
		if err != nil {
			return tree, err
		}
		edits[c.path] = entry{c.to.mode, id}
	}
	return g.editRoot(ctx, tree, edits)
}

func (g *Graph) lineSet(file entry) (map[string]bool, error) {
	if file == (entry{}) {
		return nil, nil
	}
	text, isText, err := g.text(file)
	if !isText {
		return map[string]bool{file.id.String(): true}, err
	}
	lines := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		lines[strings.TrimSpace(line)] = true
	}
	delete(lines, "")
	return lines, nil
}

// HaveLinesInCommon reports whether two commits add or remove the same line, in whichever files.
// Where in doubt, it says yes.
func (g *Graph) HaveLinesInCommon(ctx context.Context, a, b policy.Links) (bool, error) {
	var changes [2]LineChange
	for i, commit := range []policy.Links{a, b} {
		before, err := g.TreeOf(firstParent(commit))
		if err != nil {
			return false, err
		}
		changes[i], err = g.ChangedLines(ctx, before, commit.Tree)
		if errors.Is(err, ErrTooLarge) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	addSame := haveKeyInCommon(changes[0].Added, changes[1].Added)
	removeSame := haveKeyInCommon(changes[0].Removed, changes[1].Removed)
	return addSame || removeSame, nil
}

func haveKeyInCommon(a, b map[string]string) bool {
	for key := range a {
		if _, found := b[key]; found {
			return true
		}
	}
	return false
}
