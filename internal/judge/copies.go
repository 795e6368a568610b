package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// compareCopies gives the copies of the start state's commits their patches, and
// explains those that differ from their originals'.
func (e *evidence) compareCopies(ctx context.Context) error {
	e.history.Differences = map[oid.ID]policy.Difference{}
	e.rewound = map[[2]oid.ID]bool{}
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
	wasOnBranch := setOf(idsOf(slices.Concat(e.start.Commits, e.start.Kept)))
	for _, carried := range copies {
		e.history.Differences[carried.Commit], err = e.explainDifference(ctx, carried, bases, wasOnBranch)
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *evidence) explainDifference(
	ctx context.Context, carried policy.Carried, bases map[oid.ID]oid.ID, wasOnBranch policy.Set,
) (policy.Difference, error) {
	if !e.Graph.Has(carried.Original) {
		// The mirror was lost, and upstream has dropped the original. The copy that
		// is on the branch has passed before; no other change can be vouched for.
		passed, err := e.isLikeOneOnBranch(ctx, carried.Commit)
		return policy.Difference{UpstreamConflicts: passed, OwnConflicts: !passed}, err
	}
	original, err := e.version(ctx, carried.Original, bases)
	if err != nil {
		return policy.Difference{}, err
	}
	copied, err := e.version(ctx, carried.Commit, bases)
	if err != nil {
		return policy.Difference{}, err
	}
	if !wasOnBranch[carried.Original] && len(original.Commit.Parents) > 0 {
		original.Base = original.Commit.Parents[0] // all that is beneath it is upstream's own
	}
	rewound, err := e.isRewound(ctx, original.Base, copied.Base)
	if err != nil {
		return policy.Difference{}, err
	}
	if rewound {
		copied.Base = original.Base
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

func (e *evidence) version(ctx context.Context, id oid.ID, bases map[oid.ID]oid.ID) (history.Version, error) {
	commit, err := e.commit(id)
	if err != nil {
		return history.Version{}, err
	}
	patch, err := e.patch(ctx, commit)
	base, unmerged := bases[id]
	if !unmerged && len(commit.Parents) > 0 {
		base = commit.Parents[0]
	}
	return history.Version{Commit: commit.Links, Patch: patch, Base: base}, err
}

// isRewound reports whether a copy's base lacks history that the original's base
// shares with the run's. On a base that is old enough, any file could have a conflict.
func (e *evidence) isRewound(ctx context.Context, originalBase, copyBase oid.ID) (bool, error) {
	pair := [2]oid.ID{originalBase, copyBase}
	if rewound, known := e.rewound[pair]; known {
		return rewound, nil
	}
	lacking, err := e.set(ctx, []oid.ID{originalBase}, copyBase)
	if err != nil {
		return false, err
	}
	baseTips, err := e.outerBases(ctx)
	if err != nil {
		return false, err
	}
	notOnBase, err := e.set(ctx, []oid.ID{originalBase}, append(slices.Clip(baseTips), copyBase)...)
	e.rewound[pair] = len(lacking) > len(notOnBase)
	return e.rewound[pair], err
}
