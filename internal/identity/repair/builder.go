package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// builder makes one step's commits.
type builder struct {
	graph *history.Graph
	rule  *policy.Rule
	// moved has what stands for each commit in the new history. That is zero if nothing beneath it is left.
	moved map[oid.ID]oid.ID
	// settles keeps the run's own lines in a conflict, in place of declining. settled are the paths where it did.
	settles bool
	settled []string
}

func (b *builder) now(id oid.ID) oid.ID {
	if moved, hasMoved := b.moved[id]; hasMoved {
		return moved
	}
	return id
}

func (b *builder) parentsNow(commit *policy.Commit) []oid.ID {
	parents := make([]oid.ID, len(commit.Parents))
	for i, parent := range commit.Parents {
		parents[i] = b.now(parent)
	}
	return parents
}

func withoutZero(ids ...oid.ID) []oid.ID { return slices.DeleteFunc(slices.Clone(ids), oid.ID.IsZero) }

// write makes a commit in place of another, with the author and the message of text.
func (b *builder) write(text, replaced oid.ID, links policy.Links, editMessage policy.Edit) (oid.ID, error) {
	textRaw, textErr := b.graph.Raw(text)
	replacedRaw, replacedErr := b.graph.Raw(replaced)
	if err := errors.Join(textErr, replacedErr); err != nil {
		return oid.ID{}, err
	}
	raw, err := b.rule.Rebuild(policy.Rebuild{
		Links: links, Text: textRaw, Replaces: replacedRaw, EditMessage: editMessage,
	})
	if err != nil {
		return oid.ID{}, err
	}
	return b.graph.Put(plumbing.CommitObject, raw)
}

// add makes a new commit of the run's, dated as another.
func (b *builder) add(links policy.Links, message string, datedAs oid.ID) (oid.ID, error) {
	dated, err := b.graph.Raw(datedAs)
	if err != nil {
		return oid.ID{}, err
	}
	raw, err := b.rule.NewCommit(links, message, dated)
	if err != nil {
		return oid.ID{}, err
	}
	return b.graph.Put(plumbing.CommitObject, raw)
}

// followUp returns the parent, or a commit of the run's own above it if the tree is another.
func (b *builder) followUp(parent, tree, about, datedAs oid.ID) (oid.ID, error) {
	before, err := b.graph.TreeOf(parent)
	if err != nil {
		return parent, err
	}
	isEmpty := parent.IsZero() && tree == oid.Sum(plumbing.TreeObject, nil)
	if before == tree || isEmpty {
		return parent, nil
	}
	return b.add(policy.Links{Tree: tree, Parents: withoutZero(parent)}, "Follow up on "+about.Short(), datedAs)
}

// merge is the graph's, but fails at a conflict unless the builder settles those.
func (b *builder) merge(ctx context.Context, merge history.Merge) (oid.ID, error) {
	merged, err := b.graph.Merge(ctx, merge)
	if err != nil {
		return oid.ID{}, err
	}
	return merged.Tree, b.meet(merged.Conflicts)
}

func (b *builder) meet(conflicts []string) error {
	if len(conflicts) > 0 && !b.settles {
		return &conflictError{paths: conflicts}
	}
	b.settled = append(b.settled, conflicts...)
	return nil
}

// move puts a commit on its parents as they are now, if any has moved. A merge
// keeps what it holds beyond them. A commit that is left with no change goes.
func (b *builder) move(ctx context.Context, commit *policy.Commit) error {
	if slices.Equal(b.parentsNow(commit), commit.Parents) {
		return nil
	}
	return b.remake(ctx, commit)
}

// remake is move, even if no parent has moved.
func (b *builder) remake(ctx context.Context, commit *policy.Commit) error {
	parents := b.parentsNow(commit)
	makeTree := b.followParents
	if len(parents) > 1 && !slices.ContainsFunc(parents, oid.ID.IsZero) {
		makeTree = b.mergeAgain
	}
	tree, err := makeTree(ctx, commit)
	if err != nil {
		return err
	}
	return b.place(ctx, commit, tree, nil)
}

// followParents returns a commit's tree, with the change that each of its parents has undergone.
func (b *builder) followParents(ctx context.Context, commit *policy.Commit) (oid.ID, error) {
	tree := commit.Tree
	for i, parent := range b.parentsNow(commit) {
		before, beforeErr := b.treeAsMerged(ctx, commit, i)
		after, afterErr := b.graph.TreeOf(parent)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return tree, err
		}
		merged, err := b.merge(ctx, history.Merge{Base: before, Ours: after, Theirs: tree})
		if err != nil {
			return tree, err
		}
		tree = merged
	}
	return tree, nil
}

