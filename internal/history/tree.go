package history

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

// entry is one line of a tree. A push reads each new tree whole, so entries are
// cut from the object's bytes and never copied.
type entry struct {
	mode filemode.FileMode
	id   oid.ID
}

// kind is the type of the object that the entry names. A gitlink names a commit
// of another repository.
func (e entry) kind() plumbing.ObjectType {
	switch e.mode &^ 0o7777 {
	case filemode.Dir:
		return plumbing.TreeObject
	case filemode.Regular &^ 0o7777, filemode.Symlink:
		return plumbing.BlobObject
	case filemode.Submodule:
		return plumbing.CommitObject
	}
	return plumbing.InvalidObject
}

// cutEntry returns a tree's first entry and the rest of it.
func cutEntry(tree []byte) (e entry, name, rest []byte, ok bool) {
	at := 0
	for ; at < min(len(tree), 7) && '0' <= tree[at] && tree[at] <= '7'; at++ {
		e.mode = e.mode<<3 | filemode.FileMode(tree[at]-'0')
	}
	end := bytes.IndexByte(tree, 0)
	if end <= at+1 || tree[at] != ' ' || len(tree) < end+1+len(e.id) || e.kind() == plumbing.InvalidObject {
		return entry{}, nil, nil, false
	}
	e.id = oid.ID(tree[end+1:])
	return e, tree[at+1 : end], tree[end+1+len(e.id):], true
}

// largeTrees bounds the bytes of large trees that all walks hold at once. A delta
// of a few bytes makes a tree of any size.
var largeTrees = semaphore.NewWeighted(largeTreeBudget)

const largeTree, largeTreeBudget = 256 << 10, 32 << 20

// scan visits a tree's entries from a byte offset until visit has had enough, and
// returns the offset of the next, or 0 at the end. visit must read no other tree.
func (g *Graph) scan(ctx context.Context, id oid.ID, from int, visit func(e entry, name []byte) (enough bool, err error)) (next int, err error) {
	_, size, err := g.stat(id)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	if size = min(size, largeTreeBudget); size > largeTree {
		if err := largeTrees.Acquire(ctx, size); err != nil {
			return 0, err
		}
		defer largeTrees.Release(size)
	}
	tree, err := g.read(id, plumbing.TreeObject)
	if err != nil {
		return 0, err
	}
	for rest, enough := tree[from:], false; len(rest) > 0 && err == nil; {
		if enough {
			return len(tree) - len(rest), nil
		}
		e, name, after, ok := cutEntry(rest)
		if rest = after; !ok {
			return 0, fmt.Errorf("%w: tree %s has an entry that git would not write", packfile.ErrMalformed, id)
		}
		enough, err = visit(e, name)
	}
	return 0, err
}

// treeSize is what a tree expands to in a checkout. A few objects that name
// each other many times can expand to billions of paths.
type treeSize struct {
	entries int64
	depth   int
}

func (s *treeSize) add(sub treeSize) {
	const saturated = 1 << 61
	s.entries, s.depth = min(s.entries+1+sub.entries, saturated), max(s.depth, sub.depth+1)
}

// atOnce bounds the entries that a walk holds for each level of a tree.
const atOnce = 256

// measure sums a tree. look gives an entry's size if that takes no reading, and
// descend gives the other subtrees'. The tree's bytes are let go before each
// descent, or a walk would hold every tree above it.
func (g *Graph) measure(ctx context.Context, id oid.ID, look func(entry) (treeSize, bool, error), descend func(oid.ID) (treeSize, error)) (size treeSize, err error) {
	for from := 0; ; {
		var below []oid.ID
		from, err = g.scan(ctx, id, from, func(e entry, _ []byte) (bool, error) {
			sub, known, err := look(e)
			if known {
				size.add(sub)
			} else {
				below = append(below, e.id)
			}
			return len(below) == atOnce, err
		})
		for i := 0; i < len(below) && err == nil; i++ {
			var sub treeSize
			sub, err = descend(below[i])
			size.add(sub)
		}
		if err != nil || from == 0 {
			return size, err
		}
	}
}

func (g *Graph) knownTreeSize(id oid.ID) (treeSize, bool) {
	g.treeMu.RLock()
	defer g.treeMu.RUnlock()
	size, known := g.trees[id]
	return size, known
}

// mirrorTreeSize measures a tree of the mirror, looking at most room levels
// down. Mirrored trees count too, or a bomb could be built a level per push.
func (g *Graph) mirrorTreeSize(ctx context.Context, id oid.ID, room int) (treeSize, error) {
	if size, known := g.knownTreeSize(id); known {
		return size, nil
	} else if room < 0 {
		return treeSize{}, errTooDeep
	}
	size, err := g.measure(ctx, id, func(e entry) (size treeSize, known bool, _ error) {
		if known = e.kind() != plumbing.TreeObject; !known {
			size, known = g.knownTreeSize(e.id)
		}
		return size, known, nil
	}, func(sub oid.ID) (treeSize, error) { return g.mirrorTreeSize(ctx, sub, room-1) })
	if err != nil {
		return treeSize{}, err
	}
	const mostRemembered = 1 << 19
	g.treeMu.Lock()
	defer g.treeMu.Unlock()
	if len(g.trees) == mostRemembered {
		clear(g.trees)
	}
	g.trees[id] = size
	return size, nil
}
