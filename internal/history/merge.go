package history

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// IsPlainMerge reports whether a merge has each file from the one side that changed
// it, so that git would make the same merge again. Where in doubt, it says no.
func (g *Graph) IsPlainMerge(ctx context.Context, merge policy.Links) (bool, error) {
	if len(merge.Parents) != 2 {
		return false, nil
	}
	base, err := g.mergeBase(ctx, merge.Parents[1], merge.Parents[:1])
	if err != nil {
		return false, err
	}
	baseTree, baseErr := g.treeOf(base)
	ourTree, ourErr := g.treeOf(merge.Parents[0])
	theirTree, theirErr := g.treeOf(merge.Parents[1])
	if err := errors.Join(baseErr, ourErr, theirErr); err != nil {
		return false, err
	}
	plain, err := g.bringsJustTheirs(ctx, baseTree, ourTree, theirTree, merge.Tree)
	if errors.Is(err, errTooLarge) {
		return false, nil
	}
	return plain, err
}

// bringsJustTheirs reports whether the merged tree adds to ours exactly those of their changes that ours lacks.
func (g *Graph) bringsJustTheirs(ctx context.Context, base, ours, theirs, merged oid.ID) (bool, error) {
	ourChanges, err := g.changes(ctx, base, ours)
	if err != nil {
		return false, err
	}
	theirChanges, err := g.changes(ctx, base, theirs)
	if err != nil {
		return false, err
	}
	brought, err := g.changes(ctx, ours, merged)
	if err != nil {
		return false, err
	}
	made := map[change]bool{}
	for _, c := range ourChanges {
		made[c] = true
	}
	lacking := slices.DeleteFunc(theirChanges, func(c change) bool { return made[c] })
	return slices.Equal(brought, lacking), nil
}
