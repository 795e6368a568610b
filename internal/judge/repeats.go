package judge

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/policy"
)

// repeatable indexes other people's commits on the branch. Under another name or
// date, a commit can still repeat one: `git commit` does that at a conflict in a rebase.
type repeatable struct {
	bySubject map[uint64][]*policy.Commit
	byPatch   map[policy.Digest][]*policy.Commit
	missing   []*policy.Commit // those that the history neither has nor copies
}

func (m *matcher) readRepeatable(ctx context.Context) (*repeatable, error) {
	r := &repeatable{bySubject: map[uint64][]*policy.Commit{}, byPatch: map[policy.Digest][]*policy.Commit{}}
	for _, candidate := range m.candidates {
		origin := m.origins[candidate.ID]
		isSomeones := origin.Standing == policy.InStart || origin.Standing == policy.Unvouched
		if !isSomeones || !origin.WasOnBranch || m.rule.IsRequesters(candidate.Author) || len(candidate.Parents) > 1 {
			continue
		}
		patch, err := m.patchID(ctx, candidate)
		if err != nil {
			return nil, err
		}
		r.bySubject[candidate.Subject] = append(r.bySubject[candidate.Subject], candidate)
		r.byPatch[patch] = append(r.byPatch[patch], candidate)
		if m.isFree(candidate.ID) {
			r.missing = append(r.missing, candidate)
		}
	}
	return r, nil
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
	if len(commit.Parents) > 1 || len(m.repeated.byPatch) == 0 || onlyMissing && len(m.repeated.missing) == 0 {
		return nil, nil
	}
	patch, err := m.patch(ctx, commit)
	if err != nil {
		return nil, err
	}
	candidates := slices.Concat(m.repeated.byPatch[patch.ID()], m.repeated.bySubject[commit.Subject], m.repeated.missing)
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
		match, err := m.compare(ctx, commit, candidate)
		if err != nil {
			return nil, err
		}
		if match.Likeness <= policy.InConflict || commit.Subject == candidate.Subject {
			match.Repeats = true
			best = match
			bestDistance = distance
		}
	}
	return best, nil
}
