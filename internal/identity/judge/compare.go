package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// comparer holds a copy against what git's three-way merge makes of its original there.
// A conflict counts only in a file that upstream's own history changed between their two
// bases: with commits of its own beneath the copy, a sandbox could make any conflict that it likes.
//
//	        o─────o─────o  the copy's base
//	       /             \
//	o─────o  the original's base    o───C  the copy
//	       \
//	        o───O  the original
type comparer struct {
	*Case
	*local
	*published

	// These are read at the first conflict.
	bases   map[oid.ID]oid.ID
	rewound map[oid.ID]policy.Set // for a copy's base, the originals' bases that have history which it lacks
}

// compare also reports whether upstream's history conflicts with the original.
func (c *comparer) compare(ctx context.Context, original, copied *policy.Commit) (policy.Likeness, bool, error) {
	originalPatch, originalErr := c.patchID(ctx, original)
	copiedPatch, copiedErr := c.patchID(ctx, copied)
	if err := errors.Join(originalErr, copiedErr); err != nil {
		return 0, false, err
	}
	isMerge := len(original.Parents) > 1
	clean := policy.CleanMerge
	if originalPatch == copiedPatch {
		clean = policy.SamePatch
	}
	switch {
	case max(1, len(original.Parents)) != max(1, len(copied.Parents)):
		return policy.Incomparable, false, nil
	case !isMerge && clean == policy.SamePatch: // a merge's patch leaves out which side it takes
		isMoved, err := c.isMoved(ctx, original, copied)
		if isMoved {
			return policy.Amended, false, err
		}
		return clean, false, err
	}
	replayed, err := c.Graph.Replay(ctx, original.Links, copied.Parents, copied.Tree)
	if errors.Is(err, history.ErrTooLarge) {
		return policy.Incomparable, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	conflicts := len(replayed.Conflicts) > 0
	if isMerge && (conflicts || replayed.Tree != copied.Tree) {
		arePlain, err := c.arePlainMerges(ctx, original, copied)
		if err != nil {
			return 0, false, err
		}
		if arePlain {
			return clean, false, nil
		}
	}
	isUpstreams, err := c.upstreamChanged(ctx, original, copied, slices.Concat(replayed.Conflicts, replayed.Absorbed))
	switch {
	case err != nil || !isUpstreams:
		return policy.Incomparable, false, err
	case replayed.Tree != copied.Tree:
		return policy.Amended, conflicts, nil
	case conflicts:
		return policy.InConflict, true, nil
	}
	return clean, false, nil
}

// isMoved reports whether a copy with its original's patch has that elsewhere than git's merge puts it.
// A patch has little context, so two places in a file can look alike.
func (c *Case) isMoved(ctx context.Context, original, copied *policy.Commit) (bool, error) {
	if len(original.Parents) != 1 || len(copied.Parents) != 1 {
		return false, nil
	}
	replayed, err := c.Graph.Replay(ctx, original.Links, copied.Parents, copied.Tree)
	if errors.Is(err, history.ErrTooLarge) {
		return false, nil
	}
	return len(replayed.Conflicts)+len(replayed.Absorbed) == 0 && replayed.Tree != copied.Tree, err
}

// hasSameChange reports whether a copy makes its original's change, in the same place, and no other.
func (c *Case) hasSameChange(ctx context.Context, original, copied *policy.Commit) (bool, error) {
	originalPatch, originalErr := c.patchID(ctx, original)
	copiedPatch, copiedErr := c.patchID(ctx, copied)
	if err := errors.Join(originalErr, copiedErr); err != nil {
		return false, err
	}
	if originalPatch != copiedPatch {
		return false, nil
	}
	isMoved, err := c.isMoved(ctx, original, copied)
	return !isMoved, err
}

func (c *comparer) arePlainMerges(ctx context.Context, merges ...*policy.Commit) (bool, error) {
	for _, merge := range merges {
		isPlain, err := c.Graph.IsPlainMerge(ctx, merge.Links)
		if err != nil {
			return false, err
		}
		if !isPlain {
			return false, nil
		}
	}
	return true, nil
}

// upstreamChanged reports whether upstream's own history changed each of the paths between the two commits' bases.
func (c *comparer) upstreamChanged(ctx context.Context, original, copied *policy.Commit, paths []string) (bool, error) {
	if len(paths) == 0 {
		return true, nil
	}
	if err := c.readBases(ctx); err != nil {
		return false, err
	}
	from := c.originalBase(original)
	to := c.baseOf(copied)
	isRewound, err := c.isRewound(ctx, from, to)
	if err != nil {
		return false, err
	}
	if isRewound {
		return false, nil
	}
	return c.differAtAll(ctx, from, to, paths)
}

func (c *comparer) differAtAll(ctx context.Context, a, b oid.ID, paths []string) (bool, error) {
	for _, path := range paths {
		differs, err := c.Graph.DiffersAt(ctx, a, b, path)
		if err != nil {
			return false, err
		}
		if !differs {
			return false, nil
		}
	}
	return true, nil
}

func (c *comparer) readBases(ctx context.Context) error {
	if c.bases != nil {
		return nil
	}
	tips := slices.Concat([]oid.ID{c.update.New}, c.old)
	for _, candidate := range c.candidates {
		if c.origins[candidate.ID].WasOnBranch {
			tips = append(tips, candidate.ID)
		}
	}
	outer, err := c.outerTips(ctx, c.sources)
	if err != nil {
		return err
	}
	c.rewound = map[oid.ID]policy.Set{}
	// What the base has dropped since was upstream's own too.
	upstreams := slices.Concat(outer, c.outerTipsHere(), c.readable(c.rule.Start.Boundary), c.droppedBase())
	c.bases, err = c.Graph.Bases(ctx, tips, upstreams)
	return err
}

// droppedBase returns the commits that the base had and has lost.
func (c *comparer) droppedBase() (ids []oid.ID) {
	for _, commit := range slices.Concat(c.commits, c.dropped) {
		if c.origins[commit.ID].Standing == policy.Withdrawn {
			ids = append(ids, commit.ID)
		}
	}
	return ids
}

// baseOf returns the newest commit of upstream's own history beneath a commit.
func (c *comparer) baseOf(commit *policy.Commit) oid.ID {
	base, isUnmerged := c.bases[commit.ID]
	if !isUnmerged && len(commit.Parents) > 0 {
		return commit.Parents[0]
	}
	return base
}

// originalBase is baseOf, but beneath a commit that is only listed in carry, all is upstream's own.
func (c *comparer) originalBase(original *policy.Commit) oid.ID {
	isListed := c.rule.InStartState(original.ID) && !c.rule.WasOnBranch(original.ID)
	if isListed && !c.origins[original.ID].PastTheDoor && len(original.Parents) > 0 {
		return original.Parents[0]
	}
	return c.baseOf(original)
}

// isRewound reports whether the copy stands on an older part of the run's base than its original.
// On one that is old enough, any file could have a conflict.
func (c *comparer) isRewound(ctx context.Context, originalBase, copyBase oid.ID) (bool, error) {
	if known := c.rewound[copyBase]; known != nil {
		return known[originalBase], nil
	}
	baseTips, err := c.outerBases(ctx)
	if err != nil {
		return false, err
	}
	// Thousands of backports can stand on one base, so one walk serves them all.
	var originalBases []oid.ID
	for _, candidate := range slices.Concat(c.candidates, c.dropped) {
		originalBases = append(originalBases, c.originalBase(candidate))
	}
	c.rewound[copyBase], err = c.Graph.Sharing(ctx, c.readable(originalBases), baseTips, copyBase)
	return c.rewound[copyBase][originalBase], err
}
