package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// replay leaves the branch as it is upstream, and puts on top of it all that only the sandbox has.
// That mends any history, since nobody's commit is then copied or dropped.
//
//	o───o───N   the base                     o───o───────N
//	 \       \                                \           \
//	  \       A'──H'──B   the tip              A───H───I───M───B
//	   A───H───I   the branch
func (r *repair) replay(ctx context.Context, b *builder) (oid.ID, string, error) {
	r.replayed = true
	b.settles = false
	tip, err := r.replayCommits(ctx, b)
	if conflict, ok := errors.AsType[*conflictError](err); ok {
		conflict.withBranch = true
	}
	return tip, "put your new work on top of the branch as it is upstream", err
}

func (r *repair) replayCommits(ctx context.Context, b *builder) (oid.ID, error) {
	tip := r.result.Tip
	own, brought, err := r.readLacking(ctx)
	if err != nil {
		return tip, err
	}
	// If the sandbox has merged the branch itself, it has resolved every conflict, and its files must stay.
	var like oid.ID
	hasMerged, err := r.Graph.Reaches(ctx, tip, r.BranchTip)
	if err == nil && hasMerged {
		like, err = r.Graph.TreeOf(tip)
	}
	if err != nil {
		return tip, err
	}
	hasBeenOnBranch := func(f policy.Facts) bool { return r.isOnBranch(f) || f.WasOnBranch || r.amendsTakenOff(f) }
	isOnlyBehind := !slices.ContainsFunc(own, hasBeenOnBranch) && len(r.judgement.Others) == 0
	if isOnlyBehind && slices.ContainsFunc(own, func(f policy.Facts) bool { return len(f.Parents) > 1 }) {
		return b.join(ctx, tip, r.BranchTip, like, tip)
	}
	onto := r.BranchTip
	for _, head := range slices.Backward(brought) {
		onto, err = b.join(ctx, onto, head, like, tip)
		if err != nil {
			return tip, err
		}
	}
	if !hasMerged {
		own, err = r.withoutPushed(ctx, b, own, onto)
		if err != nil {
			return tip, err
		}
	}
	for _, f := range own {
		onto, err = r.pick(ctx, b, f, onto, like)
		if err != nil {
			return tip, err
		}
		b.moved[f.ID] = onto
	}
	if hasMerged && r.holdsOthers() { // git's merge has kept their lines in the commit that holds them
		return onto, nil
	}
	if hasMerged {
		return b.followUp(onto, like, r.BranchTip, tip)
	}
	tree, err := r.withRemovals(ctx, onto)
	if err != nil {
		return tip, err
	}
	if err := r.checkKeepsNewLines(ctx, own, tree); err != nil {
		return tip, err
	}
	return b.followUp(onto, tree, r.BranchTip, tip)
}

// withoutPushed leaves out the commits that the branch has had. Somebody may have taken one off on
// purpose. Another person's then stays off, and for the run's own only the sandbox can say.
func (r *repair) withoutPushed(
	ctx context.Context, b *builder, commits []policy.Facts, onto oid.ID,
) (unpushed []policy.Facts, err error) {
	var takenOff takenOffError
	with := onto
	for _, f := range commits {
		if r.amendsTakenOff(f) {
			return nil, &takenOffError{}
		}
		if !f.WasOnBranch {
			unpushed = append(unpushed, f)
			continue
		}
		b.moved[f.ID] = onto
		takenOff.lastPushed = f.ID
		if !f.Proven && !isRuns(r.judgement.Rule(), f.Commit) {
			continue
		}
		with, err = r.pick(ctx, b, f, with, oid.ID{})
		if err != nil {
			return nil, err
		}
	}
	before, beforeErr := r.Graph.TreeOf(onto)
	after, afterErr := r.Graph.TreeOf(with)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	if before != after {
		return nil, &takenOff
	}
	return unpushed, nil
}

// amendsTakenOff reports whether a new commit is made from one of the run's that somebody has taken off the branch.
func (r *repair) amendsTakenOff(f policy.Facts) bool {
	if f.WasOnBranch || f.Match == nil || f.Match.Standing != policy.Unpublished {
		return false
	}
	return f.Match.WasOnBranch && !r.isOnBranch(f)
}

// withRemovals returns a commit's tree, less what the sandbox has undone of its own pushed commits.
// After a squash or an amend, no commit of the sandbox's shows that as a change.
func (r *repair) withRemovals(ctx context.Context, commit oid.ID) (oid.ID, error) {
	tree, treeErr := r.Graph.TreeOf(commit)
	tipTree, tipErr := r.Graph.TreeOf(r.result.Tip)
	if err := errors.Join(treeErr, tipErr); err != nil {
		return tree, err
	}
	if !r.Graph.Has(r.Had) {
		return tree, nil
	}
	left, err := r.log(ctx, r.Had, r.result.Tip, r.baseTip)
	if err != nil {
		return tree, err
	}
	isLost := policy.Set{}
	for _, lost := range r.judgement.History.Lost {
		isLost[lost.ID] = true
	}
	notUndone := tipTree
	for _, pushed := range left {
		if len(pushed.Parents) != 1 || isLost[pushed.ID] || !isRuns(r.judgement.Rule(), pushed) {
			continue
		}
		before, err := r.Graph.TreeOf(pushed.Parents[0])
		if err != nil {
			return tree, err
		}
		merged, err := r.Graph.Merge(ctx, history.Merge{Base: before, Ours: notUndone, Theirs: pushed.Tree, Like: tipTree})
		if err != nil {
			return tree, err
		}
		notUndone = merged.Tree
	}
	merged, err := r.Graph.Merge(ctx, history.Merge{Base: notUndone, Ours: tree, Theirs: tipTree})
	if len(merged.Conflicts) > 0 {
		return tree, &conflictError{paths: merged.Conflicts}
	}
	return merged.Tree, err
}

