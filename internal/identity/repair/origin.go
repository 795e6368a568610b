package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A squash, or an amend with another message, holds commits that the branch has had, and nothing in it says so.
// Picked as it is, it would bring back what somebody has taken out of those since. So its files must tell.

// madeFrom is the version of the branch that a commit holds.
type madeFrom struct {
	version *policy.Commit // nil if the commit is nearest to its own parent
	tree    oid.ID         // of that version, merged with the commit's parent
}

// findMadeFrom returns the version of the branch from which a commit differs least.
func (r *repair) findMadeFrom(ctx context.Context, f policy.Facts) (madeFrom, error) {
	const maxVersions = 20
	if len(f.Parents) != 1 || f.WasOnBranch {
		return madeFrom{}, nil
	}
	tips, err := r.door.BranchTips(ctx)
	if err != nil {
		return madeFrom{}, err
	}
	ids, err := r.Graph.Difference(ctx, tips, f.ID, r.baseTip)
	if err != nil {
		return madeFrom{}, err
	}
	parentTree, err := r.Graph.TreeOf(f.Parents[0])
	if err != nil {
		return madeFrom{}, err
	}
	own, err := r.Graph.ChangedLines(ctx, parentTree, f.Tree)
	if err != nil {
		return madeFrom{}, err
	}
	var best madeFrom
	least := own.Size()
	for _, id := range ids[max(0, len(ids)-maxVersions):] {
		version, err := r.commit(id)
		merged, mergeErr := r.Graph.MergeCommits(ctx, []oid.ID{f.Parents[0], id}, f.Tree)
		if err := errors.Join(err, mergeErr); err != nil {
			return best, err
		}
		rest, err := r.Graph.ChangedLines(ctx, merged.Tree, f.Tree)
		if err != nil {
			return best, err
		}
		if len(merged.Conflicts) == 0 && rest.Size() < least {
			best = madeFrom{version, merged.Tree}
			least = rest.Size()
		}
	}
	return best, nil
}

// beyondVersion returns a merge that is left with what a commit adds to the version which it was made from.
func (r *repair) beyondVersion(ctx context.Context, f policy.Facts, merge history.Merge) (history.Merge, error) {
	from, err := r.findMadeFrom(ctx, f)
	if err != nil || from.version == nil {
		return merge, err
	}
	if !r.onBranch[from.version.Work()] && isRuns(r.judgement.Rule(), from.version) {
		return merge, &takenOffError{}
	}
	onVersion := merge
	onVersion.Ours = from.tree
	merged, err := r.Graph.Merge(ctx, onVersion)
	if err != nil {
		return merge, err
	}
	if len(merged.Conflicts) > 0 && merge.Like.IsZero() {
		return merge, &conflictError{paths: merged.Conflicts}
	}
	r.madeFrom[f.ID] = from.version.ID
	merge.Base = from.tree
	merge.Theirs = merged.Tree
	return merge, nil
}

// holdsOthers reports whether the history is refused for a commit that holds somebody's lines.
func (r *repair) holdsOthers() bool {
	return slices.ContainsFunc(r.judgement.Others, func(o policy.Other) bool { return o.Match != nil && o.Match.Held })
}
