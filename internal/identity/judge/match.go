package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// maxCompared bounds the candidates with which one commit is compared, file by file.
const maxCompared = 16

// matcher pairs commits with those that they copy. It asks nobody.
type matcher struct {
	*Case
	*local
	*published
	comparer *comparer

	// An import can give thousands of commits one author and one date, and even one subject.
	byKey     map[policy.SearchKey][]*policy.Commit
	byWork    map[policy.Work][]*policy.Commit
	byPatch   map[policy.Work]map[policy.Digest][]*policy.Commit // filled when it is needed
	repeated  *repeatable                                        // likewise
	present   map[oid.ID]int                                     // the candidates that the new tip reaches
	holders   map[oid.ID]oid.ID                                  // for an original or a version, its first copy
	ofVersion map[oid.ID]*policy.Match
}

func (c *Case) newMatcher(ctx context.Context, l *local, p *published) (m *matcher, err error) {
	m = &matcher{
		Case: c, local: l, published: p,
		comparer:  &comparer{Case: c, local: l, published: p},
		byKey:     map[policy.SearchKey][]*policy.Commit{},
		byWork:    map[policy.Work][]*policy.Commit{},
		byPatch:   map[policy.Work]map[policy.Digest][]*policy.Commit{},
		holders:   map[oid.ID]oid.ID{},
		ofVersion: map[oid.ID]*policy.Match{},
	}
	ids := idsOf(c.rule.Start.Originals())
	for _, candidate := range p.candidates {
		ids = append(ids, candidate.ID)
		m.byKey[candidate.Keys.Dated] = append(m.byKey[candidate.Keys.Dated], candidate)
		m.byKey[candidate.Keys.Titled] = append(m.byKey[candidate.Keys.Titled], candidate)
		m.byWork[candidate.Work()] = append(m.byWork[candidate.Work()], candidate)
	}
	m.present, err = c.Graph.FirstToReach(ctx, []oid.ID{l.update.New}, ids)
	return m, err
}

// factsOfCommits matches the history's commits. Each original goes to one copy: a commit that is upstream
// already keeps its place against a newcomer, and one with the same patch against one without.
func (m *matcher) factsOfCommits(ctx context.Context) ([]policy.Facts, error) {
	facts := make([]policy.Facts, len(m.commits))
	for i, commit := range m.commits {
		facts[i] = policy.Facts{Commit: commit, Origin: m.origins[commit.ID], Settled: m.isSettled[commit.ID]}
	}
	for _, pass := range []struct{ settled, exact bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		for i, f := range facts {
			// Another run may have pushed the very copy that this one could make.
			isOtherRuns := f.Standing == policy.Elsewhere && f.Committer == m.rule.Bot
			mayBeCopy := f.Standing == policy.Unpublished || f.Standing == policy.Forged || isOtherRuns
			if f.Match != nil || m.isSettled[f.ID] != pass.settled || !mayBeCopy {
				continue
			}
			match, err := m.match(ctx, f.Commit, pass.exact)
			if err != nil {
				return nil, err
			}
			passes := isOtherRuns && m.rule.IsFaithful(f.Commit, match) && m.isFree(match.Original.ID)
			if isOtherRuns && !passes {
				continue
			}
			facts[i].Match = match
			if err := m.take(ctx, &facts[i]); err != nil {
				return nil, err
			}
		}
	}
	return facts, m.followAdded(ctx, facts)
}

// followAdded gives the trailers that a person added to a recorded commit to the one that now has its change.
// That one may have been re-authored, and so match nothing.
func (m *matcher) followAdded(ctx context.Context, facts []policy.Facts) error {
	for id, origin := range m.origins {
		if len(origin.Added) == 0 {
			continue
		}
		amended, err := m.commit(id)
		if err != nil {
			return err
		}
		heir, err := m.withPatchOf(ctx, policy.Facts{Commit: amended, Origin: origin}, facts)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(facts, func(f policy.Facts) bool { return f.Commit == heir }); i >= 0 {
			facts[i].Added = lists.AppendNew(slices.Clip(facts[i].Added), origin.Added...)
		}
	}
	return nil
}

