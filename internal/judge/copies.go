package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// compareCopies gives the copies of the start state's commits their patches, and
// explains those that differ from their originals'.
func (e *evidence) compareCopies(ctx context.Context) error {
	e.history.Differences = map[oid.ID]policy.Difference{}
	var copies []*policy.Commit
	for _, commit := range e.history.Commits {
		if e.rule.MayCarry(commit) && !e.rule.InStartState(commit.ID) {
			copies = append(copies, commit)
		}
	}
	if len(copies) == 0 {
		return nil
	}
	if err := e.setPatches(ctx, copies...); err != nil {
		return err
	}
	if err := e.readOriginals(ctx); err != nil {
		return err
	}
	var differing []policy.Carried
	for _, carried := range e.rule.Judge(e.history).Carried {
		if carried.PatchDiffers {
			differing = append(differing, carried)
		}
	}
	return e.explainDifferences(ctx, differing)
}

// readOriginals computes the originals' patch ids again: those that a store of
// format 1 holds came from another diff.
func (e *evidence) readOriginals(ctx context.Context) error {
	start := e.start
	// One fetch of the start tip brings all the start commits.
	tips := slices.Concat([]oid.ID{start.Tip}, idsOf(start.Kept), idsOf(start.Carry))
	if _, err := e.stillThere(ctx, tips...); err != nil {
		return err
	}
	for i, original := range start.Commits {
		if !e.Graph.Has(original.ID) {
			continue
		}
		commit, err := e.commit(original.ID)
		if err != nil {
			return err
		}
		if err := e.setPatches(ctx, commit); err != nil {
			return err
		}
		start.Commits[i].Patch = commit.Patch
	}
	e.setStart(start)
	return nil
}

// applyRule judges the history. A hint must not lose what the run has put into a
// copy, so each copy that is refused is compared with its original.
func (e *evidence) applyRule(ctx context.Context) (*policy.Judgement, error) {
	judgement := e.rule.Judge(e.history)
	var changed []policy.Carried
	for _, other := range judgement.Others {
		if _, compared := e.history.Differences[other.ID]; compared || !e.Graph.Has(other.Original) {
			continue
		}
		original, err := e.commit(other.Original)
		if err != nil {
			return nil, err
		}
		if err := e.setPatches(ctx, other.Commit, original); err != nil {
			return nil, err
		}
		if other.Patch != original.Patch {
			changed = append(changed, policy.Carried{Commit: other.ID, Original: other.Original})
		}
	}
	if len(changed) == 0 {
		return judgement, nil
	}
	if err := e.explainDifferences(ctx, changed); err != nil {
		return nil, err
	}
	return e.rule.Judge(e.history), nil
}

