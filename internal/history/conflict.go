package history

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Version is an original commit or a copy of it, with what it stands on.
type Version struct {
	Commit policy.Links
	Patch  Patch
	Base   oid.ID // the newest commit of upstream's own history beneath it
}

// parents gives a root commit the zero id as its parent, which has no files.
func (v Version) parents() []oid.ID {
	if len(v.Commit.Parents) == 0 {
		return []oid.ID{{}}
	}
	return v.Commit.Parents
}

// Compare explains why a copy's patch differs from its original's. A conflict can
// arise only in a file that the original changes, and that the two parents have
// differently. It counts as upstream's if the two bases have it differently too.
//
//	        o─────o─────o  the copy's base
//	       /             \
//	o─────o  the original's base    o───C  the copy
//	       \
//	        o───O  the original
func (g *Graph) Compare(ctx context.Context, original, copied Version) (policy.Difference, error) {
	if slices.Equal(original.Commit.Parents, copied.Commit.Parents) {
		return policy.Difference{SameParents: true, Additions: original.Commit.Tree != copied.Commit.Tree}, nil
	}
	if len(original.parents()) != len(copied.parents()) ||
		original.Patch[wholeTree] != "" || copied.Patch[wholeTree] != "" {
		return policy.Difference{OwnConflicts: true}, nil
	}
	c := comparison{graph: g, original: original, copied: copied}
	for path, change := range original.Patch {
		if copied.Patch[path] != change {
			if err := c.explainChanged(ctx, path); err != nil {
				return policy.Difference{}, err
			}
		}
	}
	for path := range copied.Patch {
		if original.Patch[path] == "" {
			if err := c.explainAdded(ctx, path); err != nil {
				return policy.Difference{}, err
			}
		}
	}
	return c.difference, nil
}

type comparison struct {
	graph            *Graph
	original, copied Version
	difference       policy.Difference
	// removed counts the original's files that upstream has deleted, or renamed.
	removed int
}

// explainChanged takes a path that the original changes, and the copy does not, or not in the same way.
func (c *comparison) explainChanged(ctx context.Context, path string) error {
	inParents, err := c.differsInParents(ctx, path)
	if err != nil {
		return err
	}
	before, after, err := c.inBases(ctx, path)
	switch {
	case err != nil:
		return err
	case !inParents:
		c.difference.Additions = true
	case before == after:
		c.difference.OwnConflicts = true
	default:
		c.difference.UpstreamConflicts = true
		if after == (entry{}) {
			c.removed++
		}
	}
	return nil
}

// explainAdded takes a path that only the copy changes. git follows a rename, so
// for each file of the original that upstream removed, it may be one that upstream
// added. The same goes for a file that a commit beneath the copy renamed.
func (c *comparison) explainAdded(ctx context.Context, path string) error {
	inParents, err := c.differsInParents(ctx, path)
	if err != nil {
		return err
	}
	before, after, err := c.inBases(ctx, path)
	switch {
	case err != nil:
		return err
	case c.removed > 0 && before == (entry{}) && after != (entry{}):
		c.removed--
	case c.difference.OwnConflicts && inParents: // the copy does not pass either way
	default:
		c.difference.Additions = true
	}
	return nil
}

func (c *comparison) differsInParents(ctx context.Context, path string) (bool, error) {
	for i, parent := range c.original.parents() {
		before, beforeErr := c.graph.fileIn(ctx, parent, path)
		after, afterErr := c.graph.fileIn(ctx, c.copied.parents()[i], path)
		if err := errors.Join(beforeErr, afterErr); err != nil || before != after {
			return true, err
		}
	}
	return false, nil
}

func (c *comparison) inBases(ctx context.Context, path string) (before, after entry, err error) {
	before, beforeErr := c.graph.fileIn(ctx, c.original.Base, path)
	after, afterErr := c.graph.fileIn(ctx, c.copied.Base, path)
	return before, after, errors.Join(beforeErr, afterErr)
}