// take gives the commit its original, or else notes that it is a second copy.
func (m *matcher) take(ctx context.Context, f *policy.Facts) (err error) {
	match := f.Match
	if match == nil {
		return nil
	}
	original := match.Original.ID
	f.Proven = f.Proven || match.Standing == policy.Unpublished && match.Proven
	first, isTaken := m.holders[original]
	_, isPresent := m.present[original]
	if !isTaken {
		first = original
		m.holders[original] = f.ID
		m.holders[match.Version] = f.ID
	}
	if isTaken || isPresent {
		match.Beneath, err = m.Graph.Reaches(ctx, f.ID, first)
		// A backport may well meet its original later, in a merge of their source.
		match.Second = isTaken || match.Beneath || match.Standing != policy.InSource
	}
	if match.Second && m.returned[original] && m.rule.NamesOthers(f.Commit) {
		f.Settled = false
	}
	return err
}

// match returns what a commit of the history copies, or nil. With exact, only the same patch counts.
func (m *matcher) match(ctx context.Context, commit *policy.Commit, exact bool) (*policy.Match, error) {
	match, err := m.closest(ctx, commit, m.isFree, exact)
	if err != nil {
		return nil, err
	}
	if match != nil {
		return m.throughVersion(ctx, commit, match)
	}
	if exact {
		return nil, nil
	}
	match, err = m.matchUnreadable(ctx, commit)
	if err != nil {
		return nil, err
	}
	hasPassed := m.isSettled[commit.ID] || m.origins[commit.ID].WasOnBranch // so it came before what is like it
	if match != nil || hasPassed {
		return match, nil
	}
	match, err = m.matchRepeated(ctx, commit)
	if err != nil {
		return nil, err
	}
	if match != nil {
		return match, nil
	}
	return m.matchHeld(ctx, commit)
}

// isFree reports whether no commit of the history is or copies the candidate.
func (m *matcher) isFree(id oid.ID) bool {
	_, isPresent := m.present[id]
	_, isTaken := m.holders[id]
	return !isPresent && !isTaken
}

// throughVersion follows a match with one of the run's own earlier commits to what that one copies.
func (m *matcher) throughVersion(
	ctx context.Context, commit *policy.Commit, match *policy.Match,
) (*policy.Match, error) {
	if match.Standing != policy.Unpublished {
		return match, m.asPassed(ctx, commit, match)
	}
	version, err := m.commit(match.Version)
	if err != nil {
		return nil, err
	}
	first, err := m.originalOf(ctx, version)
	if err != nil {
		return nil, err
	}
	hasOriginal := first != nil && (first.Likeness <= policy.InConflict || m.rule.IsFaithful(version, first))
	if !hasOriginal {
		if m.rule.NamesOthers(version) && !match.Proven { // it passed as a copy of something that is gone
			match.Standing = policy.Elsewhere
		}
		return match, nil
	}
	through := *first
	through.Version = version.ID
	through.Likeness = max(first.Likeness, match.Likeness)
	through.Conflicts = first.Conflicts || match.Conflicts
	return &through, nil
}

// originalOf returns somebody's commit that one which the door has let onto the branch copies, or nil.
func (m *matcher) originalOf(ctx context.Context, commit *policy.Commit) (*policy.Match, error) {
	if match, isKnown := m.ofVersion[commit.ID]; isKnown {
		return match, nil
	}
	match, err := m.closest(ctx, commit, nil, false)
	if err != nil {
		return nil, err
	}
	if match == nil {
		match, err = m.matchUnreadable(ctx, commit)
	} else {
		err = m.asPassed(ctx, commit, match)
	}
	m.ofVersion[commit.ID] = match
	return match, err
}

