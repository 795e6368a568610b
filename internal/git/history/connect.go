package history

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Limits bound what a push may make the door, or a later checkout, walk.
type Limits struct {
	Commits     int
	CommitBytes int64
	TreeBytes   int64
	TreeEntries int64
	TreeDepth   int
}

// LinksPerCommit is how many parents, and how many co-authors, the commits of
// one push may have on average when there are Limits.Commits of them.
const LinksPerCommit = 4

// TooManyCommits is the error for a range past the limit.
func (l Limits) TooManyCommits() error {
	return &packfile.LimitError{Limit: "max_commits", Max: int64(l.Commits)}
}

// MissingError says that the tip reaches an object that is in neither the pack nor the mirror.
type MissingError struct{ ID oid.ID }

func (e *MissingError) Error() string { return fmt.Sprintf("object %s is missing", e.ID) }

// CheckConnectivity checks the pack of a graph from [Graph.With] against the
// tips that it is pushed for. All that they reach must be in the pack or
// the mirror, and the pack may hold no other new object: GitHub would serve
// such an object by its id, although nobody judged it.
func (g *Graph) CheckConnectivity(ctx context.Context, tips []oid.ID, limits Limits) error {
	w := connectivityWalk{graph: g, limits: limits, reached: map[oid.ID]reachedObject{}}
	err := w.walkCommits(ctx, tips)
	if errors.Is(err, errTooDeep) {
		return &packfile.LimitError{Limit: "max_tree_depth", Max: int64(limits.TreeDepth)}
	}
	if err != nil {
		return err
	}
	return w.checkNoStrayObjects(tips)
}

// connectivityWalk visits what a tip reaches. It stops at the objects that the
// mirror holds, since the mirror also holds all that those reach.
type connectivityWalk struct {
	graph   *Graph
	limits  Limits
	reached map[oid.ID]reachedObject
}

type reachedObject struct {
	kind plumbing.ObjectType
	size treeSize // zero unless the object is a tree
}

func (w *connectivityWalk) walkCommits(ctx context.Context, tips []oid.ID) error {
	var commits, parents int
	stack := slices.Clone(tips)
	for len(stack) > 0 {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if w.reached[id].kind == plumbing.CommitObject {
			continue
		}
		w.reached[id] = reachedObject{kind: plumbing.CommitObject}

		if w.graph.store.Has(id) {
			if err := w.checkMirrorCommit(id); err != nil {
				return err
			}
			continue
		}
		if err := w.checkPackObject(id, plumbing.CommitObject); err != nil {
			return err
		}
		links, err := w.graph.links(id)
		if err != nil {
			return err
		}
		commits++
		parents += len(links.Parents)
		if commits > w.limits.Commits || parents > LinksPerCommit*w.limits.Commits {
			return w.limits.TooManyCommits()
		}
		if err := w.checkRootTree(ctx, links.Tree); err != nil {
			return err
		}
		stack = append(stack, links.Parents...)
	}
	return nil
}

// checkMirrorCommit checks that an object of the mirror, named as a tip or a parent, is a commit.
func (w *connectivityWalk) checkMirrorCommit(id oid.ID) error {
	kind, _, err := w.graph.stat(id)
	if err != nil {
		return err
	}
	if kind != plumbing.CommitObject {
		return wrongType(id, kind, plumbing.CommitObject)
	}
	return nil
}

// checkPackObject checks that the pack holds an object that the mirror lacks.
// Its type must fit its place, or a commit named as a file would go unjudged.
func (w *connectivityWalk) checkPackObject(id oid.ID, want plumbing.ObjectType) error {
	object, ok := w.graph.pack.Lookup(id)
	switch {
	case !ok:
		return &MissingError{ID: id}
	case object.Type != want:
		return wrongType(id, object.Type, want)
	case want == plumbing.CommitObject && object.Size > w.limits.CommitBytes:
		return &packfile.LimitError{Limit: "max_commit_bytes", Max: w.limits.CommitBytes}
	case want == plumbing.TreeObject && object.Size > w.limits.TreeBytes:
		return &packfile.LimitError{Limit: "max_tree_bytes", Max: w.limits.TreeBytes}
	}
	return nil
}

// checkRootTree walks a commit's tree, and checks the size of its checkout.
func (w *connectivityWalk) checkRootTree(ctx context.Context, id oid.ID) error {
	size, err := w.walkTree(ctx, id, w.limits.TreeDepth)
	switch {
	case err != nil:
		return err
	case size.depth > w.limits.TreeDepth:
		return errTooDeep
	case size.entries > w.limits.TreeEntries:
		return &packfile.LimitError{Limit: "max_tree_entries", Max: w.limits.TreeEntries}
	}
	return nil
}

// walkTree checks and measures a tree, at most maxDepth levels down.
func (w *connectivityWalk) walkTree(ctx context.Context, id oid.ID, maxDepth int) (size treeSize, err error) {
	if earlier := w.reached[id]; earlier.kind == plumbing.TreeObject {
		return earlier.size, nil
	}
	if w.graph.store.Has(id) {
		size, err = w.graph.mirror.mirrorTreeSize(ctx, id, maxDepth)
	} else {
		size, err = w.walkPackTree(ctx, id, maxDepth)
	}
	if err != nil {
		return treeSize{}, err
	}
	w.reached[id] = reachedObject{kind: plumbing.TreeObject, size: size}
	return size, nil
}

func (w *connectivityWalk) walkPackTree(ctx context.Context, id oid.ID, maxDepth int) (treeSize, error) {
	if err := w.checkPackObject(id, plumbing.TreeObject); err != nil {
		return treeSize{}, err
	}
	if maxDepth < 0 {
		return treeSize{}, errTooDeep
	}
	walkSubtree := func(subtree oid.ID) (treeSize, error) { return w.walkTree(ctx, subtree, maxDepth-1) }
	return w.graph.measureTree(ctx, id, w.checkEntry, walkSubtree)
}

// checkEntry checks an entry of a new tree, unless it is a subtree that has yet to be walked.
func (w *connectivityWalk) checkEntry(e entry) (size treeSize, known bool, err error) {
	kind := e.kind()
	if kind == plumbing.CommitObject {
		return treeSize{}, true, nil // a gitlink names a commit of another repository
	}
	if earlier := w.reached[e.id]; earlier.kind == kind {
		return earlier.size, true, nil
	}
	if kind == plumbing.TreeObject {
		return treeSize{}, false, nil
	}
	w.reached[e.id] = reachedObject{kind: kind}
	if w.graph.store.Has(e.id) {
		return treeSize{}, true, nil
	}
	return treeSize{}, true, w.checkPackObject(e.id, kind)
}

// checkNoStrayObjects refuses a pack with a new object that the finished walk did not reach.
func (w *connectivityWalk) checkNoStrayObjects(tips []oid.ID) error {
	const maxListed = 100
	pushed := "the push"
	if len(tips) == 1 {
		pushed = tips[0].Short()
	}
	var strays []string
	for object := range w.graph.pack.Objects() {
		_, reached := w.reached[object.ID]
		if reached || w.graph.store.Has(object.ID) {
			continue
		}
		strays = append(strays, fmt.Sprintf("the pack holds the %s %s, which %s does not reach",
			object.Type, object.ID.Short(), pushed))
		if len(strays) == maxListed {
			break
		}
	}
	if len(strays) == 0 {
		return nil
	}
	return &policy.Refusal{
		Code:    policy.StrayObject,
		Reason:  strays[0],
		Details: strays,
		Hints:   []string{"push with stock git, which sends only what the branch needs"},
	}
}
