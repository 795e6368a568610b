package history

import (
	"context"
	"errors"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Version is an original commit or a copy of it, with what it stands on.
type Version struct {
	Commit policy.Links
	Patch  Patch
	Base   oid.ID // the newest commit of upstream's own history beneath it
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
	if len(original.Commit.Parents) != len(copied.Commit.Parents) ||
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
// for each file of the original that upstream removed, it may be one that upstream added.
func (c *comparison) explainAdded(ctx context.Context, path string) error {
	before, after, err := c.inBases(ctx, path)
	switch {
	case err != nil:
		return err
	case c.removed > 0 && before == (entry{}) && after != (entry{}):
		c.removed--
	default:
		c.difference.Additions = true
	}
	return nil
}

func (c *comparison) differsInParents(ctx context.Context, path string) (bool, error) {
	for i, parent := range c.original.Commit.Parents {
		before, beforeErr := c.graph.fileIn(ctx, parent, path)
		after, afterErr := c.graph.fileIn(ctx, c.copied.Commit.Parents[i], path)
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
