package history

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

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

func (g *Graph) eachEntry(id oid.ID, visit func(e entry, name []byte) error) error {
	tree, err := g.read(id, plumbing.TreeObject)
	for err == nil && len(tree) > 0 {
		e, name, rest, ok := cutEntry(tree)
		if !ok {
			return fmt.Errorf("%w: tree %s has an entry that git would not write", packfile.ErrMalformed, id)
		}
		tree, err = rest, visit(e, name)
	}
	return err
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

// mirrorTreeSize measures a tree of the mirror, looking at most room levels
// down. Mirrored trees count too, or a bomb could be built a level per push.
func (g *Graph) mirrorTreeSize(ctx context.Context, id oid.ID, room int) (treeSize, error) {
	g.treeMu.RLock()
	size, known := g.trees[id]
	g.treeMu.RUnlock()
	switch {
	case known:
		return size, nil
	case room < 0:
		return treeSize{}, errTooDeep
	case ctx.Err() != nil:
		return treeSize{}, ctx.Err()
	}
	err := g.eachEntry(id, func(e entry, _ []byte) (err error) {
		var sub treeSize
		if e.kind() == plumbing.TreeObject {
			sub, err = g.mirrorTreeSize(ctx, e.id, room-1)
		}
		size.add(sub)
		return err
	})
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