// mergeAgain returns git's merge of the parents as they are now, and what the commit held beyond the old ones.
// So a change that one parent has lost stays if another has it too.
func (b *builder) mergeAgain(ctx context.Context, commit *policy.Commit) (oid.ID, error) {
	follower := &builder{graph: b.graph, moved: b.moved, settles: true}
	resolved, err := follower.followParents(ctx, commit)
	if err != nil {
		return oid.ID{}, err
	}
	before, beforeErr := b.graph.MergeCommits(ctx, commit.Parents, commit.Tree)
	after, afterErr := b.graph.MergeCommits(ctx, b.parentsNow(commit), resolved)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return oid.ID{}, err
	}
	// The old resolution serves, unless the parents' changes have met it.
	unresolved := lists.Filter(follower.settled, func(path string) bool {
		return slices.Contains(after.Conflicts, path) || slices.Contains(before.Conflicts, path)
	})
	if err := b.meet(unresolved); err != nil {
		return oid.ID{}, err
	}
	return b.merge(ctx, history.Merge{Base: before.Tree, Ours: after.Tree, Theirs: commit.Tree})
}

// treeAsMerged returns the tree of a commit's nth parent.
// One that goes with all its history may have come as a subtree.
func (b *builder) treeAsMerged(ctx context.Context, commit *policy.Commit, n int) (oid.ID, error) {
	tree, err := b.graph.TreeOf(commit.Parents[n])
	if err != nil {
		return tree, err
	}
	if n == 0 || !b.now(commit.Parents[n]).IsZero() {
		return tree, nil
	}
	first, err := b.graph.TreeOf(commit.Parents[0])
	if err != nil {
		return tree, err
	}
	return b.graph.AsMergedIn(ctx, tree, first, commit.Tree)
}

// place makes a commit again with a tree, on its parents as they are now.
func (b *builder) place(ctx context.Context, commit *policy.Commit, tree oid.ID, editMessage policy.Edit) error {
	parents, err := b.stillNeeded(ctx, b.parentsNow(commit))
	if err != nil {
		return err
	}
	if len(parents) == 1 && len(commit.Parents) > 1 {
		isPinned := b.rule.InStartState(commit.ID) || b.rule.MayCarry(commit)
		if isPinned && !isRuns(b.rule, commit) {
			b.moved[commit.ID] = parents[0] // what it holds is not the run's, and the door asks for the grant drop
			return nil
		}
		b.moved[commit.ID], err = b.followUp(parents[0], tree, commit.ID, commit.ID)
		return err
	}
	if len(parents) == 1 && len(commit.Parents) == 1 {
		before, beforeErr := b.graph.TreeOf(commit.Parents[0])
		after, afterErr := b.graph.TreeOf(parents[0])
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return err
		}
		if tree == after && commit.Tree != before {
			b.moved[commit.ID] = parents[0]
			return nil
		}
	}
	b.moved[commit.ID], err = b.write(commit.ID, commit.ID, policy.Links{Tree: tree, Parents: parents}, editMessage)
	return err
}

// stillNeeded leaves out the parents that are gone, or that an earlier one reaches.
func (b *builder) stillNeeded(ctx context.Context, parents []oid.ID) ([]oid.ID, error) {
	var needed []oid.ID
	for _, parent := range withoutZero(parents...) {
		if len(needed) == 0 {
			needed = append(needed, parent)
			continue
		}
		brought, err := b.graph.Difference(ctx, []oid.ID{parent}, needed...)
		if err != nil {
			return nil, err
		}
		if len(brought) > 0 {
			needed = append(needed, parent)
		}
	}
	return needed, nil
}

// join returns a commit that has both, which is a new merge unless one has the other.
// With a tree to go by, it resolves conflicts as that does.
func (b *builder) join(ctx context.Context, first, second, like, datedAs oid.ID) (oid.ID, error) {
	for _, pair := range [][2]oid.ID{{first, second}, {second, first}} {
		lacking, err := b.graph.Difference(ctx, pair[1:], pair[0])
		if err != nil {
			return pair[0], err
		}
		if len(lacking) == 0 {
			return pair[0], nil
		}
	}
	parents := []oid.ID{first, second}
	merged, err := b.graph.MergeCommits(ctx, parents, like)
	if err != nil {
		return first, err
	}
	if like.IsZero() {
		if err := b.meet(merged.Conflicts); err != nil {
			return first, err
		}
	}
	return b.add(policy.Links{Tree: merged.Tree, Parents: parents}, "Merge commit '"+second.Short()+"'", datedAs)
}
