package packfile

import (
	"bufio"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"slices"
	"sort"

	"github.com/gitdoor/gitdoor/oid"
)

// An index of version 2 is its magic, 256 running counts by first byte, then a
// column each of ids, CRCs, 31-bit offsets and the offsets too large for that,
// then the pack's checksum and its own.
const (
	indexMagic  = "\xfftOc\x00\x00\x00\x02"
	fanoutLen   = 256 * 4
	idLen       = len(oid.ID{})
	largeOffset = 1 << 31
)

// index reads the bytes of a .idx file in place.
type index struct {
	count        int
	fanout       []byte // a copy, so that later damage to the file cannot undo parseIndex's checks
	ids          []byte
	offsets      []byte
	largeOffsets []byte
	packChecksum []byte
}

// parseIndex checks the layout. It takes the same time for any number of objects.
func parseIndex(b []byte) (index, error) {
	const fixed = len(indexMagic) + fanoutLen + 2*checksumLen
	if len(b) < fixed || string(b[:len(indexMagic)]) != indexMagic {
		return index{}, formatError("not an index of version 2")
	}
	x := index{
		fanout:       slices.Clone(b[len(indexMagic):][:fanoutLen]),
		packChecksum: b[len(b)-2*checksumLen:][:checksumLen],
	}
	for first := range 256 {
		if x.countUpTo(first) < x.count {
			return index{}, formatError("the index's counts are out of order")
		}
		x.count = x.countUpTo(first)
	}
	columns := b[len(indexMagic)+fanoutLen : len(b)-2*checksumLen]
	const rowLen = idLen + 4 + 4
	if x.count > len(columns)/rowLen || (len(columns)-x.count*rowLen)%8 != 0 {
		return index{}, formatErrorf("an index of %d bytes cannot list %d objects", len(b), x.count)
	}
	x.ids = columns[:x.count*idLen]
	x.offsets = columns[x.count*(idLen+4) : x.count*rowLen]
	x.largeOffsets = columns[x.count*rowLen:]
	return x, nil
}

// countUpTo returns how many ids start with this byte or a lower one.
func (x *index) countUpTo(first int) int {
	if first < 0 {
		return 0
	}
	return int(binary.BigEndian.Uint32(x.fanout[4*first:]))
}

// find returns an object's offset. A damaged index may give any number.
func (x *index) find(id oid.ID) (offset int64, ok bool) {
	start := x.countUpTo(int(id[0]) - 1)
	end := x.countUpTo(int(id[0]))
	i, ok := sort.Find(end-start, func(i int) int {
		return compareIDs(&id, (*oid.ID)(x.ids[(start+i)*idLen:]))
	})
	if !ok {
		return 0, false
	}
	offset = int64(binary.BigEndian.Uint32(x.offsets[4*(start+i):]))
	if offset < largeOffset {
		return offset, true
	}
	if at := 8 * (offset - largeOffset); at < int64(len(x.largeOffsets)) {
		return int64(binary.BigEndian.Uint64(x.largeOffsets[at:])), true
	}
	return -1, true
}

type indexRow struct {
	id     *oid.ID
	offset int64
	crc    uint32
}

// writeIndex sorts rows and writes their index to w, through buf.
func writeIndex(w io.Writer, buf *bufio.Writer, rows []indexRow, packChecksum [checksumLen]byte) error {
	slices.SortFunc(rows, func(a, b indexRow) int { return compareIDs(a.id, b.id) })
	sum := sha1.New()
	buf.Reset(io.MultiWriter(w, sum)) // keeps its first error for Flush
	put := func(n uint32) { _, _ = buf.Write(binary.BigEndian.AppendUint32(buf.AvailableBuffer(), n)) }

	_, _ = buf.WriteString(indexMagic)
	for first := range 256 {
		put(uint32(sort.Search(len(rows), func(i int) bool { return int(rows[i].id[0]) > first })))
	}
	for _, r := range rows {
		_, _ = buf.Write(r.id[:])
	}
	for _, r := range rows {
		put(r.crc)
	}
	var largeOffsets []byte
	for _, r := range rows {
		if r.offset < largeOffset {
			put(uint32(r.offset))
		} else {
			put(largeOffset | uint32(len(largeOffsets)/8))
			largeOffsets = binary.BigEndian.AppendUint64(largeOffsets, uint64(r.offset))
		}
	}
	_, _ = buf.Write(append(largeOffsets, packChecksum[:]...))
	if err := buf.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}
