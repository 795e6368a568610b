package packfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// entry is one row of a pack's table. A delta gets its id and type when it is resolved.
type entry struct {
	offset      int64
	size        int64 // of the resolved object
	id          oid.ID
	base        int32 // a row, noBase or externalBase
	descendants int32 // how many OFS_DELTAs depend on this entry, at any depth
	kind        plumbing.ObjectType
}

const (
	noBase       = -1
	externalBase = -2 // the base of a REF_DELTA, unless it turns up in the pack
)

// table lists a pack's entries.
type table struct {
	entries []entry // in the pack's order
	byID    []int32 // rows, sorted once all are resolved
}

// compareIDs is oid.Compare, made faster for sorting: the first 8 bytes nearly always decide.
func compareIDs(a, b *oid.ID) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:])); order != 0 {
		return order
	}
	return bytes.Compare(a[8:], b[8:])
}

// rowAt finds the entry that starts at offset.
func (t *table) rowAt(offset int64) (int32, bool) {
	row := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].offset >= offset })
	return int32(row), row < len(t.entries) && t.entries[row].offset == offset
}

func (t *table) rowOf(id oid.ID) (int32, bool) {
	i, ok := sort.Find(len(t.byID), func(i int) int { return compareIDs(&id, &t.entries[t.byID[i]].id) })
	if !ok {
		return 0, false
	}
	return t.byID[i], true
}

// sortByID fills byID. It refuses duplicates, for which git cannot keep a sound index.
func (t *table) sortByID() error {
	t.byID = make([]int32, len(t.entries))
	for row := range t.byID {
		t.byID[row] = int32(row)
	}
	slices.SortFunc(t.byID, func(a, b int32) int { return compareIDs(&t.entries[a].id, &t.entries[b].id) })
	for i := 1; i < len(t.byID); i++ {
		if id := t.entries[t.byID[i]].id; id == t.entries[t.byID[i-1]].id {
			return formatErrorf("object %s appears twice", id)
		}
	}
	return nil
}

// checkChains refuses a chain of bases, as far as they are known, that is too
// deep or circular. It visits each entry once.
func (t *table) checkChains(limits Limits) error {
	// A chain's length counts its objects, so it is the depth plus one.
	const (
		unknown = 0
		onPath  = -1
	)
	lengths := make([]int32, len(t.entries))
	var path []int32
	for start := range t.entries {
		// Follow the bases to the chain's end, or to an entry that was seen before.
		path = path[:0]
		row := int32(start)
		for row >= 0 && lengths[row] == unknown {
			lengths[row] = onPath
			path = append(path, row)
			row = t.entries[row].base
		}
		var length int32
		switch {
		case row == noBase:
			length = 0
		case row == externalBase:
			length = 1
		case lengths[row] == onPath:
			return formatErrorf("object %s is a delta on itself", t.entries[row].id)
		default:
			length = lengths[row]
		}
		for _, row := range slices.Backward(path) {
			length++
			lengths[row] = length
		}
		if err := limits.checkDepth(length - 1); err != nil {
			return err
		}
	}
	return nil
}