// isRuns reports whether a commit that the branch has had holds no work but the requester's.
func isRuns(rule *policy.Rule, commit *policy.Commit) bool {
	if rule.HasCoAuthor(commit) && rule.InStartState(commit.ID) {
		return false
	}
	if kept := rule.Kept(commit.ID); kept != nil {
		return kept.Droppable
	}
	if rule.IsRequesters(commit.Author) {
		return true
	}
	isPinned := rule.MayCarry(commit) || rule.InStartState(commit.ID)
	return commit.Committer == rule.Bot && rule.IsFromRun(commit) && !isPinned
}

// readLacking returns what the tip has and the branch upstream lacks, parents first: the
// commits to pick, and the newest of those that came from sources, which are merged.
func (r *repair) readLacking(ctx context.Context) (own []policy.Facts, brought []oid.ID, err error) {
	lacking, err := r.Graph.Difference(ctx, []oid.ID{r.result.Tip}, r.BranchTip)
	if err != nil {
		return nil, nil, err
	}
	facts := map[oid.ID]policy.Facts{}
	for _, f := range r.judgement.History.Commits {
		facts[f.ID] = f
	}
	rule := r.judgement.Rule()
	needed := policy.Set{r.result.Tip: true}
	for _, id := range slices.Backward(lacking) {
		f, isListed := facts[id]
		switch {
		case !needed[id]:
			continue
		case !isListed && rule.WasOnBranch(id):
			f.Origin = policy.Origin{Standing: policy.InStart, WasOnBranch: true}
			f.Commit, err = r.commit(id)
			if err != nil {
				return nil, nil, err
			}
		case !isListed || f.Standing == policy.InSource:
			brought = append(brought, id)
			continue
		}
		own = append(own, f)
		for _, parent := range f.Parents {
			needed[parent] = true
		}
	}
	slices.Reverse(own)
	slices.Reverse(brought)
	return own, brought, nil
}

// pick returns onto, with what a commit holds that the branch has no version of.
func (r *repair) pick(ctx context.Context, b *builder, f policy.Facts, onto, like oid.ID) (oid.ID, error) {
	if f.Match != nil && f.Match.Held {
		f.Match = nil // it may hold more commits than that one
	}
	isOnBranch := r.isOnBranch(f)
	isFaithful := f.Match != nil && f.Match.Likeness <= policy.InConflict
	isUnchanged := f.WasOnBranch || isFaithful
	isThereAlready := isOnBranch && isUnchanged
	if f.Standing == policy.Unvouched || isThereAlready {
		return onto, nil
	}
	copiesKept := f.Match != nil && f.Match.Standing == policy.InStart
	isKept := f.Standing == policy.InStart || copiesKept
	if len(f.Parents) > 1 && isKept && isUnchanged && !isRuns(r.judgement.Rule(), f.Commit) {
		return onto, nil // a person has taken their merge off the branch, and what it held is not the run's
	}
	before, isWhole, err := r.changeOf(ctx, f, isOnBranch)
	if err != nil {
		return onto, err
	}
	ontoTree, err := r.Graph.TreeOf(onto)
	if err != nil {
		return onto, err
	}
	merge := history.Merge{Base: before, Ours: ontoTree, Theirs: f.Tree, Like: like, TheirsMayExtend: isWhole}
	if isWhole && !isOnBranch {
		merge, err = r.beyondVersion(ctx, f, merge)
		if err != nil {
			return onto, err
		}
	}
	merged, err := r.Graph.Merge(ctx, merge)
	switch {
	case err != nil:
		return onto, err
	case len(merged.Conflicts) > 0 && like.IsZero():
		return onto, &conflictError{paths: merged.Conflicts}
	case !isWhole || isOnBranch:
		return b.followUp(onto, merged.Tree, f.ID, f.ID)
	case merged.Tree == ontoTree && f.Tree != before:
		return onto, nil
	}
	return b.write(f.ID, f.ID, policy.Links{Tree: merged.Tree, Parents: []oid.ID{onto}}, nil)
}

// changeOf returns the tree against which a commit holds the run's change, and whether that change is all of it.
func (r *repair) changeOf(
	ctx context.Context, f policy.Facts, isOnBranch bool,
) (before oid.ID, isWhole bool, err error) {
	if len(f.Parents) > 1 {
		plain, err := r.Graph.MergeCommits(ctx, f.Parents, f.Tree)
		return plain.Tree, false, err
	}
	// Where a person has amended the run's commit, the sandbox may never have had that
	// version. Its difference from that version would then undo the amendment.
	mayBeStale := f.Match != nil && f.Match.PastTheDoor && r.judgement.Rule().IsRequesters(f.Author)
	if isOnBranch && f.Match != nil && !mayBeStale {
		before, err = r.plainCopy(ctx, f, f.Tree)
		return before, false, err
	}
	if len(f.Parents) == 1 {
		before, err = r.Graph.TreeOf(f.Parents[0])
	}
	return before, true, err
}
