package history

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

var errTooDeep = errors.New("trees nest too deeply")

// treeSize is what a tree expands to in a checkout. A few objects that name
// each other many times can expand to billions of paths.
type treeSize struct {
	entries int64
	depth   int
}

// addEntry counts one entry, and all that is below it.
func (s *treeSize) addEntry(below treeSize) {
	const maxEntries = 1 << 61 // so that the sum cannot overflow
	s.entries = min(s.entries+1+below.entries, maxEntries)
	s.depth = max(s.depth, below.depth+1)
}

// measureTree sums a tree's entries. knownSize gives the size of an entry if no
// tree must be read for that, and measureSubtree is called for the others.
//
// The scan stops before it descends, and lets go of the tree's bytes. Otherwise
// a walk would hold in memory every tree between the root and itself.
func (g *Graph) measureTree(
	ctx context.Context, id oid.ID,
	knownSize func(entry) (size treeSize, known bool, err error),
	measureSubtree func(oid.ID) (treeSize, error),
) (treeSize, error) {
	const maxPendingSubtrees = 256
	var total treeSize
	offset := 0
	for {
		var pending []oid.ID
		next, err := g.scan(ctx, id, offset, func(e entry, _ []byte) (stop bool, err error) {
			size, known, err := knownSize(e)
			if err != nil {
				return false, err
			}
			if known {
				total.addEntry(size)
			} else {
				pending = append(pending, e.id)
			}
			return len(pending) == maxPendingSubtrees, nil
		})
		if err != nil {
			return treeSize{}, err
		}
		for _, subtree := range pending {
			size, err := measureSubtree(subtree)
			if err != nil {
				return treeSize{}, err
			}
			total.addEntry(size)
		}
		if next == 0 {
			return total, nil
		}
		offset = next
	}
}

// mirrorTreeSize measures a tree of the mirror, at most maxDepth levels down.
// Such trees count against the limits too, or a bomb could be built one level per push.
func (g *Graph) mirrorTreeSize(ctx context.Context, id oid.ID, maxDepth int) (treeSize, error) {
	if size, ok := g.cachedTreeSize(id); ok {
		return size, nil
	}
	if maxDepth < 0 {
		return treeSize{}, errTooDeep
	}
	knownSize := func(e entry) (treeSize, bool, error) {
		if e.kind() != plumbing.TreeObject {
			return treeSize{}, true, nil
		}
		size, ok := g.cachedTreeSize(e.id)
		return size, ok, nil
	}
	measureSubtree := func(subtree oid.ID) (treeSize, error) { return g.mirrorTreeSize(ctx, subtree, maxDepth-1) }
	size, err := g.measureTree(ctx, id, knownSize, measureSubtree)
	if err != nil {
		return treeSize{}, err
	}
	g.cacheTreeSize(id, size)
	return size, nil
}

func (g *Graph) cachedTreeSize(id oid.ID) (treeSize, bool) {
	g.treeMu.RLock()
	defer g.treeMu.RUnlock()
	size, ok := g.trees[id]
	return size, ok
}

func (g *Graph) cacheTreeSize(id oid.ID, size treeSize) {
	const maxCached = 1 << 19
	g.treeMu.Lock()
	defer g.treeMu.Unlock()
	if len(g.trees) == maxCached {
		clear(g.trees)
	}
	g.trees[id] = size
}
