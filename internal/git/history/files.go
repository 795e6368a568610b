package history

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// FileChange is a file, link or gitlink that a commit adds, changes or deletes.
type FileChange struct {
	Path string
	// Blob is zero for a deletion or a gitlink. OldBlob is the first parent's, likewise.
	Blob, OldBlob oid.ID
	// IsLink is set if it is a symbolic link or a gitlink, before or after.
	IsLink bool
}

const (
	// batchBytes bounds the memory for the changes that are visited at once: some 100,000 paths.
	batchBytes = 16 << 20
	// maxPendingBytes bounds that for the differing entries of a tree and of those above it.
	maxPendingBytes = 64 << 20
)

// FileChanges visits the paths at which a commit differs from every one of its parents,
// in at least one batch, and in more only if they are very many. It reads only the trees
// that differ. Unlike [Graph.Patch] it never gives up on a strange tree: with entries
// out of order or twice, it lists too much.
func (g *Graph) FileChanges(ctx context.Context, commit policy.Links, visit func([]FileChange) error) error {
	before := make([]oid.ID, max(1, len(commit.Parents)))
	for i, parent := range commit.Parents {
		tree, err := g.TreeOf(parent)
		if err != nil {
			return err
		}
		before[i] = tree
	}
	walk := &fileWalk{graph: g, visit: visit}
	if err := walk.compare(ctx, "", before, commit.Tree); err != nil {
		return err
	}
	return visit(walk.changes)
}

type fileWalk struct {
	graph                      *Graph
	visit                      func([]FileChange) error
	changes                    []FileChange
	changesBytes, pendingBytes int
}

func (w *fileWalk) add(change FileChange) error {
	w.changes = append(w.changes, change)
	w.changesBytes += len(change.Path) + changeOverhead
	if w.changesBytes < batchBytes {
		return nil
	}
	batch := w.changes
	w.changes = nil
	w.changesBytes = 0
	return w.visit(batch)
}

// entryChange is one name that two trees have differently. A subtree's name ends
// in a slash, as in git's order, so a file that becomes a directory is two changes.
type entryChange struct {
	name     string
	from, to entry
}

