package history

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
)

// entry is one line of a tree, less its name.
type entry struct {
	mode filemode.FileMode
	id   oid.ID
}

// kind is the type of the object that the entry names. A gitlink names a commit
// of another repository.
func (e entry) kind() plumbing.ObjectType {
	const permissions = 0o7777
	switch e.mode &^ permissions {
	case filemode.Dir:
		return plumbing.TreeObject
	case filemode.Regular &^ permissions, filemode.Symlink:
		return plumbing.BlobObject
	case filemode.Submodule:
		return plumbing.CommitObject
	}
	return plumbing.InvalidObject
}

// cutEntry splits a tree after its first entry, which has the form
// "<octal mode> <name>\0<raw id>". A push reads each new tree whole, so name
// and rest point into tree and nothing is copied.
func cutEntry(tree []byte) (e entry, name, rest []byte, ok bool) {
	const maxModeLen = 7
	modeLen := 0
	for modeLen < min(len(tree), maxModeLen) && '0' <= tree[modeLen] && tree[modeLen] <= '7' {
		e.mode = e.mode<<3 | filemode.FileMode(tree[modeLen]-'0')
		modeLen++
	}
	nameStart := modeLen + 1
	nameEnd := bytes.IndexByte(tree, 0)
	idStart := nameEnd + 1
	idEnd := idStart + len(e.id)
	if nameEnd <= nameStart || tree[modeLen] != ' ' || idEnd > len(tree) || e.kind() == plumbing.InvalidObject {
		return entry{}, nil, nil, false
	}
	e.id = oid.ID(tree[idStart:idEnd])
	return e, tree[nameStart:nameEnd], tree[idEnd:], true
}

const (
	largeTreeBytes  = 256 << 10 // a tree up to this size needs no part of the budget
	treeBudgetBytes = 32 << 20
)

// TreeBudget bounds the bytes of large trees that the graphs which share it
// hold at once. Without it, a few small deltas could fill the memory with trees.
type TreeBudget struct{ bytes *semaphore.Weighted }

// NewTreeBudget returns a budget of 32 MiB.
func NewTreeBudget() *TreeBudget { return &TreeBudget{bytes: semaphore.NewWeighted(treeBudgetBytes)} }

// scan visits a tree's entries, starting at the byte offset from, until visit
// says to stop. It returns the offset of the next entry, or 0 at the tree's end.
// visit must read no other tree, or two scans could wait for each other's budget.
func (g *Graph) scan(
	ctx context.Context, id oid.ID, from int, visit func(e entry, name []byte) (stop bool, err error),
) (next int, err error) {
	_, size, err := g.stat(id)
	if err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if size > largeTreeBytes {
		share := min(size, treeBudgetBytes)
		if err := g.treeBudget.bytes.Acquire(ctx, share); err != nil {
			return 0, err
		}
		defer g.treeBudget.bytes.Release(share)
	}
	tree, err := g.read(id, plumbing.TreeObject)
	if err != nil {
		return 0, err
	}
	rest := tree[from:]
	for len(rest) > 0 {
		e, name, after, ok := cutEntry(rest)
		if !ok {
			return 0, fmt.Errorf("%w: tree %s has an entry that git would not write", packfile.ErrMalformed, id)
		}
		rest = after
		stop, err := visit(e, name)
		if err != nil {
			return 0, err
		}
		if stop && len(rest) > 0 {
			return len(tree) - len(rest), nil
		}
	}
	return 0, nil
}
