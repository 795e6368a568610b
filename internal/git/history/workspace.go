package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

// maxMadeBytes bounds the objects that one workspace holds in memory.
const maxMadeBytes = 128 << 20

// workspace is what one request adds to a graph.
type workspace struct {
	under     *Graph
	made      map[oid.ID]packfile.Entry
	madeBytes int
	borrowed  []*packfile.Pack
}

// Workspace returns a graph in which merges can make objects, which stay in memory.
// It is for one goroutine. A graph that is one already returns itself.
func (g *Graph) Workspace() *Graph {
	if g.workspace != nil {
		return g
	}
	overlay := g.With(g.pack)
	overlay.mirror = g.mirror
	overlay.workspace = &workspace{under: g, made: map[oid.ID]packfile.Entry{}}
	return overlay
}

// Borrow lets a workspace read a pack from elsewhere. Its history need not be
// whole, so [Graph.Has] and the walks do not see it.
func (g *Graph) Borrow(pack *packfile.Pack) {
	g.workspace.borrowed = append(g.workspace.borrowed, pack)
}

// CanRead is [Graph.Has], and also counts borrowed packs.
func (g *Graph) CanRead(id oid.ID) bool { return g.Has(id) || g.lender(id) != nil }

// lender returns the borrowed pack that has an object, or nil.
func (g *Graph) lender(id oid.ID) *packfile.Pack {
	if g.workspace == nil {
		return nil
	}
	for _, pack := range g.workspace.borrowed {
		if _, ok := pack.Lookup(id); ok {
			return pack
		}
	}
	return nil
}

func (g *Graph) madeObject(id oid.ID) (packfile.Entry, bool) {
	if g.workspace == nil {
		return packfile.Entry{}, false
	}
	object, ok := g.workspace.made[id]
	return object, ok
}

// Put adds an object to a workspace, and returns its id.
func (g *Graph) Put(kind plumbing.ObjectType, content []byte) (oid.ID, error) {
	id := oid.Sum(kind, content)
	if g.Has(id) {
		return id, nil
	}
	g.workspace.madeBytes += len(content)
	if g.workspace.madeBytes > maxMadeBytes {
		return id, ErrTooLarge
	}
	g.workspace.made[id] = packfile.Entry{Type: kind, Content: content}
	return id, nil
}

// fileEdits are the files to put into a tree, by path. The zero entry removes one.
type fileEdits map[string]entry

// edit returns the tree with the edits made. The zero id is no tree, in and out.
// Where a file and a directory get one name, the edit wins.
func (g *Graph) edit(ctx context.Context, tree oid.ID, changes fileEdits) (oid.ID, error) {
	if len(changes) == 0 {
		return tree, nil
	}
	byName, err := g.entries(ctx, tree)
	if err != nil {
		return tree, err
	}
	beneath := map[string]fileEdits{}
	for path, file := range changes {
		name, rest, isNested := strings.Cut(path, "/")
		_, subtree := splitEntry(byName[name])
		switch {
		case isNested && beneath[name] == nil:
			beneath[name] = fileEdits{rest: file}
		case isNested:
			beneath[name][rest] = file
		case file != entry{} || subtree.IsZero():
			byName[name] = file
		}
	}
	for name, nested := range beneath {
		file, subtree := splitEntry(byName[name])
		subtree, err := g.edit(ctx, subtree, nested)
		if err != nil {
			return tree, err
		}
		byName[name] = file
		if !subtree.IsZero() {
			byName[name] = entry{filemode.Dir, subtree}
		}
	}
	maps.DeleteFunc(byName, func(_ string, e entry) bool { return e == entry{} })
	if len(byName) == 0 {
		return oid.ID{}, nil
	}
	return g.Put(plumbing.TreeObject, encodeTree(byName))
}

// encodeTree writes entries in git's order, in which a directory's name ends in a slash.
func encodeTree(byName map[string]entry) []byte {
	var keys []string
	for name, e := range byName {
		if e.kind() == plumbing.TreeObject {
			name += "/"
		}
		keys = append(keys, name)
	}
	slices.Sort(keys)
	var tree []byte
	for _, key := range keys {
		name := strings.TrimSuffix(key, "/")
		e := byName[name]
		tree = append(fmt.Appendf(tree, "%o %s\x00", uint32(e.mode), name), e.id[:]...)
	}
	return tree
}