func (w *fileWalk) compare(ctx context.Context, dir string, before []oid.ID, after oid.ID) error {
	if slices.Contains(before, after) {
		return nil
	}
	pendingAbove := w.pendingBytes
	defer func() { w.pendingBytes = pendingAbove }()
	differing, err := w.diff(ctx, dir, before[0], after)
	if err != nil {
		return err
	}
	var inOthers []map[string]entry // for each further parent, what it has where it differs
	for _, tree := range before[1:] {
		changes, err := w.diff(ctx, dir, tree, after)
		if err != nil {
			return err
		}
		byName := map[string]entry{}
		for _, c := range changes {
			byName[c.name] = c.from
		}
		inOthers = append(inOthers, byName)
	}
	for _, c := range differing {
		from := []oid.ID{c.from.id}
		for _, byName := range inOthers {
			if other, differs := byName[c.name]; differs {
				from = append(from, other.id)
			}
		}
		switch {
		case len(from) < len(before): // some parent has it as the commit does
		case c.from.kind() == plumbing.TreeObject || c.to.kind() == plumbing.TreeObject:
			if err := w.compare(ctx, dir+c.name, from, c.to.id); err != nil {
				return err
			}
		default:
			err := w.add(FileChange{
				Path:    dir + c.name,
				Blob:    c.to.blob(),
				OldBlob: c.from.blob(),
				IsLink:  c.from.isLink() || c.to.isLink(),
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (e entry) blob() oid.ID {
	if e.kind() != plumbing.BlobObject {
		return oid.ID{}
	}
	return e.id
}

func (e entry) isRegular() bool { return e.kind() == plumbing.BlobObject && !e.isLink() }

func (e entry) isLink() bool {
	return e.mode&^0o7777 == filemode.Symlink || e.kind() == plumbing.CommitObject
}

// diff walks two trees side by side, without going into their subtrees.
func (w *fileWalk) diff(ctx context.Context, dir string, before, after oid.ID) ([]entryChange, error) {
	trees, release, err := w.graph.readTrees(ctx, before, after)
	if err != nil {
		return nil, err
	}
	defer release()
	from := &treeCursor{rest: trees[0]}
	to := &treeCursor{rest: trees[1]}
	advanceBoth(from, to)
	var changes []entryChange
	for !from.done || !to.done {
		order := from.compare(to)
		if order == 0 && from.entry == to.entry {
			advanceBoth(from, to)
			continue
		}
		var change entryChange
		if order <= 0 {
			change = entryChange{name: string(from.name), from: from.entry}
			from.advance()
		}
		if order >= 0 {
			change.name = string(to.name)
			change.to = to.entry
			to.advance()
		}
		w.pendingBytes += len(dir) + len(change.name) + changeOverhead
		if w.pendingBytes > maxPendingBytes {
			return nil, &policy.Refusal{
				Code:   policy.LimitExceeded,
				Reason: "one commit changes more entries of one directory than the door can hold, about 500,000",
				Hints:  []string{"split it into several commits"},
			}
		}
		changes = append(changes, change)
	}
	if from.malformed || to.malformed {
		return nil, fmt.Errorf("%w: tree %s or %s has an entry that git would not write",
			packfile.ErrMalformed, before, after)
	}
	return changes, nil
}

// readTrees reads trees under one share of the budget. A zero id gives an empty tree.
func (g *Graph) readTrees(ctx context.Context, ids ...oid.ID) (trees [][]byte, release func(), err error) {
	var share int64
	for _, id := range ids {
		size, err := g.Size(id)
		if err != nil {
			return nil, nil, err
		}
		if size > largeTreeBytes {
			share = min(share+size, treeBudgetBytes)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	release = func() {}
	if share > 0 {
		if err := g.treeBudget.bytes.Acquire(ctx, share); err != nil {
			return nil, nil, err
		}
		release = func() { g.treeBudget.bytes.Release(share) }
	}
	trees = make([][]byte, len(ids))
	for i, id := range ids {
		if id.IsZero() {
			continue
		}
		trees[i], err = g.read(id, plumbing.TreeObject)
		if err != nil {
			release()
			return nil, nil, err
		}
	}
	return trees, release, nil
}

type treeCursor struct {
	entry           entry
	name            []byte // with a slash after a subtree's
	rest            []byte
	done, malformed bool
}

func (c *treeCursor) advance() {
	e, name, rest, ok := cutEntry(c.rest)
	if !ok {
		c.done = true
		c.malformed = len(c.rest) > 0
		return
	}
	c.entry = e
	c.rest = rest
	c.name = append(c.name[:0], name...)
	if e.kind() == plumbing.TreeObject {
		c.name = append(c.name, '/')
	} else if name[len(name)-1] == '/' {
		c.done = true // it could be taken for a subtree
		c.malformed = true
	}
}

// advanceBoth also passes over the entries that come next in both trees, which is most of them.
func advanceBoth(a, b *treeCursor) {
	for {
		nameEnd := bytes.IndexByte(a.rest, 0)
		end := nameEnd + 1 + len(oid.ID{})
		if nameEnd < 0 || end > len(a.rest) || !bytes.HasPrefix(b.rest, a.rest[:end]) {
			break
		}
		a.rest = a.rest[end:]
		b.rest = b.rest[end:]
	}
	a.advance()
	b.advance()
}

func (c *treeCursor) compare(other *treeCursor) int {
	switch {
	case c.done:
		return 1
	case other.done:
		return -1
	}
	return bytes.Compare(c.name, other.name)
}

// Size returns an object's size in bytes, and 0 for the zero id.
func (g *Graph) Size(id oid.ID) (int64, error) {
	if id.IsZero() {
		return 0, nil
	}
	_, size, err := g.stat(id)
	return size, err
}

// Blob returns a file's content, which must not be changed. Ask for its size first.
func (g *Graph) Blob(id oid.ID) ([]byte, error) { return g.read(id, plumbing.BlobObject) }

// BlobIn returns the blob that a commit has at a path, or zero.
func (g *Graph) BlobIn(ctx context.Context, commit oid.ID, path string) (oid.ID, error) {
	file, err := g.fileIn(ctx, commit, path)
	return file.blob(), err
}

// Undone lists the changes of a merge's parents that the merge throws away, among those
// that matter. It has each such path as another parent does, so FileChanges leaves it
// out. Without this, a merge with any old commit could revert or delete any file.
func (g *Graph) Undone(ctx context.Context, merge policy.Links, matters func(FileChange) bool) ([]FileChange, error) {
	var undone []FileChange
	for i, parent := range merge.Parents {
		var changes []FileChange
		keep := func(batch []FileChange) error {
			changes = append(changes, slices.DeleteFunc(batch, func(c FileChange) bool { return !matters(c) })...)
			if len(changes) > maxPendingBytes/1024 {
				return &policy.Refusal{
					Code:   policy.LimitExceeded,
					Reason: "a merge differs from a parent in more protected paths than the door can look through",
					Hints:  []string{"rebase the branch instead"},
				}
			}
			return nil
		}
		err := g.FileChanges(ctx, policy.Links{Tree: merge.Tree, Parents: []oid.ID{parent}}, keep)
		if err != nil {
			return nil, err
		}
		if len(changes) == 0 {
			continue
		}
		base, err := g.MergeBase(ctx, parent, slices.Delete(slices.Clone(merge.Parents), i, i+1))
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			inBase, err := g.fileIn(ctx, base, change.Path)
			if err != nil {
				return nil, err
			}
			found, err := g.fileAt(ctx, merge.Tree, strings.Split(change.Path, "/"))
			if err != nil {
				return nil, err
			}
			if inMerge, _ := splitEntry(found); inMerge == inBase {
				undone = append(undone, change)
			}
		}
	}
	return undone, nil
}

// MergeBase returns the newest commit that the tip and one of the others both reach, or zero.
func (g *Graph) MergeBase(ctx context.Context, tip oid.ID, others []oid.ID) (oid.ID, error) {
	ids, err := g.Difference(ctx, []oid.ID{tip}, others...)
	if err != nil {
		return tip, err
	}
	if len(ids) == 0 {
		return tip, nil
	}
	tipOnly := policy.Set{}
	for _, id := range ids {
		tipOnly[id] = true
	}
	best := &node{}
	for _, id := range ids {
		n, err := g.node(ctx, id)
		if err != nil {
			return oid.ID{}, err
		}
		for _, parent := range n.parents {
			if !tipOnly[parent.id] && parent.generation > best.generation {
				best = parent
			}
		}
	}
	return best.id, nil
}

// PatchOf is [Graph.Patch] for a commit's id.
func (g *Graph) PatchOf(ctx context.Context, commit oid.ID) (Patch, error) {
	links, err := g.links(commit)
	if err != nil {
		return nil, err
	}
	return g.Patch(ctx, links)
}
