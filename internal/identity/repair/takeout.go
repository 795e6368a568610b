package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// mustGo reports whether the repair for a commit is to take it out. One that
// stands for a commit on the branch upstream is replaced by that instead: see replay.
func (r *repair) mustGo(other policy.Other) bool {
	switch other.Whose {
	case policy.SecondCopy:
		isUpstreamToo := other.WasOnBranch && r.replayed // a person has merged the two copies there
		return other.Match.Beneath || !r.isOnBranch(other.Facts) || isUpstreamToo
	case policy.ChangedCopy, policy.NotKept:
		return !r.isOnBranch(other.Facts)
	}
	return true
}

// isOnBranch reports whether the branch upstream has a version of the commit, or of what it copies.
func (r *repair) isOnBranch(f policy.Facts) bool {
	if r.onBranch[f.Work()] {
		return true
	}
	if f.Match == nil {
		return false
	}
	version, err := r.commit(f.Match.Version)
	return err == nil && r.onBranch[version.Work()]
}

// takeOut removes other people's commits. What the run put into one stays, as a commit of its own.
func (r *repair) takeOut(ctx context.Context, b *builder) (oid.ID, string, error) {
	going := map[oid.ID]bool{}
	movesToBase := false
	for _, other := range r.judgement.Others {
		if r.mustGo(other) {
			going[other.ID] = true
			movesToBase = movesToBase || other.Standing == policy.Withdrawn
		}
	}
	inBase, err := r.rewrittenInBase(ctx)
	if err != nil {
		return oid.ID{}, "", err
	}
	for _, f := range r.judgement.History.Commits {
		switch {
		case going[f.ID] && f.Standing == policy.Withdrawn, movesToBase && inBase[contentOf(f.Commit)]:
			b.moved[f.ID], err = r.withBase(ctx, b, f.Commit, r.baseTip)
		case going[f.ID] && r.isRunsElsewhere(f):
			err = b.remake(ctx, f.Commit)
		case going[f.ID]:
			b.moved[f.ID], err = r.without(ctx, b, f)
		default:
			err = b.move(ctx, f.Commit)
		}
		if err != nil {
			return oid.ID{}, "", err
		}
	}
	did := "took out " + count(len(going), "commit") + " that this run may not bring"
	if movesToBase {
		did += ", and moved yours onto the base"
	}
	return b.now(r.result.Tip), did, nil
}

// isRunsElsewhere reports whether the run wrote a commit that somebody has rebased on another branch.
func (r *repair) isRunsElsewhere(f policy.Facts) bool {
	rule := r.judgement.Rule()
	return f.Standing == policy.Elsewhere && f.Author == rule.Author && rule.IsFromRun(f.Commit) &&
		!rule.NamesOthers(f.Commit)
}

// without returns what stands for a commit that is taken out.
func (r *repair) without(ctx context.Context, b *builder, f policy.Facts) (beneath oid.ID, err error) {
	for _, parent := range b.parentsNow(f.Commit) {
		beneath, err = b.join(ctx, beneath, parent, oid.ID{}, f.ID)
		if err != nil {
			return beneath, err
		}
	}
	match := f.Match
	if match == nil {
		return beneath, nil
	}
	if match.Second && !match.Beneath {
		beneath, err = r.withOriginal(ctx, b, f, beneath)
		if err != nil {
			return beneath, err
		}
	}
	switch {
	case f.Standing == policy.Forged && match.Standing == policy.InStart && !match.Second:
		original, err := r.commit(match.Original.ID) // the bot has replaced somebody's commit
		if err != nil {
			return beneath, err
		}
		return r.copyAgain(ctx, b, f, original, oid.ID{})
	case f.Standing != policy.Unpublished || match.Likeness <= policy.CleanMerge:
		return beneath, nil
	}
	return r.withOwnPart(ctx, b, f, beneath)
}

