package history

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// change is one path at which two trees differ. A zero entry is no file.
type change struct {
	path     string
	from, to entry
}

// ErrTooLarge says that two trees differ in too many paths, or in too large a file, to be compared.
var ErrTooLarge = errors.New("the change is too large to compare")

const (
	// maxComparedBytes bounds a file or a tree that is compared line by line.
	maxComparedBytes = 1 << 20
	// maxChangesBytes bounds the memory for a list of changes: about 20,000 paths.
	maxChangesBytes = 2 << 20
	changeOverhead  = 80
)

// changes lists the files, links and gitlinks in which two trees differ, by path. A zero id is no tree.
func (g *Graph) changes(ctx context.Context, before, after oid.ID) ([]change, error) {
	walk := &treeDiff{graph: g}
	err := walk.compare(ctx, "", before, after)
	return walk.changes, err
}

type treeDiff struct {
	graph   *Graph
	changes []change
	bytes   int
}

func (d *treeDiff) compare(ctx context.Context, dir string, before, after oid.ID) error {
	if before == after {
		return nil
	}
	differing, err := d.differingEntries(ctx, dir, before, after)
	if err != nil {
		return err
	}
	for _, c := range differing {
		fromFile, fromTree := splitEntry(c.from)
		toFile, toTree := splitEntry(c.to)
		if fromFile != toFile {
			d.changes = append(d.changes, change{c.path, fromFile, toFile})
		}
		if err := d.compare(ctx, c.path+"/", fromTree, toTree); err != nil {
			return err
		}
	}
	return nil
}

// splitEntry returns the entry as a file, or else as a tree.
func splitEntry(e entry) (file entry, tree oid.ID) {
	if e.kind() == plumbing.TreeObject {
		return entry{}, e.id
	}
	return e, oid.ID{}
}

// differingEntries compares two trees without going into their subtrees.
func (d *treeDiff) differingEntries(ctx context.Context, dir string, before, after oid.ID) ([]change, error) {
	from, err := d.graph.entries(ctx, before)
	if err != nil {
		return nil, err
	}
	to, err := d.graph.entries(ctx, after)
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, side := range []map[string]entry{from, to} {
		for name := range side {
			if from[name] != to[name] {
				names[name] = true
			}
		}
	}
	var differing []change
	for _, name := range slices.Sorted(maps.Keys(names)) {
		d.bytes += len(dir) + len(name) + changeOverhead
		if d.bytes > maxChangesBytes {
			return nil, ErrTooLarge
		}
		differing = append(differing, change{dir + name, from[name], to[name]})
	}
	return differing, nil
}

func (g *Graph) entries(ctx context.Context, tree oid.ID) (map[string]entry, error) {
	if tree.IsZero() {
		return map[string]entry{}, nil
	}
	_, size, err := g.stat(tree)
	if err != nil {
		return nil, err
	}
	if size > maxComparedBytes {
		return nil, ErrTooLarge
	}
	byName := map[string]entry{}
	_, err = g.scan(ctx, tree, 0, func(e entry, name []byte) (bool, error) {
		// With a name twice, or a slash in one, two different trees could have the same paths.
		if _, twice := byName[string(name)]; twice || slices.Contains(name, '/') {
			return false, ErrTooLarge
		}
		byName[string(name)] = e
		return false, nil
	})
	return byName, err
}

// TreeOf returns a commit's tree. The zero id stands for the parent of a root commit.
func (g *Graph) TreeOf(commit oid.ID) (oid.ID, error) {
	if commit.IsZero() {
		return oid.ID{}, nil
	}
	links, err := g.links(commit)
	return links.Tree, err
}

// fileAt returns what a tree has at a path, or the zero entry.
func (g *Graph) fileAt(ctx context.Context, tree oid.ID, path []string) (entry, error) {
	if tree.IsZero() {
		return entry{}, nil
	}
	var found entry
	_, err := g.scan(ctx, tree, 0, func(e entry, name []byte) (stop bool, err error) {
		if string(name) != path[0] {
			return false, nil
		}
		found = e
		return true, nil
	})
	if err != nil {
		return found, err
	}
	if len(path) == 1 {
		return found, nil
	}
	_, subtree := splitEntry(found)
	return g.fileAt(ctx, subtree, path[1:])
}
