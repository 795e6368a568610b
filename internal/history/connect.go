package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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

// MissingError says that the tip reaches an object that is nowhere.
type MissingError struct{ ID oid.ID }

func (e *MissingError) Error() string { return fmt.Sprintf("object %s is missing", e.ID) }

var errTooDeep = errors.New("trees nest too deeply")

// CheckConnectivity checks the pack of a graph from [Graph.With] against the tip that it
// is pushed for: all that the tip reaches is in the pack or the mirror, and the
// pack holds nothing new besides. GitHub would serve such an object by its id,
// although nobody judged it.
func (g *Graph) CheckConnectivity(ctx context.Context, tip oid.ID, limits Limits) error {
	w := connection{Graph: g, limits: limits, reached: map[oid.ID]reachedObject{}}
	err := w.commits(ctx, tip)
	if errors.Is(err, errTooDeep) {
		return &packfile.LimitError{Limit: "max_tree_depth", Max: int64(limits.TreeDepth)}
	} else if err != nil {
		return err
	}
	var stray *policy.Refusal
	for object := range g.pack.Objects() {
		if _, ok := w.reached[object.ID]; ok || g.store.Has(object.ID) {
			continue
		}
		reason := fmt.Sprintf("the pack holds the %s %s, which %s does not reach", object.Type, object.ID.Short(), tip.Short())
		if stray == nil {
			stray = &policy.Refusal{Code: policy.StrayObject, Reason: reason,
				Hints: []string{"push with stock git, which sends only what the branch needs"}}
		}
		const mostListed = 100
		if stray.Details = append(stray.Details, reason); len(stray.Details) == mostListed {
			break
		}
	}
	if stray != nil {
		return stray
	}
	return nil
}

type connection struct {
	*Graph
	limits  Limits
	reached map[oid.ID]reachedObject
	layouts layouts
}

type reachedObject struct {
	kind plumbing.ObjectType
	size treeSize
}

// locate reports whether an object that is reached for the first time is new.
// Its type must fit its place: a commit named as a file would go unjudged.
func (w *connection) locate(id oid.ID, want plumbing.ObjectType) (isNew bool, err error) {
	if w.store.Has(id) {
		return false, nil
	}
	object, ok := w.pack.Lookup(id)
	switch {
	case !ok:
		return false, &MissingError{id}
	case object.Type != want:
		return false, wrongType(id, object.Type, want)
	case want == plumbing.CommitObject && object.Size > w.limits.CommitBytes:
		return false, &packfile.LimitError{Limit: "max_commit_bytes", Max: w.limits.CommitBytes}
	case want == plumbing.TreeObject && object.Size > w.limits.TreeBytes:
		return false, &packfile.LimitError{Limit: "max_tree_bytes", Max: w.limits.TreeBytes}
	}
	return true, nil
}

func (w *connection) commits(ctx context.Context, tip oid.ID) error {
	commits, parents := 0, 0
	for stack := []oid.ID{tip}; len(stack) > 0; {
		id := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; w.reached[id].kind == plumbing.CommitObject {
			continue
		}
		isNew, err := w.locate(id, plumbing.CommitObject)
		if err != nil {
			return err
		}
		if w.reached[id] = (reachedObject{kind: plumbing.CommitObject}); !isNew {
			if kind, _, err := w.stat(id); err != nil {
				return err
			} else if kind != plumbing.CommitObject {
				return wrongType(id, kind, plumbing.CommitObject)
			}
			continue
		}
		links, err := w.links(id)
		if err != nil {
			return err
		}
		commits, parents = commits+1, parents+len(links.Parents)
		if commits > w.limits.Commits || parents > LinksPerCommit*w.limits.Commits {
			return w.limits.TooManyCommits()
		}
		size, err := w.tree(ctx, links.Tree, w.limits.TreeDepth)
		switch {
		case err != nil:
			return err
		case size.depth > w.limits.TreeDepth:
			return errTooDeep
		case size.entries > w.limits.TreeEntries:
			return &packfile.LimitError{Limit: "max_tree_entries", Max: w.limits.TreeEntries}
		}
		stack = append(stack, links.Parents...)
	}
	return nil
}

// look checks an entry, unless it is a tree that has yet to be walked.
func (w *connection) look(e entry) (size treeSize, known bool, err error) {
	kind := e.kind()
	if before := w.reached[e.id]; before.kind == kind || kind == plumbing.CommitObject {
		return before.size, true, nil
	} else if kind == plumbing.TreeObject {
		return treeSize{}, false, nil
	}
	_, err = w.locate(e.id, kind)
	w.reached[e.id] = reachedObject{kind: kind}
	return treeSize{}, true, err
}

// tree walks a tree, looking at most room levels down.
func (w *connection) tree(ctx context.Context, id oid.ID, room int) (size treeSize, err error) {
	if before := w.reached[id]; before.kind == plumbing.TreeObject {
		return before.size, nil
	}
	isNew, err := w.locate(id, plumbing.TreeObject)
	switch {
	case err != nil:
	case !isNew:
		size, err = w.mirror.mirrorTreeSize(ctx, id, room)
	case room < 0:
		err = errTooDeep
	default:
		size, err = w.newTree(ctx, id, func(sub oid.ID) (treeSize, error) { return w.tree(ctx, sub, room-1) })
	}
	w.reached[id] = reachedObject{plumbing.TreeObject, size}
	return size, err
}

// newTree checks and measures a tree of the pack.
func (w *connection) newTree(ctx context.Context, id oid.ID, descend func(oid.ID) (treeSize, error)) (size treeSize, err error) {
	if object, _ := w.pack.Lookup(id); object.Size > largeTree {
		return w.measure(ctx, id, w.look, descend)
	}
	tree, err := w.read(id, plumbing.TreeObject)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return size, err
	}
	open, files, ok := w.layouts.compare(tree)
	if !ok {
		return w.measure(ctx, id, w.look, descend)
	}
	size = treeSize{entries: files, depth: int(min(files, 1))}
	for _, e := range open {
		sub, known, err := w.look(e)
		if !known {
			sub, err = descend(e.id)
		}
		if err != nil {
			return size, err
		}
		size.add(sub)
	}
	return size, nil
}
