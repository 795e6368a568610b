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
	offset int64
	size   int64 // of the resolved object
	id     oid.ID
	base   int32 // a row, noBase or outsideBase
	weight int32 // how many OFS_DELTAs rest on this entry, at any depth
	kind   plumbing.ObjectType
}

const (
	noBase      = -1
	outsideBase = -2 // a REF_DELTA's, until its base turns up in the pack
)

// table lists a pack's entries.
type table struct {
	entries []entry // in the pack's order
	byID    []int32 // rows, sorted once all are resolved
}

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

// sortByID refuses duplicates, for which git cannot keep a sound index.
func (t *table) sortByID() error {
	for row := range t.entries {
		t.byID = append(t.byID, int32(row))
	}
	slices.SortFunc(t.byID, func(a, b int32) int { return compareIDs(&t.entries[a].id, &t.entries[b].id) })
	for i := 1; i < len(t.byID); i++ {
		if id := t.entries[t.byID[i]].id; id == t.entries[t.byID[i-1]].id {
			return badFormat("object %s appears twice", id)
		}
	}
	return nil
}

// checkChains refuses a chain of bases, as far as they are known, that is too deep or circular.
func (t *table) checkChains(limits Limits) error {
	const onPath = -1
	var scratch room
	defer scratch.release()
	var lengths []int32 // the depth plus one; 0 is unknown
	if err := column(&scratch, &lengths, int64(len(t.entries))); err != nil {
		return err
	}
	lengths = lengths[:len(t.entries)]
	var path []int32
	for start := range t.entries {
		row := int32(start)
		for ; row >= 0 && lengths[row] == 0; row = t.entries[row].base {
			lengths[row] = onPath
			path = append(path, row)
		}
		var length int32
		if row >= 0 {
			length = lengths[row]
		} else if row == outsideBase {
			length = 1
		}
		if length == onPath {
			return badFormat("object %s is a delta on itself", t.entries[row].id)
		}
		for _, row := range slices.Backward(path) {
			length++
			lengths[row] = length
		}
		if err := limits.checkDepth(length - 1); err != nil {
			return err
		}
		path = path[:0]
	}
	return nil
}