// editRoot is edit for a commit's tree, which is an object even when it is empty.
func (g *Graph) editRoot(ctx context.Context, tree oid.ID, changes fileEdits) (oid.ID, error) {
	tree, err := g.edit(ctx, tree, changes)
	if err != nil {
		return tree, err
	}
	if tree.IsZero() {
		return g.Put(plumbing.TreeObject, nil)
	}
	return tree, nil
}

// WithFileOf returns the tree with the file that another tree has at a path, or without one if that has none.
func (g *Graph) WithFileOf(ctx context.Context, tree oid.ID, path string, other oid.ID) (oid.ID, error) {
	found, err := g.fileAt(ctx, other, strings.Split(path, "/"))
	if err != nil {
		return tree, err
	}
	file, _ := splitEntry(found)
	return g.editRoot(ctx, tree, fileEdits{path: file})
}

// WithContent returns the tree with other content in one of its files.
func (g *Graph) WithContent(ctx context.Context, tree oid.ID, path string, content []byte) (oid.ID, error) {
	file, err := g.fileAt(ctx, tree, strings.Split(path, "/"))
	if err != nil {
		return tree, err
	}
	file.id, err = g.Put(plumbing.BlobObject, content)
	if err != nil {
		return tree, err
	}
	return g.editRoot(ctx, tree, fileEdits{path: file})
}

// Made returns the commits that a workspace has made beneath the tip, with the trees and files that they
// bring, and the other commits that they stand on. It leaves out what the pushed pack has, and the
// mirror's large files, which a fetch of those commits gets.
func (g *Graph) Made(ctx context.Context, tip oid.ID) (objects []packfile.Entry, beneath []oid.ID, err error) {
	c := &collector{graph: g, seen: map[oid.ID]bool{}}
	for queue := []oid.ID{tip}; len(queue) > 0; queue = queue[1:] {
		if c.seen[queue[0]] {
			continue
		}
		c.seen[queue[0]] = true
		object, isMade := g.madeObject(queue[0])
		if !isMade {
			beneath = append(beneath, queue[0])
			continue
		}
		c.objects = append(c.objects, object)
		links, err := parseLinks(queue[0], object.Content)
		if err != nil {
			return nil, nil, err
		}
		before, err := g.TreeOf(firstParent(links))
		if err != nil {
			return nil, nil, err
		}
		if err := c.add(ctx, entry{filemode.Dir, before}, entry{filemode.Dir, links.Tree}); err != nil {
			return nil, nil, err
		}
		queue = append(queue, links.Parents...)
	}
	return c.objects, beneath, nil
}

type collector struct {
	graph   *Graph
	objects []packfile.Entry
	bytes   int64
	seen    map[oid.ID]bool
}

// add collects what a tree or a file has that the one before it had not.
func (c *collector) add(ctx context.Context, before, after entry) error {
	g := c.graph
	if before.id == after.id || after.kind() == plumbing.CommitObject || c.seen[after.id] || g.packed(after.id) {
		return nil
	}
	c.seen[after.id] = true
	size, err := g.Size(after.id)
	if err != nil {
		return err
	}
	if g.store.Has(after.id) && size > maxComparedBytes {
		return nil
	}
	c.bytes += size
	if c.bytes > maxMadeBytes {
		return ErrTooLarge
	}
	content, err := g.read(after.id, after.kind())
	if err != nil {
		return err
	}
	c.objects = append(c.objects, packfile.Entry{Type: after.kind(), Content: content})
	if after.kind() != plumbing.TreeObject {
		return nil
	}
	_, beforeTree := splitEntry(before)
	differing, err := (&treeDiff{graph: g}).differingEntries(ctx, "", beforeTree, after.id)
	if err != nil {
		return err
	}
	for _, changed := range differing {
		if changed.to == (entry{}) {
			continue
		}
		if err := c.add(ctx, changed.from, changed.to); err != nil {
			return err
		}
	}
	return nil
}
