// Package history answers questions about commits and trees in process: what
// one tip reaches and another does not ([Graph.Difference]), whether a pack is
// whole and holds nothing else ([Graph.CheckConnectivity]), and what a commit changes
// ([Graph.Patch]), and what it would be on other parents ([Graph.Replay]).
//
// Walks are ordered by generation number. Dates are the sandbox's to choose,
// and wrong in real histories too, so no walk looks at one; nor at replace
// refs, grafts or a client's shallow lines.
package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Graph reads a mirror's objects and remembers the shape of its history, so
// that a question costs what lies between its tips, not what lies below them.
// It is safe for concurrent use.
type Graph struct {
	store      *packfile.Store
	treeBudget *TreeBudget

	// Set on a graph from With.
	pack   *packfile.Pack
	mirror *Graph
	// Set on a graph from Workspace.
	workspace *workspace

	mu    sync.Mutex
	nodes map[oid.ID]*node

	treeMu sync.RWMutex
	trees  map[oid.ID]treeSize
}

// node is immutable once it is in Graph.nodes.
type node struct {
	id         oid.ID
	generation uint32 // 1 for a root, else 1 more than the highest parent's
	keys       policy.SearchKeys
	parents    []*node
}

// New returns the graph of a store that holds, with any object, all that it reaches.
func New(store *packfile.Store, treeBudget *TreeBudget) *Graph {
	return &Graph{store: store, treeBudget: treeBudget, nodes: map[oid.ID]*node{}, trees: map[oid.ID]treeSize{}}
}

// With returns a graph that also sees a quarantined pack. What it learns of the
// pack stays in it, so a refused push leaves no trace in g.
func (g *Graph) With(pack *packfile.Pack) *Graph {
	overlay := New(g.store, g.treeBudget)
	overlay.pack = pack
	overlay.mirror = g
	return overlay
}

// Has reports whether the object can be read.
func (g *Graph) Has(id oid.ID) bool {
	_, isMade := g.madeObject(id)
	return isMade || g.packed(id) || g.store.Has(id)
}

// IsCommit reports whether the graph has the object, and it is a commit.
func (g *Graph) IsCommit(id oid.ID) bool {
	kind, _, _ := g.stat(id)
	return g.Has(id) && kind == plumbing.CommitObject
}

// Peel returns the commit that an id names, through any tags, or zero if it names none.
func (g *Graph) Peel(id oid.ID) oid.ID {
	for !id.IsZero() && !g.IsCommit(id) {
		tag, _ := g.read(id, plumbing.TagObject)
		line, _, _ := bytes.Cut(tag, []byte("\n"))
		id, _ = oid.Parse(bytes.TrimPrefix(line, []byte("object ")))
	}
	return id
}

func (g *Graph) packed(id oid.ID) bool {
	if g.pack == nil {
		return false
	}
	_, ok := g.pack.Lookup(id)
	return ok
}

// packOf returns the pack from which an object is read, or nil for the mirror.
func (g *Graph) packOf(id oid.ID) *packfile.Pack {
	if g.packed(id) {
		return g.pack
	}
	return g.lender(id)
}

func (g *Graph) stat(id oid.ID) (plumbing.ObjectType, int64, error) {
	if object, ok := g.madeObject(id); ok {
		return object.Type, int64(len(object.Content)), nil
	}
	if pack := g.packOf(id); pack != nil {
		object, _ := pack.Lookup(id)
		return object.Type, object.Size, nil
	}
	return g.store.Stat(id)
}

func (g *Graph) read(id oid.ID, want plumbing.ObjectType) ([]byte, error) {
	if object, ok := g.madeObject(id); ok && object.Type == want {
		return object.Content, nil
	}
	read := g.store.Read
	if pack := g.packOf(id); pack != nil {
		read = pack.Read
	}
	kind, content, err := read(id)
	if err == nil && kind != want {
		err = wrongType(id, kind, want)
	}
	return content, err
}

func wrongType(id oid.ID, kind, want plumbing.ObjectType) error {
	return fmt.Errorf("%w: %s is a %s where a %s is needed", packfile.ErrMalformed, id, kind, want)
}

// Raw returns a commit's bytes.
func (g *Graph) Raw(id oid.ID) ([]byte, error) { return g.read(id, plumbing.CommitObject) }

func (g *Graph) links(id oid.ID) (policy.Links, error) {
	raw, err := g.Raw(id)
	if err != nil {
		return policy.Links{}, err
	}
	return parseLinks(id, raw)
}

func parseLinks(id oid.ID, raw []byte) (policy.Links, error) {
	links, err := policy.ParseLinks(raw)
	if err != nil {
		reason := id.Short() + " is no commit that git can read: " + err.Error()
		return links, &policy.Refusal{Code: policy.MalformedCommit, Reason: reason}
	}
	return links, nil
}

// Warm reads what the first push on top of this commit would otherwise wait for.
func (g *Graph) Warm(ctx context.Context, tip oid.ID, treeDepth int) error {
	if _, err := g.node(ctx, tip); err != nil {
		return err
	}
	links, err := g.links(tip)
	if err != nil {
		return err
	}
	_, err = g.mirrorTreeSize(ctx, links.Tree, treeDepth)
	return err
}

// node returns a commit's node, first loading any of its history not yet seen.
// Histories are too deep for recursion, so it keeps a stack of its own.
func (g *Graph) node(ctx context.Context, tip oid.ID) (*node, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	type frame struct {
		node     *node
		unlinked []oid.ID // the parents that are not in node.parents yet
	}
	above := &node{} // a stand-in child of the tip
	stack := []frame{{node: above, unlinked: []oid.ID{tip}}}
	for len(above.parents) == 0 {
		top := &stack[len(stack)-1]
		if len(top.unlinked) == 0 {
			g.nodes[top.node.id] = top.node
			stack = stack[:len(stack)-1]
			continue
		}
		id := top.unlinked[0]
		parent, err := g.loadedNode(ctx, id)
		if err != nil {
			return nil, err
		}
		if parent != nil {
			top.node.generation = max(top.node.generation, parent.generation+1)
			top.node.parents = append(top.node.parents, parent)
			top.unlinked = top.unlinked[1:]
			continue
		}
		raw, err := g.Raw(id)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		links, err := parseLinks(id, raw)
		if err != nil {
			return nil, err
		}
		stack = append(stack, frame{&node{id: id, generation: 1, keys: policy.SearchKeysOf(raw)}, links.Parents})
	}
	return above.parents[0], nil
}

// loadedNode returns the node that this graph or the mirror's has for a commit, or nil.
func (g *Graph) loadedNode(ctx context.Context, id oid.ID) (*node, error) {
	if n := g.nodes[id]; n != nil {
		return n, nil
	}
	if g.workspace != nil && g.workspace.under.Has(id) {
		return g.workspace.under.node(ctx, id)
	}
	if g.mirror != nil && g.store.Has(id) {
		return g.mirror.node(ctx, id)
	}
	return nil, nil
}
