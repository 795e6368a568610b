package history

import (
	"container/heap"
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// Difference returns exactly the commits that some tip of include reaches and
// no tip of exclude does, parents first. Zero ids are passed over.
func (g *Graph) Difference(ctx context.Context, include []oid.ID, exclude ...oid.ID) ([]oid.ID, error) {
	// A node leaves the queue after all its descendants, so its mark is final
	// by then, and the walk can stop once only excluded nodes are left.
	var queue byGeneration
	excluded, wanted := map[*node]bool{}, 0
	visit := func(n *node, exclude bool) {
		was, seen := excluded[n]
		if !seen {
			heap.Push(&queue, n)
		}
		switch excluded[n] = was || exclude; {
		case !seen && !exclude:
			wanted++
		case seen && !was && exclude:
			wanted--
		}
	}
	for i, id := range slices.Concat(include, exclude) {
		if id.IsZero() {
			continue
		}
		n, err := g.node(ctx, id)
		if err != nil {
			return nil, err
		}
		visit(n, i >= len(include))
	}
	var commits []oid.ID
	for wanted > 0 {
		n := heap.Pop(&queue).(*node)
		if !excluded[n] {
			commits = append(commits, n.id)
			wanted--
		}
		for _, parent := range n.parents {
			visit(parent, excluded[n])
		}
	}
	slices.Reverse(commits)
	return commits, nil
}

// Reaches reports whether the commit is tip or one of its ancestors.
func (g *Graph) Reaches(ctx context.Context, tip, commit oid.ID) (bool, error) {
	if !g.Has(commit) {
		return false, nil
	}
	rest, err := g.Difference(ctx, []oid.ID{commit}, tip)
	return err == nil && len(rest) == 0, err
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
