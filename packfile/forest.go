package packfile

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// forest finds the deltas that rest on an object. Among those on one base, the
// one that carries most comes last. The base can be dropped before descending
// into it, so few bases wait at once, however deep the chains are.
type forest struct {
	*table
	ofs  []int32    // rows of OFS_DELTAs, by base and then weight
	refs []refDelta // by base and then weight
}

type refDelta struct {
	base oid.ID
	row  int32
	// taken is set on the first delta on a base by whoever resolves them all.
	// Two may try: the base can be in the pack and the store, or in the pack twice.
	taken atomic.Bool
}

// plant fills the pack's table from a finished scan.
func plant(s *scanner) (*forest, error) {
	t, r := &s.pack.table, &s.pack.room
	f := &forest{table: t}
	err := errors.Join(column(r, &t.entries, s.count), column(r, &t.byID, s.count), column(r, &f.ofs, s.ofsDeltas), column(r, &f.refs, s.refDeltas))
	if err != nil {
		return nil, err
	}
	if err := s.journal.replay(f.add); err != nil {
		return nil, err
	}
	if err := t.checkChains(s.limits); err != nil {
		return nil, err
	}
	for _, row := range slices.Backward(f.ofs) {
		t.entries[t.entries[row].base].weight += t.entries[row].weight + 1
	}
	slices.SortFunc(f.ofs, func(a, b int32) int {
		x, y := &t.entries[a], &t.entries[b]
		return cmp.Or(cmp.Compare(x.base, y.base), cmp.Compare(x.weight, y.weight))
	})
	sort.Slice(f.refs, func(i, j int) bool {
		x, y := &f.refs[i], &f.refs[j]
		if order := compareIDs(&x.base, &y.base); order != 0 {
			return order < 0
		}
		return t.entries[x.row].weight < t.entries[y.row].weight
	})
	return f, nil
}

func (f *forest) add(r record) error {
	row := int32(len(f.entries))
	e := entry{offset: r.offset, size: r.size, base: noBase, kind: r.kind}
	switch r.kind {
	case plumbing.OFSDeltaObject:
		var ok bool
		if e.base, ok = f.rowAt(r.baseOffset); !ok {
			return entryError(r.offset, badFormat("no entry starts at byte %d, where its base should", r.baseOffset))
		}
		f.ofs = append(f.ofs, row)
	case plumbing.REFDeltaObject:
		e.base = outsideBase
		f.refs = append(f.refs, refDelta{base: r.id, row: row})
	default:
		e.id = r.id
	}
	f.entries = append(f.entries, e)
	return nil
}

// children are the deltas on one base.
type children struct {
	refs []refDelta
	ofs  []int32
}

func (c children) len() int { return len(c.refs) + len(c.ofs) }

func (c children) row(i int) int32 {
	if i < len(c.refs) {
		return c.refs[i].row
	}
	return c.ofs[i-len(c.refs)]
}

// refsOn returns the REF_DELTAs on id.
func (f *forest) refsOn(id oid.ID) []refDelta {
	rest := f.refs[sort.Search(len(f.refs), func(i int) bool { return compareIDs(&f.refs[i].base, &id) >= 0 }):]
	if len(rest) == 0 || rest[0].base != id {
		return nil
	}
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].base != id })]
}

// takeRefs is refsOn for the first who asks, and nothing for all others.
func (f *forest) takeRefs(id oid.ID) []refDelta {
	if refs := f.refsOn(id); len(refs) > 0 && refs[0].taken.CompareAndSwap(false, true) {
		return refs
	}
	return nil
}

// take returns the deltas on a resolved entry, which the caller must resolve.
func (f *forest) take(row int32) children {
	c := children{refs: f.takeRefs(f.entries[row].id)}
	f.attach(c.refs, row)
	if f.entries[row].weight > 0 {
		from := func(base int32) int {
			return sort.Search(len(f.ofs), func(i int) bool { return f.entries[f.ofs[i]].base >= base })
		}
		c.ofs = f.ofs[from(row):from(row+1)]
	}
	return c
}

func (f *forest) attach(refs []refDelta, base int32) {
	for i := range refs {
		f.entries[refs[i].row].base = base
	}
}

// waiting reports whether refs[i] is the first on a base that nobody has found.
func (f *forest) waiting(i int) bool {
	return (i == 0 || f.refs[i-1].base != f.refs[i].base) && !f.refs[i].taken.Load()
}

// missingBase names a base that nobody has found. It picks the one that the
// earliest entry waits for, since git sends a base before the deltas on it.
func (f *forest) missingBase() (id oid.ID, missing bool) {
	earliest := int32(len(f.entries))
	for i := range f.refs {
		if r := &f.refs[i]; r.row < earliest && f.entries[r.row].kind.IsDelta() {
			id, missing, earliest = r.base, true, r.row
		}
	}
	return id, missing
}
