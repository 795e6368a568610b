package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// findPublished looks through upstream for each commit that does not pass, and
// for the commit that it may copy, so that nobody's work is taken for a forgery.
func (e *evidence) findPublished(ctx context.Context) error {
	e.history.Published = map[oid.ID]policy.Publication{}
	var suspects []*policy.Commit
	keys := map[policy.Authorship]bool{}
	for _, commit := range e.history.Commits {
		switch {
		case e.rule.Clean(commit) || e.rule.InStartState(commit.ID):
		case e.mirror.Has(commit.ID) && !e.isOwn(commit): // a mirror holds only what upstream has held
			e.history.Published[commit.ID] = policy.Publication{Original: policy.Original{ID: commit.ID}}
		case e.rule.NamesOthers(commit) && !e.rule.MayCarry(commit):
			suspects = append(suspects, commit)
			keys[commit.Authorship()] = true
		}
	}
	if len(suspects) > 0 {
		if err := e.findCopied(ctx, suspects, keys); err != nil {
			return err
		}
	}
	if err := e.namePlaces(ctx); err != nil {
		return err
	}
	unexplained := slices.DeleteFunc(suspects, func(c *policy.Commit) bool {
		_, found := e.history.Published[c.ID]
		return found || e.history.Settled[c.ID] || e.isOwn(c) || e.rule.Modes.Author == policy.Observe
	})
	return e.findInPulls(ctx, unexplained)
}

// findCopied finds the originals of the suspects, on any branch that the case has listed or the run has seen.
func (e *evidence) findCopied(ctx context.Context, suspects []*policy.Commit, keys map[policy.Authorship]bool) error {
	candidates, err := e.readCandidates(ctx, keys)
	if err != nil {
		return err
	}
	for _, commit := range suspects {
		finalists, err := e.finalists(ctx, commit, candidates)
		if err != nil {
			return err
		}
		published, found, err := e.pickOriginal(ctx, commit, finalists)
		if err != nil {
			return err
		}
		if found {
			e.history.Published[commit.ID] = published
		}
	}
	return nil
}

// candidate is a published commit with a suspect's author and author date.
type candidate struct {
	*policy.Commit
	inSource  bool
	inHistory bool // the pushed tip reaches it
}

// candidateIndex lists candidates, oldest first. An import can give thousands of
// commits one author and one date, and even one subject.
type candidateIndex struct {
	byAuthorship map[policy.Authorship][]candidate
	byWork       map[policy.Work][]candidate
	byPatch      map[policy.Work]map[policy.Digest][]candidate // filled when it is needed
}

func (e *evidence) readCandidates(ctx context.Context, keys map[policy.Authorship]bool) (*candidateIndex, error) {
	tips := slices.Concat(e.trusted, e.shownTips, tipIDs(e.allBranches), e.readable(idsOf(e.start.Originals())))
	byKey, err := e.Graph.ByAuthorship(ctx, tips, keys)
	if err != nil {
		return nil, err
	}
	var ids []oid.ID
	var commits []*policy.Commit
	for _, sameKey := range byKey {
		for _, id := range sameKey {
			commit, err := e.commit(id)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
			commits = append(commits, commit)
		}
	}
	if err := e.readOwn(ctx, commits); err != nil {
		return nil, err
	}
	sourceOf, err := e.Graph.FirstToReach(ctx, tipIDs(e.sources), ids)
	if err != nil {
		return nil, err
	}
	reached, err := e.Graph.FirstToReach(ctx, []oid.ID{e.update.New}, ids)
	if err != nil {
		return nil, err
	}
	index := &candidateIndex{
		byAuthorship: map[policy.Authorship][]candidate{},
		byWork:       map[policy.Work][]candidate{},
		byPatch:      map[policy.Work]map[policy.Digest][]candidate{},
	}
	for _, commit := range commits {
		_, inSource := sourceOf[commit.ID]
		_, inHistory := reached[commit.ID]
		isSomeones := inSource || e.rule.InStartState(commit.ID) || !e.isOwn(commit)
		if isSomeones && !e.own.recorded[commit.ID] {
			found := candidate{commit, inSource, inHistory}
			index.byAuthorship[commit.Authorship()] = append(index.byAuthorship[commit.Authorship()], found)
			index.byWork[commit.Work()] = append(index.byWork[commit.Work()], found)
		}
	}
	return index, nil
}

