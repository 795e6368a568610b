package judge

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// repeatable indexes other people's commits on the branch. Under another name or
// date, a commit can still repeat one: `git commit` does that at a conflict in a rebase.
type repeatable struct {
	bySubject map[uint64][]*policy.Commit
	byPatch   map[policy.Digest][]*policy.Commit
	isMissing bool // the history neither has nor copies one of them
}

func (m *matcher) readRepeatable(ctx context.Context) (*repeatable, error) {
	r := &repeatable{bySubject: map[uint64][]*policy.Commit{}, byPatch: map[policy.Digest][]*policy.Commit{}}
	for _, candidate := range m.candidates {
		if !m.isSomeonesOnBranch(candidate) || len(candidate.Parents) > 1 {
			continue
		}
		patch, err := m.patchID(ctx, candidate)
		if err != nil {
			return nil, err
		}
		r.bySubject[candidate.Subject] = append(r.bySubject[candidate.Subject], candidate)
		r.byPatch[patch] = append(r.byPatch[patch], candidate)
		r.isMissing = r.isMissing || m.isFree(candidate.ID)
	}
	return r, nil
}

func (m *matcher) isSomeonesOnBranch(commit *policy.Commit) bool {
	origin := m.origins[commit.ID]
	isSomeones := origin.Standing == policy.InStart || origin.Standing == policy.Unvouched
	return isSomeones && origin.WasOnBranch && !m.rule.IsRequesters(commit.Author)
}

// matchRepeated returns someone's commit on the branch whose change a commit repeats, or nil.
func (m *matcher) matchRepeated(ctx context.Context, commit *policy.Commit) (best *policy.Match, err error) {
	if m.repeated == nil {
		m.repeated, err = m.readRepeatable(ctx)
		if err != nil {
			return nil, err
		}
	}
	// The run may well make again, as its own, a change that still stands under its author's name.
	onlyMissing := m.rule.IsRequesters(commit.Author)
	hasCandidates := m.repeated.isMissing || !onlyMissing && len(m.repeated.byPatch) > 0
	if len(commit.Parents) > 1 || !hasCandidates {
		return nil, nil
	}
	patch, err := m.patch(ctx, commit)
	if err != nil {
		return nil, err
	}
	candidates := slices.Concat(m.repeated.byPatch[patch.ID()], m.repeated.bySubject[commit.Subject])
	candidates = slices.DeleteFunc(candidates, func(c *policy.Commit) bool { return onlyMissing && !m.isFree(c.ID) })
	bestDistance := 0
	for _, candidate := range candidates[:min(len(candidates), maxCompared)] {
		other, err := m.patch(ctx, candidate)
		if err != nil {
			return nil, err
		}
		distance := patch.Distance(other)
		if !patch.Overlaps(other) || best != nil && distance >= bestDistance {
			continue
		}
		lacksChange, err := m.lacksChange(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		if lacksChange { // only their subjects are the same
			continue
		}
		best, err = m.compare(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		best.Repeats = true
		bestDistance = distance
	}
	return best, nil
}

// lacksChange reports whether picking the candidate onto the commit would change a file with no conflict.
func (m *matcher) lacksChange(ctx context.Context, commit, candidate *policy.Commit) (bool, error) {
	picked, err := m.Graph.Replay(ctx, candidate.Links, []oid.ID{commit.ID}, commit.Tree)
	if errors.Is(err, history.ErrTooLarge) {
		return false, nil
	}
	return picked.Tree != commit.Tree, err
}

// creditedIn returns the addresses of a commit's author and co-authors, but for the requester's.
func creditedIn(rule *policy.Rule, commit *policy.Commit) map[policy.SearchKey]bool {
	addresses := map[policy.SearchKey]bool{}
	for _, pair := range append(slices.Clip(commit.CoAuthors), commit.Author) {
		if !rule.IsRequesters(pair) {
			addresses[policy.AddressKey(pair.Email)] = true
		}
	}
	return addresses
}

// matchHeld returns someone's commit whose lines a new commit holds under another subject and date, as a squash does.
// That is a commit of a person whom it names, or one that the history has on another side of a merge.
func (m *matcher) matchHeld(ctx context.Context, commit *policy.Commit) (*policy.Match, error) {
	if own := m.origins[commit.ID]; own.WasOnBranch || own.Proven || len(commit.Parents) != 1 {
		return nil, nil
	}
	credited := creditedIn(m.rule, commit)
	for _, origin := range m.origins {
		for _, line := range origin.Added { // she put her lines in herself
			delete(credited, policy.AddressKey(line.Pair.Email))
		}
	}
	compared := 0
	for _, candidate := range slices.Backward(m.candidates) {
		origin := m.origins[candidate.ID]
		_, isPresent := m.present[candidate.ID]
		isElsewhere := !isPresent && !origin.WasOnBranch && origin.Standing != policy.Unpublished
		isCredited := isElsewhere && credited[candidate.Keys.Address]
		isBeside := isPresent && m.sideCommits[commit.ID] && m.isSomeonesOnBranch(candidate)
		if !isCredited && !isBeside || len(candidate.Parents) > 1 {
			continue
		}
		patch, err := m.patch(ctx, commit)
		other, otherErr := m.patch(ctx, candidate)
		if err := errors.Join(err, otherErr); err != nil {
			return nil, err
		}
		if !patch.Overlaps(other) {
			continue
		}
		holds, err := m.bringsLinesOf(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		if holds {
			match, err := m.compare(ctx, commit, candidate)
			if err != nil {
				return nil, err
			}
			match.Repeats = true
			match.Held = true
			return match, nil
		}
		if compared++; compared == maxCompared {
			break
		}
	}
	return nil, nil
}

// bringsLinesOf reports whether a commit has some of the candidate's change, and its parent has not.
func (m *matcher) bringsLinesOf(ctx context.Context, commit, candidate *policy.Commit) (bool, error) {
	isBeneath, err := m.Graph.Reaches(ctx, commit.ID, candidate.ID)
	if err != nil {
		return false, err
	}
	if isBeneath {
		return false, nil
	}
	after, err := m.Graph.Replay(ctx, candidate.Links, []oid.ID{commit.ID}, commit.Tree)
	before, beforeErr := m.Graph.Replay(ctx, candidate.Links, commit.Parents, commit.Tree)
	err = errors.Join(err, beforeErr)
	if errors.Is(err, history.ErrTooLarge) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	isNew := func(path string) bool { return !slices.Contains(before.Absorbed, path) }
	if slices.ContainsFunc(after.Absorbed, isNew) {
		return true, nil
	}
	if len(after.Conflicts) == 0 {
		return false, nil
	}
	return m.addsAllLinesOf(ctx, commit, candidate) // a line beside hers makes a conflict of them
}

func (m *matcher) addsAllLinesOf(ctx context.Context, commit, candidate *policy.Commit) (bool, error) {
	added, err := m.addedLines(ctx, commit)
	hers, herErr := m.addedLines(ctx, candidate)
	for line := range hers {
		if added[line] == "" {
			return false, errors.Join(err, herErr)
		}
	}
	return len(hers) > 0, errors.Join(err, herErr)
}

func (m *matcher) addedLines(ctx context.Context, commit *policy.Commit) (map[string]string, error) {
	var before oid.ID
	for _, parent := range commit.Parents {
		tree, err := m.Graph.TreeOf(parent)
		if err != nil {
			return nil, err
		}
		before = tree
	}
	change, err := m.Graph.ChangedLines(ctx, before, commit.Tree)
	return change.Added, err
}
