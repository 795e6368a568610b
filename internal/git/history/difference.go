package history

import (
	"container/heap"
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// Difference returns exactly the commits that some tip of include reaches and
// no tip of exclude does, parents first. Zero ids are skipped.
func (g *Graph) Difference(ctx context.Context, include []oid.ID, exclude ...oid.ID) ([]oid.ID, error) {
	w := differenceWalk{excluded: map[*node]bool{}}
	for i, id := range slices.Concat(include, exclude) {
		if id.IsZero() {
			continue
		}
		tip, err := g.node(ctx, id)
		if err != nil {
			return nil, err
		}
		isExcluded := i >= len(include)
		w.visit(tip, isExcluded)
	}
	var commits []oid.ID
	for w.included > 0 {
		n := heap.Pop(&w.queue).(*node)
		isExcluded := w.excluded[n]
		delete(w.excluded, n) // nothing that is left can lead to it
		if !isExcluded {
			commits = append(commits, n.id)
			w.included--
		}
		for _, parent := range n.parents {
			w.visit(parent, isExcluded)
		}
	}
	slices.Reverse(commits)
	return commits, nil
}

// differenceWalk goes down from the tips, highest generation first. A commit
// leaves the queue after all its descendants, so by then it is known whether an
// excluded tip reaches it. The walk can stop once only excluded commits are queued.
type differenceWalk struct {
	queue    byGeneration
	excluded map[*node]bool // has a key for every commit in the queue
	included int            // how many commits in the queue are not excluded
}

func (w *differenceWalk) visit(n *node, exclude bool) {
	wasExcluded, seen := w.excluded[n]
	switch {
	case !seen:
		heap.Push(&w.queue, n)
		w.excluded[n] = exclude
		if !exclude {
			w.included++
		}
	case exclude && !wasExcluded:
		w.excluded[n] = true
		w.included--
	}
}

// Reaches reports whether the commit is tip or one of its ancestors.
func (g *Graph) Reaches(ctx context.Context, tip, commit oid.ID) (bool, error) {
	if !g.Has(commit) {
		return false, nil
	}
	unreached, err := g.Difference(ctx, []oid.ID{commit}, tip)
	if err != nil {
		return false, err
	}
	return len(unreached) == 0, nil
}

// byGeneration is a heap with the highest generation on top. Ids break ties, so
// the order is the same on every door.
type byGeneration []*node

func (q byGeneration) Len() int      { return len(q) }
func (q byGeneration) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *byGeneration) Push(n any)   { *q = append(*q, n.(*node)) }

func (q byGeneration) Less(i, j int) bool {
	if q[i].generation != q[j].generation {
		return q[i].generation > q[j].generation
	}
	return oid.Compare(q[i].id, q[j].id) < 0
}

func (q *byGeneration) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
