package repair

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// canSplit reports whether the commit holds someone's work and more, or under the wrong name or message.
func (r *repair) canSplit(f policy.Facts) bool {
	match := f.Match
	if f.Settled || match == nil || match.Likeness == policy.Incomparable || !r.Graph.CanRead(match.Original.ID) {
		return false
	}
	original, err := r.commit(match.Original.ID)
	if err != nil || r.wasSplit[original.Work()] {
		return false
	}
	isLost := func(lost policy.Facts) bool {
		return lost.ID == original.ID || lost.Match != nil && lost.Match.Original.ID == original.ID
	}
	givesBack := match.Repeats && slices.ContainsFunc(r.judgement.History.Lost, isLost)
	return givesBack || r.judgement.Whose(f.ID) == policy.ChangedCopy
}

// split makes each such commit a faithful copy again, with what else it held as a commit of the run's own.
// Every later commit keeps its files.
//
//	o───C───o      o───copy───follow-up───o
func (r *repair) split(ctx context.Context, b *builder) (oid.ID, string, error) {
	var originals []*policy.Commit
	for _, f := range r.judgement.History.Commits {
		if !r.canSplit(f) {
			if err := b.move(ctx, f.Commit); err != nil {
				return oid.ID{}, "", err
			}
			continue
		}
		original, err := r.commit(f.Match.Original.ID)
		if err != nil {
			return oid.ID{}, "", err
		}
		copied, err := r.copyAgain(ctx, b, f, original, f.Tree)
		if err != nil {
			return oid.ID{}, "", err
		}
		plain, err := r.Graph.TreeOf(copied)
		if err != nil {
			return oid.ID{}, "", err
		}
		if err := r.checkRestIsOwn(ctx, f, plain); err != nil {
			return oid.ID{}, "", err
		}
		b.moved[f.ID], err = b.followUp(copied, f.Tree, original.ID, f.ID)
		if err != nil {
			return oid.ID{}, "", err
		}
		originals = append(originals, original)
	}
	for _, original := range originals {
		r.wasSplit[original.Work()] = true
	}
	did := "restored " + count(len(originals), "commit") + " of others; any change of yours follows as your own commit"
	return b.now(r.result.Tip), did, nil
}

// copyAgain returns a faithful copy in place of a commit, with conflicts resolved as in like.
func (r *repair) copyAgain(
	ctx context.Context, b *builder, f policy.Facts, original *policy.Commit, like oid.ID,
) (oid.ID, error) {
	parents := withoutZero(b.parentsNow(f.Commit)...)
	if slices.Equal(parents, original.Parents) && r.Graph.Has(original.ID) {
		return original.ID, nil
	}
	version, err := r.commit(f.Match.Version)
	if err != nil {
		return oid.ID{}, err
	}
	replayed, err := r.Graph.Replay(ctx, version.Links, parents, like)
	if err != nil {
		return oid.ID{}, err
	}
	text := original.ID
	if b.rule.KeepsText(f.Commit, f.Match.Original) {
		text = f.ID // with any note of where it was picked from
	}
	return b.write(text, f.ID, policy.Links{Tree: replayed.Tree, Parents: parents}, nil)
}
