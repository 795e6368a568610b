package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// losses are what a push takes off the branch that the rule protects.
type losses struct {
	lost    []policy.Facts
	granted []*policy.Commit
	// heirs are commits that look like the run's own, and in which a person's change lives on.
	heirs []policy.Original
}

// findLosses holds each protected commit that the push drops against the history's commits.
func (m *matcher) findLosses(ctx context.Context, commits []policy.Facts) (l losses, err error) {
	copies := map[oid.ID]policy.Facts{} // the faithful ones, by what they copy
	for _, f := range commits {
		if f.Match != nil && m.keepsChange(f) {
			copies[f.Match.Original.ID] = f
			copies[f.Match.Version] = f
		}
	}
	var missing []policy.Facts
	for _, commit := range m.dropped {
		dropped := policy.Facts{Commit: commit, Origin: m.origins[commit.ID]}
		if dropped.Standing == policy.Unpublished && !dropped.PastTheDoor {
			dropped.Match, err = m.originalOf(ctx, commit)
			if err != nil {
				return l, err
			}
		}
		if !m.rule.Protects(dropped) {
			continue
		}
		heir, survives, err := m.survivor(ctx, dropped, copies, commits)
		if err != nil {
			return l, err
		}
		if !survives {
			missing = append(missing, dropped)
			continue
		}
		isUnpinned := heir != nil && dropped.PastTheDoor && dropped.Standing != policy.InStart
		if isUnpinned && m.rule.Clean(policy.Facts{Commit: heir, Origin: dropped.Origin}.WithoutAdded()) {
			original, err := m.original(ctx, heir)
			if err != nil {
				return l, err
			}
			l.heirs = append(l.heirs, *original)
		}
	}
	type finder func(context.Context, []policy.Facts) (policy.Set, error)
	for _, find := range []finder{m.repeatedInHistory, m.mergedIntoBase} {
		found, err := find(ctx, missing)
		if err != nil {
			return l, err
		}
		missing = slices.DeleteFunc(missing, func(f policy.Facts) bool { return found[f.ID] })
	}
	for _, dropped := range missing {
		if m.rule.MayDrop(dropped) {
			l.granted = append(l.granted, dropped.Commit)
		} else {
			l.lost = append(l.lost, dropped)
		}
	}
	return l, nil
}

func (m *matcher) keepsChange(f policy.Facts) bool {
	return m.rule.IsFaithful(f.Commit, f.Match) || m.rule.Preserves(f.Commit, f.Match.Original, f.Match.Likeness)
}

// survivor reports whether a dropped commit lives on, and returns the copy in which it does, if one is known.
func (m *matcher) survivor(
	ctx context.Context, dropped policy.Facts, copies map[oid.ID]policy.Facts, commits []policy.Facts,
) (*policy.Commit, bool, error) {
	if copied, found := copies[dropped.ID]; found {
		return copied.Commit, true, nil
	}
	if dropped.Match != nil { // it is the run's copy of somebody's commit
		_, isPresent := m.present[dropped.Match.Original.ID]
		_, isCopied := copies[dropped.Match.Original.ID]
		if isPresent || isCopied {
			return nil, true, nil
		}
	}
	if dropped.Proven { // its names may be mended, so its change alone must stay
		heir, err := m.withPatchOf(ctx, dropped, commits)
		if err != nil {
			return heir, true, err
		}
		if heir != nil {
			return heir, true, nil
		}
	}
	addsNothing, err := m.addsNothing(ctx, dropped.Commit)
	return nil, addsNothing, err
}

func (m *matcher) withPatchOf(
	ctx context.Context, dropped policy.Facts, commits []policy.Facts,
) (*policy.Commit, error) {
	for _, f := range commits {
		lacks := func(line policy.TrailerLine) bool {
			return slices.Contains(dropped.Trailers, line) && !slices.Contains(f.Trailers, line)
		}
		if f.Settled || f.Subject != dropped.Subject || slices.ContainsFunc(dropped.Added, lacks) {
			continue
		}
		isSame, err := m.hasSameChange(ctx, dropped.Commit, f.Commit)
		if err != nil {
			return f.Commit, err
		}
		if isSame {
			return f.Commit, nil
		}
	}
	return nil, nil
}

// addsNothing reports whether a commit is a merge that holds no change of its own, and brings
// only what the base or the new tip has, or what the push drops and answers for by itself.
func (m *matcher) addsNothing(ctx context.Context, merge *policy.Commit) (bool, error) {
	if len(merge.Parents) < 2 {
		return false, nil
	}
	brought, err := m.Graph.Difference(ctx, merge.Parents[1:], merge.Parents[0], m.update.New, m.BaseTip())
	if err != nil {
		return false, err
	}
	isAnswered := lists.Set(commitIDs(m.dropped))
	if slices.ContainsFunc(brought, func(id oid.ID) bool { return !isAnswered[id] }) {
		return false, nil
	}
	return m.Graph.IsPlainMerge(ctx, merge.Links)
}