// asPassed takes a copy that the door has passed for a faithful one. After several
// rebases, only the copies in between would show that it differs just where they conflicted.
func (m *matcher) asPassed(ctx context.Context, commit *policy.Commit, match *policy.Match) error {
	if match == nil || match.Likeness <= policy.InConflict || !m.origins[commit.ID].WasOnBranch {
		return nil
	}
	hasPassed, err := m.judge.Store.HasChangedCopy(ctx, m.Run.ID, match.Original.ID, commit.ID)
	if hasPassed {
		match.Likeness = policy.InConflict
	}
	return err
}

// closest returns the candidate that a commit is most like, or nil.
// isFree is nil to leave out the run's own earlier commits, and to take no notice of other copies.
func (m *matcher) closest(
	ctx context.Context, commit *policy.Commit, isFree func(oid.ID) bool, exact bool,
) (*policy.Match, error) {
	finalists, err := m.finalists(ctx, commit, isFree)
	if err != nil {
		return nil, err
	}
	var best *policy.Match
	var bestRank []int
	for _, candidate := range finalists {
		distance, isPlausible, err := m.distance(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		isSpare := isFree == nil || isFree(candidate.ID) || m.origins[candidate.ID].Standing == policy.InSource
		if !isPlausible || exact && (distance > 0 || !isSpare) {
			continue
		}
		match, err := m.compare(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		_, isTaken := m.holders[candidate.ID]
		mayBring := match.Standing == policy.InStart || match.Standing == policy.InSource
		// The lowest rank wins. Of equals that is the oldest, so that no repair undoes a later amendment.
		rank := []int{
			unless(m.rule.Preserves(commit, match.Original, match.Likeness)),
			unless(commit.Work() == candidate.Work()),
			unless(isSpare && (isFree == nil || !isTaken)),
			int(match.Likeness),
			distance,
			unless(match.Likeness > policy.InConflict || mayBring),
			unless(match.Likeness > policy.InConflict || match.Standing == policy.InStart),
			unless(!match.PastTheDoor),
			unless(mayBring),
		}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best = match
			bestRank = rank
		}
	}
	return best, nil
}

func unless(isPreferred bool) int {
	if isPreferred {
		return 0
	}
	return 1
}

// finalists returns a few candidates with the commit's author, date and subject or, failing that, with one of its keys.
func (m *matcher) finalists(
	ctx context.Context, commit *policy.Commit, isFree func(oid.ID) bool,
) ([]*policy.Commit, error) {
	var finalists []*policy.Commit
	add := func(candidates []*policy.Commit) {
		for _, candidate := range candidates {
			if len(finalists) == maxCompared {
				return
			}
			if m.mayBeOriginal(commit, candidate, isFree) && !slices.Contains(finalists, candidate) {
				finalists = append(finalists, candidate)
			}
		}
	}
	if len(m.byWork[commit.Work()]) > maxCompared {
		samePatch, err := m.withSamePatch(ctx, commit)
		if err != nil {
			return nil, err
		}
		add(samePatch)
	}
	if len(finalists) == 0 {
		add(m.byWork[commit.Work()])
	}
	if len(finalists) > 0 || m.claimed[commit.Keys.Dated] {
		return finalists, nil
	}
	for _, original := range m.rule.OriginalsOf(commit) { // git may have trimmed the address
		if candidate := m.parsed[original.ID]; candidate != nil && m.Graph.CanRead(original.ID) {
			add([]*policy.Commit{candidate})
		}
	}
	if !m.rule.HasOwnNames(commit) {
		add(m.byKey[commit.Keys.Dated])
		titled := m.byKey[commit.Keys.Titled]
		add(titled[max(0, len(titled)-maxCompared):])
	}
	return finalists, nil
}

func (m *matcher) mayBeOriginal(commit, candidate *policy.Commit, isFree func(oid.ID) bool) bool {
	standing := m.origins[candidate.ID].Standing
	switch {
	case candidate.ID == commit.ID:
		return false
	case standing == policy.Unpublished:
		return isFree != nil && isFree(candidate.ID)
	case m.origins[commit.ID].RecordedBy != "" && candidate.MayBePickOf(commit):
		return false // a person's cherry-pick does not make a forged name true
	}
	// The run's own commit needs no original, unless the branch has had that.
	return !m.rule.HasOwnNames(commit) || standing == policy.InStart || m.origins[candidate.ID].WasOnBranch
}

// withSamePatch returns the commit's candidates with its patch. Those that are taken go last.
func (m *matcher) withSamePatch(ctx context.Context, commit *policy.Commit) ([]*policy.Commit, error) {
	work := commit.Work()
	if m.byPatch[work] == nil {
		m.byPatch[work] = map[policy.Digest][]*policy.Commit{}
		sameWork := m.byWork[work]
		for _, candidate := range sameWork[max(0, len(sameWork)-2*m.limits.Commits):] {
			patch, err := m.patchID(ctx, candidate)
			if err != nil {
				return nil, err
			}
			m.byPatch[work][patch] = append(m.byPatch[work][patch], candidate)
		}
	}
	patch, err := m.patchID(ctx, commit)
	samePatch := m.byPatch[work][patch]
	for len(samePatch) > maxCompared && !m.holders[samePatch[0].ID].IsZero() {
		samePatch = samePatch[1:]
	}
	m.byPatch[work][patch] = samePatch
	return samePatch, err
}

// distance counts the files that two commits change differently, and reports whether one may copy the other.
func (m *matcher) distance(ctx context.Context, commit, candidate *policy.Commit) (int, bool, error) {
	patch, err := m.patch(ctx, commit)
	if err != nil {
		return 0, false, err
	}
	other, err := m.patch(ctx, candidate)
	if err != nil {
		return 0, false, err
	}
	distance := patch.Distance(other)
	isSameWork := commit.Work() == candidate.Work()
	switch {
	case isSameWork && m.origins[candidate.ID].Standing != policy.Unpublished:
		return distance, true, nil
	case isSameWork && distance == 0:
		return distance, true, nil
	case commit.Keys.Dated == candidate.Keys.Dated || m.rule.MayCarry(commit):
		if patch.Overlaps(other) {
			return distance, true, nil
		}
		hasMoved, err := m.Graph.HaveLinesInCommon(ctx, commit.Links, candidate.Links)
		return distance, hasMoved, err
	}
	return distance, len(patch) > 0 && distance == 0, nil // only the subject is the same
}

func (m *matcher) compare(ctx context.Context, commit, candidate *policy.Commit) (*policy.Match, error) {
	original, err := m.original(ctx, candidate)
	if err != nil {
		return nil, err
	}
	match := &policy.Match{Original: original, Origin: m.origins[candidate.ID], Version: candidate.ID}
	match.Likeness, match.Conflicts, err = m.comparer.compare(ctx, candidate, commit)
	return match, err
}

// matchUnreadable finds an original of which only the start state is left:
// the mirror was lost, and upstream has dropped it.
func (m *matcher) matchUnreadable(ctx context.Context, commit *policy.Commit) (*policy.Match, error) {
	var best *policy.Match
	for _, original := range m.rule.OriginalsOf(commit) {
		if m.Graph.CanRead(original.ID) {
			continue
		}
		patch, err := m.patchID(ctx, commit)
		if err != nil {
			return nil, err
		}
		origin := policy.Origin{Standing: policy.InStart, PastTheDoor: isKeptAsPushed(m.rule, original.ID)}
		match := &policy.Match{Original: original, Origin: origin, Version: original.ID, Likeness: policy.Incomparable}
		switch own := m.origins[commit.ID]; {
		case patch == original.Patch:
			match.Likeness = policy.SamePatch
		case own.WasOnBranch && own.Standing == policy.Unpublished && !own.PastTheDoor: // it has passed before
			match.Likeness = policy.InConflict
		}
		if best == nil || m.isFree(original.ID) && match.Likeness <= best.Likeness {
			best = match
		}
	}
	return best, nil
}