// maxCompared bounds the candidates with which one commit is compared, file by file.
const maxCompared = 16

// finalists narrows a commit's candidates to those with its subject and, if those
// are too many, to those with its patch. Where none is left, the wider list counts.
func (e *evidence) finalists(ctx context.Context, commit *policy.Commit, index *candidateIndex) ([]candidate, error) {
	work := commit.Work()
	sameWork := index.byWork[work]
	if len(sameWork) == 0 {
		return index.byAuthorship[commit.Authorship()], nil
	}
	if len(sameWork) <= maxCompared {
		return sameWork, nil
	}
	if index.byPatch[work] == nil {
		index.byPatch[work] = map[policy.Digest][]candidate{}
		for _, other := range sameWork[max(0, len(sameWork)-e.limits.Commits):] {
			if err := e.setPatches(ctx, other.Commit); err != nil {
				return nil, err
			}
			index.byPatch[work][other.Patch] = append(index.byPatch[work][other.Patch], other)
		}
	}
	if err := e.setPatches(ctx, commit); err != nil {
		return nil, err
	}
	if samePatch := index.byPatch[work][commit.Patch]; samePatch != nil {
		return samePatch, nil
	}
	return sameWork, nil
}

// pickOriginal returns the candidate that a commit is most like. One with another
// subject counts only if it changes some of the same files, as after a reword.
func (e *evidence) pickOriginal(
	ctx context.Context, commit *policy.Commit, finalists []candidate,
) (best policy.Publication, found bool, err error) {
	if len(finalists) == 0 {
		return best, false, nil
	}
	patch, err := e.patch(ctx, commit)
	if err != nil {
		return best, false, err
	}
	bestScore := -1
	repeated := false
	for _, other := range finalists[:min(len(finalists), maxCompared)] {
		otherPatch, err := e.patch(ctx, other.Commit)
		if err != nil {
			return best, false, err
		}
		if !commit.SameWork(other.Commit) && !patch.Overlaps(otherPatch) {
			continue
		}
		original, err := e.original(ctx, other.Commit)
		if err != nil {
			return best, false, err
		}
		samePatch := commit.Patch == original.Patch
		if samePatch && other.inHistory && !repeated {
			repeated, err = e.Graph.Reaches(ctx, commit.ID, other.ID)
			if err != nil {
				return best, false, err
			}
		}
		score := rank(e.rule.InStartState(other.ID), other.inSource, commit.Copies(&original), samePatch)
		if score > bestScore {
			bestScore = score
			best = policy.Publication{Original: original, InSource: other.inSource}
		}
	}
	best.Repeated = repeated
	return best, bestScore >= 0, nil
}

// rank orders candidates by several tests, the most important first.
func rank(tests ...bool) int {
	score := 0
	for _, passed := range tests {
		score *= 2
		if passed {
			score++
		}
	}
	return score
}

// namePlaces finds a branch for each commit that is published, for the hint.
func (e *evidence) namePlaces(ctx context.Context) error {
	if len(e.history.Published) == 0 {
		return nil
	}
	var ids []oid.ID
	for _, published := range e.history.Published {
		ids = append(ids, published.Original.ID)
	}
	for _, commit := range e.history.Commits {
		if e.mirror.Has(commit.ID) {
			ids = append(ids, commit.ID)
		}
	}
	tips := slices.Concat(e.sources, e.allBranches)
	tipOf, err := e.Graph.FirstToReach(ctx, tipIDs(tips), ids)
	if err != nil {
		return err
	}
	e.history.OnOtherBranch = policy.Set{}
	for id := range tipOf {
		e.history.OnOtherBranch[id] = true
	}
	for id, published := range e.history.Published {
		if i, found := tipOf[published.Original.ID]; found {
			published.Place = policy.Source(tips[i].branch)
			e.history.Published[id] = published
		}
	}
	return nil
}