// explainDifferences compares each copy with its original, file by file.
func (e *evidence) explainDifferences(ctx context.Context, copies []policy.Carried) error {
	if len(copies) == 0 {
		return nil
	}
	tips := []oid.ID{e.update.New}
	for _, carried := range copies {
		tips = append(tips, carried.Original)
	}
	// A sandbox could make any conflict that it likes on a sibling.
	outer, err := e.outerTips(ctx, e.sources)
	if err != nil {
		return err
	}
	bases, err := e.Graph.Bases(ctx, e.readable(tips), slices.Concat(outer, e.readable(e.start.Boundary)))
	if err != nil {
		return err
	}
	footings, err := e.findFootings(ctx, copies, bases)
	if err != nil {
		return err
	}
	for _, carried := range copies {
		e.history.Differences[carried.Commit], err = e.explainDifference(ctx, carried, footings[carried.Commit])
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *evidence) explainDifference(
	ctx context.Context, carried policy.Carried, on footing,
) (policy.Difference, error) {
	if !e.Graph.Has(carried.Original) {
		// The mirror was lost, and upstream has dropped the original. The copy that
		// is on the branch has passed before; no other change can be vouched for.
		passed, err := e.isLikeOneOnBranch(ctx, carried.Commit)
		return policy.Difference{UpstreamConflicts: passed, OwnConflicts: !passed}, err
	}
	original, err := e.version(ctx, carried.Original, on.original)
	if err != nil {
		return policy.Difference{}, err
	}
	copied, err := e.version(ctx, carried.Commit, on.copied)
	if err != nil {
		return policy.Difference{}, err
	}
	return e.Graph.Compare(ctx, original, copied)
}

// change is a piece of work, as one of its copies has it.
type change struct {
	work  policy.Work
	patch policy.Digest
}

// isLikeOneOnBranch reports whether the branch upstream has the commit, or a copy with the same patch.
func (e *evidence) isLikeOneOnBranch(ctx context.Context, id oid.ID) (bool, error) {
	if e.changesOnBranch == nil {
		commits, err := e.log(ctx, []oid.ID{e.Tip()}, e.trusted...)
		if err != nil {
			return false, err
		}
		if err := e.setPatches(ctx, commits...); err != nil {
			return false, err
		}
		e.changesOnBranch = map[change]bool{}
		for _, commit := range commits {
			e.changesOnBranch[change{commit.Work(), commit.Patch}] = true
		}
	}
	commit, err := e.commit(id)
	if err != nil {
		return false, err
	}
	return e.changesOnBranch[change{commit.Work(), commit.Patch}], nil
}

func (e *evidence) version(ctx context.Context, id, base oid.ID) (history.Version, error) {
	commit, err := e.commit(id)
	if err != nil {
		return history.Version{}, err
	}
	patch, err := e.patch(ctx, commit)
	return history.Version{Commit: commit.Links, Patch: patch, Base: base}, err
}

// footing is the bases of an original and of its copy. Upstream's changes between the two can cause a conflict.
type footing struct{ original, copied oid.ID }

// findFootings returns the footing of each copy whose original can be read.
func (e *evidence) findFootings(
	ctx context.Context, copies []policy.Carried, bases map[oid.ID]oid.ID,
) (map[oid.ID]footing, error) {
	wasOnBranch := setOf(idsOf(slices.Concat(e.start.Commits, e.start.Kept)))
	footings := map[oid.ID]footing{}
	originalBases := map[oid.ID][]oid.ID{} // by the base of their copies
	for _, carried := range copies {
		if !e.Graph.Has(carried.Original) {
			continue
		}
		original, originalErr := e.commit(carried.Original)
		copied, copyErr := e.commit(carried.Commit)
		if err := errors.Join(originalErr, copyErr); err != nil {
			return nil, err
		}
		on := footing{baseOf(original, bases), baseOf(copied, bases)}
		if !wasOnBranch[original.ID] && len(original.Parents) > 0 {
			on.original = original.Parents[0] // all that is beneath it is upstream's own
		}
		footings[copied.ID] = on
		originalBases[on.copied] = append(originalBases[on.copied], on.original)
	}
	rewound, err := e.findRewound(ctx, originalBases)
	for id, on := range footings {
		if rewound[on] {
			footings[id] = footing{on.original, on.original}
		}
	}
	return footings, err
}

func baseOf(commit *policy.Commit, bases map[oid.ID]oid.ID) oid.ID {
	base, unmerged := bases[commit.ID]
	if !unmerged && len(commit.Parents) > 0 {
		return commit.Parents[0]
	}
	return base
}

// findRewound finds the footings in which the copy's base lacks history that the original's
// base shares with the run's. On a base that is old enough, any file could have a conflict.
// Thousands of backports can stand on one base, so each walk serves all the copies on it.
func (e *evidence) findRewound(ctx context.Context, originalBases map[oid.ID][]oid.ID) (map[footing]bool, error) {
	baseTips, err := e.outerBases(ctx)
	if err != nil {
		return nil, err
	}
	rewound := map[footing]bool{}
	for copyBase, originals := range originalBases {
		sharing, err := e.Graph.Sharing(ctx, originals, baseTips, copyBase)
		if err != nil {
			return nil, err
		}
		for _, original := range originals {
			rewound[footing{original, copyBase}] = sharing[original]
		}
	}
	return rewound, nil
}