// withOwnPart returns beneath, and above it what the run has put into a copy. Inside a conflict that is
// only the lines that it wrote: what it chose to leave out there was left out for the copy's sake.
func (r *repair) withOwnPart(ctx context.Context, b *builder, f policy.Facts, beneath oid.ID) (oid.ID, error) {
	plain, plainErr := r.plainCopy(ctx, f, oid.ID{})
	resolved, resolvedErr := r.plainCopy(ctx, f, f.Tree)
	written, writtenErr := r.newLines(ctx, f)
	tree, treeErr := r.Graph.TreeOf(beneath)
	if err := errors.Join(plainErr, resolvedErr, writtenErr, treeErr); err != nil {
		return beneath, err
	}
	if err := r.checkRestIsOwn(ctx, f, resolved); err != nil {
		return beneath, err
	}
	withWritten, err := r.Graph.WithLinesOf(ctx, plain, resolved, written)
	if err != nil {
		return beneath, err
	}
	for _, change := range [][2]oid.ID{{plain, withWritten}, {resolved, f.Tree}} {
		tree, err = b.merge(ctx, history.Merge{Base: change[0], Ours: tree, Theirs: change[1]})
		if err != nil {
			return beneath, err
		}
	}
	return b.followUp(beneath, tree, f.Match.Original.ID, f.ID)
}

// withOriginal merges a second copy's original in its place, if the history has that.
// Otherwise the merge that joins the two sides would undo their change.
func (r *repair) withOriginal(ctx context.Context, b *builder, f policy.Facts, beneath oid.ID) (oid.ID, error) {
	original := f.Match.Original.ID
	if !r.Graph.Has(original) {
		return beneath, nil
	}
	isPresent, err := r.Graph.Reaches(ctx, r.result.Tip, original)
	if err != nil {
		return beneath, err
	}
	if !isPresent {
		return beneath, nil
	}
	return b.join(ctx, beneath, b.now(original), f.Tree, f.ID)
}

// plainCopy returns the tree that a copy would have with nothing of the run's in it, but conflicts resolved as in like.
func (r *repair) plainCopy(ctx context.Context, f policy.Facts, like oid.ID) (oid.ID, error) {
	if !r.Graph.CanRead(f.Match.Version) {
		return oid.ID{}, history.ErrTooLarge // nobody can tell any more what is whose
	}
	version, err := r.commit(f.Match.Version)
	if err != nil {
		return oid.ID{}, err
	}
	replayed, err := r.Graph.Replay(ctx, version.Links, f.Parents, like)
	return replayed.Tree, err
}

// content is what the door's rewrite keeps of a commit.
type content struct {
	tree       oid.ID
	subject    uint64
	authoredAt int64
}

func contentOf(c *policy.Commit) content { return content{c.Tree, c.Subject, c.AuthoredAt().Unix()} }

// rewrittenInBase returns the content of the base's commits that the history lacks.
func (r *repair) rewrittenInBase(ctx context.Context) (map[content]bool, error) {
	commits, err := r.log(ctx, r.baseTip, r.result.Tip)
	found := map[content]bool{}
	for _, commit := range commits {
		found[contentOf(commit)] = true
	}
	return found, err
}

// withBase returns what stands for a commit that a tip of the base replaces: that
// tip, with any of the run's commits that are beneath the commit and not replaced.
func (r *repair) withBase(ctx context.Context, b *builder, commit *policy.Commit, base oid.ID) (oid.ID, error) {
	var err error
	for _, parent := range commit.Parents {
		isRuns := slices.ContainsFunc(r.judgement.Own(), func(own *policy.Commit) bool { return own.ID == parent })
		if isRuns && err == nil {
			base, err = b.join(ctx, b.now(parent), base, oid.ID{}, commit.ID)
		}
	}
	return base, err
}

// moveOnto is a rebase that keeps what merges hold.
func (r *repair) moveOnto(ctx context.Context, b *builder) (oid.ID, string, error) {
	onto := cmp.Or(r.Onto, r.baseTip)
	ids, err := r.Graph.Difference(ctx, []oid.ID{r.result.Tip}, r.After, r.baseTip)
	if err != nil {
		return oid.ID{}, "", err
	}
	moving := policy.Set{}
	for _, id := range ids {
		moving[id] = true
		commit, err := r.commit(id)
		if err != nil {
			return oid.ID{}, "", err
		}
		for _, parent := range commit.Parents {
			if !moving[parent] {
				b.moved[parent] = onto
			}
		}
		if err := b.move(ctx, commit); err != nil {
			return oid.ID{}, "", err
		}
	}
	did := "moved " + count(len(ids), "commit") + " onto " + onto.Short()
	if len(ids) == 0 {
		return onto, did, nil
	}
	return b.now(r.result.Tip), did, nil
}
