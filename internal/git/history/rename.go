package history

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// findRename returns the file that a side adds in place of one that it removes. As in git,
// half of it must be the same: https://github.com/git/git/blob/v2.39.5/diffcore-rename.c
func (g *Graph) findRename(removed change, side []change) (best change, found bool, err error) {
	const maxCompared = 200
	var sameName, others []change
	for _, c := range side {
		switch {
		case c.from != entry{}:
		case path.Base(c.path) == path.Base(removed.path):
			sameName = append(sameName, c)
		default:
			others = append(others, c)
		}
	}
	added := slices.Concat(sameName, others)
	if i := slices.IndexFunc(added, func(c change) bool { return c.to.id == removed.from.id }); i >= 0 {
		return added[i], true, nil
	}
	before, isText, err := g.text(removed.from)
	if err != nil {
		return best, false, err
	}
	if !isText {
		return best, false, nil
	}
	bestShare := 0.0
	for _, c := range added[:min(len(added), maxCompared)] {
		after, _, err := g.text(c.to)
		if err != nil {
			return best, false, err
		}
		if share := similarity(before, after); share > bestShare {
			best = c
			bestShare = share
		}
	}
	return best, bestShare >= 0.5, nil
}

// similarity returns how much of the larger text is in lines that both have.
func similarity(a, b []byte) float64 {
	count := map[string]int{}
	for line := range bytes.Lines(a) {
		count[string(line)]++
	}
	shared := 0
	for line := range bytes.Lines(b) {
		if count[string(line)] > 0 {
			count[string(line)]--
			shared += len(line)
		}
	}
	return float64(shared) / float64(max(1, len(a), len(b)))
}

// AsMergedIn returns a tree moved into the directory where a merge has put its files, as
// `git subtree` does. before and after are the trees of the merge's first parent and of the merge.
func (g *Graph) AsMergedIn(ctx context.Context, tree, before, after oid.ID) (oid.ID, error) {
	files, err := g.changes(ctx, oid.ID{}, tree)
	if err != nil {
		return tree, err
	}
	brought, err := g.changes(ctx, before, after)
	if err != nil {
		return tree, err
	}
	byName := map[string][]string{}
	for _, c := range brought {
		byName[path.Base(c.path)] = append(byName[path.Base(c.path)], c.path)
	}
	votes := map[string]int{}
	best := ""
	for _, file := range files {
		for _, name := range byName[path.Base(file.path)] {
			folder, found := strings.CutSuffix(name, file.path)
			if found {
				votes[folder]++
			}
			if found && votes[folder] > votes[best] {
				best = folder
			}
		}
	}
	moved := fileEdits{}
	for _, file := range files {
		moved[best+file.path] = file.to
	}
	return g.editRoot(ctx, oid.ID{}, moved)
}

// RenamesTo reports whether a commit moves a file to a path.
func (g *Graph) RenamesTo(ctx context.Context, commit policy.Links, name string) (bool, error) {
	before, err := g.TreeOf(firstParent(commit))
	if err != nil {
		return false, err
	}
	changes, err := g.changes(ctx, before, commit.Tree)
	if err != nil {
		return false, err
	}
	target := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.path != name })
	for _, c := range changes {
		if c.to != (entry{}) {
			continue
		}
		_, found, err := g.findRename(c, target)
		if err != nil {
			return false, err
		}
		if found {
			return true, nil
		}
	}
	return false, nil
}
