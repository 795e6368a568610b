package packfile

import (
	"cmp"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// deltaTree finds the children of an object: the deltas that have it as their base.
//
// Among the children of one base, the one with the most descendants comes last.
// A base can be released before its last child is descended into, so few bases
// are held at once, however deep the chains are.
type deltaTree struct {
	*table
	ofsDeltas []int32    // rows, sorted by base and then by descendants
	refDeltas []refDelta // sorted in the same way
}

type refDelta struct {
	base oid.ID
	row  int32
	// claimed is set on the first of a base's deltas by the worker that resolves them
	// all. Two may try: the base can be in the pack and the store, or in the pack twice.
	claimed atomic.Bool
}

// buildDeltaTree fills the pack's table from a finished scan.
func buildDeltaTree(s *scanner) (*deltaTree, error) {
	t := &deltaTree{
		table:     &s.pack.table,
		ofsDeltas: make([]int32, 0, s.ofsDeltas),
		refDeltas: make([]refDelta, 0, s.refDeltas),
	}
	t.entries = make([]entry, 0, s.count)
	if err := s.journal.replay(t.add); err != nil {
		return nil, err
	}
	if err := t.checkChains(s.limits); err != nil {
		return nil, err
	}
	// An OFS_DELTA follows its base, so going backwards counts each subtree before its parent.
	for _, row := range slices.Backward(t.ofsDeltas) {
		delta := &t.entries[row]
		t.entries[delta.base].descendants += delta.descendants + 1
	}
	slices.SortFunc(t.ofsDeltas, func(i, j int32) int {
		a, b := &t.entries[i], &t.entries[j]
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(a.descendants, b.descendants))
	})
	sort.Slice(t.refDeltas, func(i, j int) bool {
		a, b := &t.refDeltas[i], &t.refDeltas[j]
		if order := compareIDs(&a.base, &b.base); order != 0 {
			return order < 0
		}
		return t.entries[a.row].descendants < t.entries[b.row].descendants
	})
	return t, nil
}

func (t *deltaTree) add(r note) error {
	row := int32(len(t.entries))
	e := entry{offset: r.offset, size: r.size, base: noBase, kind: r.kind}
	switch r.kind {
	case plumbing.OFSDeltaObject:
		base, ok := t.rowAt(r.baseOffset)
		if !ok {
			return entryError(r.offset, formatErrorf("no entry starts at byte %d, where its base should", r.baseOffset))
		}
		e.base = base
		t.ofsDeltas = append(t.ofsDeltas, row)
	case plumbing.REFDeltaObject:
		e.base = externalBase
		t.refDeltas = append(t.refDeltas, refDelta{base: r.id, row: row})
	default:
		e.id = r.id
	}
	t.entries = append(t.entries, e)
	return nil
}

// children are the deltas on one base.
type children struct {
	refDeltas []refDelta
	ofsDeltas []int32
}

func (c children) len() int { return len(c.refDeltas) + len(c.ofsDeltas) }

func (c children) row(i int) int32 {
	if i < len(c.refDeltas) {
		return c.refDeltas[i].row
	}
	return c.ofsDeltas[i-len(c.refDeltas)]
}

// refDeltasOn returns the REF_DELTAs whose base is id.
func (t *deltaTree) refDeltasOn(id oid.ID) []refDelta {
	start := sort.Search(len(t.refDeltas), func(i int) bool { return compareIDs(&t.refDeltas[i].base, &id) >= 0 })
	rest := t.refDeltas[start:]
	if len(rest) == 0 || rest[0].base != id {
		return nil
	}
	count := sort.Search(len(rest), func(i int) bool { return rest[i].base != id })
	return rest[:count]
}

// ofsDeltasOn returns the OFS_DELTAs whose base is in this row.
func (t *deltaTree) ofsDeltasOn(row int32) []int32 {
	if t.entries[row].descendants == 0 {
		return nil
	}
	start := sort.Search(len(t.ofsDeltas), func(i int) bool { return t.entries[t.ofsDeltas[i]].base >= row })
	end := sort.Search(len(t.ofsDeltas), func(i int) bool { return t.entries[t.ofsDeltas[i]].base > row })
	return t.ofsDeltas[start:end]
}

// claimRefDeltas returns the REF_DELTAs on id to its first caller, and nothing to later ones.
func (t *deltaTree) claimRefDeltas(id oid.ID) []refDelta {
	deltas := t.refDeltasOn(id)
	if len(deltas) == 0 || !deltas[0].claimed.CompareAndSwap(false, true) {
		return nil
	}
	return deltas
}

// claimChildren returns the deltas on a resolved entry, which the caller must resolve.
func (t *deltaTree) claimChildren(row int32) children {
	refDeltas := t.claimRefDeltas(t.entries[row].id)
	t.setBase(refDeltas, row)
	return children{refDeltas: refDeltas, ofsDeltas: t.ofsDeltasOn(row)}
}

func (t *deltaTree) setBase(deltas []refDelta, base int32) {
	for i := range deltas {
		t.entries[deltas[i].row].base = base
	}
}

// needsBase reports whether refDeltas[i] is the first delta on a base that nobody has found yet.
func (t *deltaTree) needsBase(i int) bool {
	isFirst := i == 0 || t.refDeltas[i-1].base != t.refDeltas[i].base
	return isFirst && !t.refDeltas[i].claimed.Load()
}

// missingBase names a base that nobody has found. It picks the one that the
// earliest unresolved entry needs, since git sends a base before the deltas on it.
func (t *deltaTree) missingBase() (id oid.ID, missing bool) {
	var earliest *refDelta
	for i := range t.refDeltas {
		delta := &t.refDeltas[i]
		unresolved := t.entries[delta.row].kind.IsDelta()
		isEarlier := earliest == nil || delta.row < earliest.row
		if unresolved && isEarlier {
			earliest = delta
		}
	}
	if earliest == nil {
		return oid.ID{}, false
	}
	return earliest.base, true
}
