package history

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Search returns, oldest first, the commits that have one of the keys among all that
// the tips reach. It reads no object that the graph has seen before.
func (g *Graph) Search(ctx context.Context, tips []oid.ID, keys map[policy.SearchKey]bool) ([]oid.ID, error) {
	return g.search(ctx, tips, nil, func(has policy.SearchKeys) bool { return has.AnyIn(keys) })
}

// SearchByAuthor is Search for the keys of authors' addresses, and leaves out what one commit reaches.
func (g *Graph) SearchByAuthor(
	ctx context.Context, tips []oid.ID, exclude oid.ID, addresses map[policy.SearchKey]bool,
) ([]oid.ID, error) {
	return g.search(ctx, tips, []oid.ID{exclude}, func(has policy.SearchKeys) bool { return addresses[has.Address] })
}

func (g *Graph) search(
	ctx context.Context, tips, exclude []oid.ID, isWanted func(policy.SearchKeys) bool,
) ([]oid.ID, error) {
	var matches []*node
	seen := map[*node]bool{}
	for _, tip := range exclude {
		if err := g.walk(ctx, tip, seen, func(*node) bool { return true }); err != nil {
			return nil, err
		}
	}
	for _, tip := range tips {
		err := g.walk(ctx, tip, seen, func(n *node) bool {
			if isWanted(n.keys) {
				matches = append(matches, n)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(matches, func(a, b *node) int {
		if a.generation != b.generation {
			return int(a.generation) - int(b.generation)
		}
		return oid.Compare(a.id, b.id)
	})
	found := make([]oid.ID, len(matches))
	for i, n := range matches {
		found[i] = n.id
	}
	return found, nil
}

// FirstToReach returns, for each of the commits that some tip reaches, the index
// of the first tip that does. However many tips there are, it visits a commit once.
func (g *Graph) FirstToReach(ctx context.Context, tips, commits []oid.ID) (map[oid.ID]int, error) {
	wanted := map[*node]bool{}
	lowest := ^uint32(0)
	for _, id := range commits {
		if !g.Has(id) {
			continue
		}
		n, err := g.node(ctx, id)
		if err != nil {
			return nil, err
		}
		wanted[n] = true
		lowest = min(lowest, n.generation)
	}
	found := map[oid.ID]int{}
	seen := map[*node]bool{}
	for i, tip := range tips {
		if len(found) == len(wanted) {
			break
		}
		err := g.walk(ctx, tip, seen, func(n *node) bool {
			if wanted[n] {
				found[n.id] = i
			}
			return n.generation > lowest
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// CountFirstReached returns, for each tip, how many commits it reaches that no earlier tip does.
func (g *Graph) CountFirstReached(ctx context.Context, tips []oid.ID) ([]int, error) {
	counts := make([]int, len(tips))
	seen := map[*node]bool{}
	for i, tip := range tips {
		before := len(seen)
		if err := g.walk(ctx, tip, seen, func(*node) bool { return true }); err != nil {
			return nil, err
		}
		counts[i] = len(seen) - before
	}
	return counts, nil
}

// walk visits each commit beneath the tip that is not yet seen. It goes on to a
// commit's parents if visit returns true. A zero tip has no commits.
func (g *Graph) walk(ctx context.Context, tip oid.ID, seen map[*node]bool, visit func(*node) bool) error {
	if tip.IsZero() {
		return nil
	}
	start, err := g.node(ctx, tip)
	if err != nil {
		return err
	}
	stack := []*node{start}
	for len(stack) > 0 {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if seen[n] {
			continue
		}
		seen[n] = true
		if visit(n) {
			stack = append(stack, n.parents...)
		}
	}
	return nil
}

// Bases returns, for each commit that the tips reach and upstream's tips do not,
// the newest commit beneath it that upstream's tips do reach. That is zero if there is none.
func (g *Graph) Bases(ctx context.Context, tips, upstreamTips []oid.ID) (map[oid.ID]oid.ID, error) {
	commits, err := g.Difference(ctx, tips, upstreamTips...)
	if err != nil {
		return nil, err
	}
	newest := map[*node]*node{}
	bases := map[oid.ID]oid.ID{}
	for _, id := range commits {
		n, err := g.node(ctx, id)
		if err != nil {
			return nil, err
		}
		base := &node{}
		for _, parent := range n.parents {
			candidate, unmerged := newest[parent]
			if !unmerged {
				candidate = parent
			}
			if candidate.generation > base.generation {
				base = candidate
			}
		}
		newest[n] = base
		bases[id] = base.id
	}
	return bases, nil
}

// Sharing returns a set that has each of the tips which has a commit in common with
// the others, leaving out the commits that exclude reaches.
func (g *Graph) Sharing(ctx context.Context, tips, others []oid.ID, exclude oid.ID) (policy.Set, error) {
	commits, err := g.Difference(ctx, tips, exclude)
	if err != nil {
		return nil, err
	}
	unshared, err := g.Difference(ctx, tips, append(slices.Clip(others), exclude)...)
	if err != nil {
		return nil, err
	}
	sharing := policy.Set{}
	for _, id := range commits {
		sharing[id] = true
	}
	for _, id := range unshared { // parents first
		n, err := g.node(ctx, id)
		if err != nil {
			return nil, err
		}
		sharing[id] = slices.ContainsFunc(n.parents, func(parent *node) bool { return sharing[parent.id] })
	}
	return sharing, nil
}