// repeatedInHistory finds the commits of which the new tip reaches another version with the very same
// change: the one that a person only rebased, or one that has been rebased into the base.
func (m *matcher) repeatedInHistory(ctx context.Context, missing []policy.Facts) (policy.Set, error) {
	if len(missing) == 0 {
		return nil, nil
	}
	keys := map[policy.SearchKey]bool{}
	for _, dropped := range missing {
		keys[dropped.Keys.Dated] = true
	}
	ids, err := m.Graph.Search(ctx, []oid.ID{m.update.New}, keys)
	if err != nil {
		return nil, err
	}
	versions, err := m.readAll(ctx, ids)
	if err != nil {
		return nil, err
	}
	byWork := map[policy.Work][]*policy.Commit{}
	for _, version := range versions {
		byWork[version.Work()] = append(byWork[version.Work()], version)
	}
	found := policy.Set{}
	for _, dropped := range missing {
		sameWork := byWork[dropped.Work()]
		for i, version := range sameWork[:min(len(sameWork), maxCompared)] {
			match, err := m.compare(ctx, version, dropped.Commit)
			if err != nil {
				return nil, err
			}
			// A version beneath the dropped commit is an earlier change that merely looks the same.
			isBeneath, err := m.Graph.Reaches(ctx, dropped.ID, version.ID)
			if err != nil {
				return nil, err
			}
			isSame := match.Likeness < policy.InConflict && m.rule.Preserves(version, match.Original, match.Likeness)
			if isBeneath || !isSame {
				continue
			}
			isReverted, err := m.isRevertedInBase(ctx, version)
			if err != nil {
				return nil, err
			}
			if !isReverted {
				found[dropped.ID] = true
				byWork[dropped.Work()] = slices.Delete(sameWork, i, i+1)
				break
			}
		}
	}
	return found, nil
}

// isRevertedInBase reports whether the part of the base that the new tip has holds a commit, but no longer its change.
func (m *matcher) isRevertedInBase(ctx context.Context, commit *policy.Commit) (bool, error) {
	base, err := m.Graph.MergeBase(ctx, m.update.New, []oid.ID{m.BaseTip()})
	if err != nil {
		return false, err
	}
	isInBase, err := m.Graph.Reaches(ctx, base, commit.ID)
	if err != nil {
		return false, err
	}
	if !isInBase || len(commit.Parents) > 1 {
		return false, nil
	}
	tree, err := m.Graph.TreeOf(base)
	if err != nil {
		return false, err
	}
	picked, err := m.Graph.Replay(ctx, commit.Links, []oid.ID{base}, oid.ID{})
	if errors.Is(err, history.ErrTooLarge) {
		return false, nil
	}
	return picked.Tree != tree && len(picked.Conflicts)+len(picked.Absorbed) == 0, err
}

// mergedIntoBase finds the commits whose change the base has got in another form, as by a squash.
func (m *matcher) mergedIntoBase(ctx context.Context, missing []policy.Facts) (policy.Set, error) {
	const maxTried = 32
	if len(missing) == 0 || m.update.New.IsZero() {
		return nil, nil
	}
	outer, err := m.outerBases(ctx)
	if err != nil {
		return nil, err
	}
	base, err := m.Graph.MergeBase(ctx, m.update.New, outer)
	if err != nil {
		return nil, err
	}
	if base.IsZero() {
		return nil, nil
	}
	found := policy.Set{}
	for _, dropped := range slices.Backward(missing[max(0, len(missing)-maxTried):]) {
		if found[dropped.ID] || len(dropped.Parents) == 0 {
			continue
		}
		fork, err := m.Graph.MergeBase(ctx, dropped.ID, []oid.ID{base})
		if err != nil {
			return nil, err
		}
		// It may be there with all that is beneath it, or by itself.
		for _, from := range []oid.ID{fork, dropped.Parents[0]} {
			isMerged, err := m.hasChange(ctx, from, dropped.Commit, fork, base)
			if err != nil {
				return nil, err
			}
			if !isMerged || from != fork && len(dropped.Parents) > 1 {
				continue
			}
			ids, err := m.Graph.Difference(ctx, []oid.ID{dropped.ID}, from)
			if err != nil {
				return nil, err
			}
			for _, id := range ids {
				found[id] = true
			}
		}
	}
	return found, nil
}

// hasChange reports whether the base has made, since the fork, the change from one commit to
// another, and the new tip has not undone it.
func (m *matcher) hasChange(ctx context.Context, from oid.ID, to *policy.Commit, fork, base oid.ID) (bool, error) {
	change := policy.Links{Tree: to.Tree, Parents: []oid.ID{from}}
	onBase, baseErr := m.Graph.Replay(ctx, change, []oid.ID{base}, oid.ID{})
	onTip, tipErr := m.Graph.Replay(ctx, change, []oid.ID{m.update.New}, oid.ID{})
	baseTree, baseTreeErr := m.Graph.TreeOf(base)
	tipTree, tipTreeErr := m.Graph.TreeOf(m.update.New)
	err := errors.Join(baseErr, tipErr, baseTreeErr, tipTreeErr)
	if errors.Is(err, history.ErrTooLarge) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	isInBase := onBase.Tree == baseTree && len(onBase.Conflicts) == 0 && len(onBase.Absorbed) > 0
	isUndone := onTip.Tree != tipTree && len(onTip.Conflicts) == 0
	if !isInBase || isUndone {
		return false, nil
	}
	return m.comparer.differAtAll(ctx, fork, base, onBase.Absorbed)
}
