package packfile

import (
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

const (
	packMagic     = "PACK"
	packHeaderLen = 12
	checksumLen   = 20
	// maxSizeBits keeps a claimed size far enough from 63 bits that sums of
	// sizes cannot overflow before a limit stops them.
	maxSizeBits = 56
)

func packHeader(count int) []byte {
	return binary.BigEndian.AppendUint32([]byte(packMagic+"\x00\x00\x00\x02"), uint32(count))
}

// parsePackHeader returns the number of entries that a pack claims.
func parsePackHeader(b []byte) (int64, error) {
	if string(b[:4]) != packMagic {
		return 0, formatErrorf("it starts with %q, not %q", b[:4], packMagic)
	}
	if version := binary.BigEndian.Uint32(b[4:]); version != 2 && version != 3 {
		return 0, formatErrorf("version %d is not known", version)
	}
	return int64(binary.BigEndian.Uint32(b[8:])), nil
}

// header is what precedes an entry's compressed data.
type header struct {
	kind       plumbing.ObjectType
	size       int64  // of the inflated data: for a delta, its instructions
	baseOffset int64  // of an OFS_DELTA
	baseID     oid.ID // of a REF_DELTA
}

func appendHeader(b []byte, kind plumbing.ObjectType, size int64) []byte {
	first := byte(kind)<<4 | byte(size&15)
	if size < 16 {
		return append(b, first)
	}
	return binary.AppendUvarint(append(b, first|0x80), uint64(size>>4))
}

// readHeader reads the header of the entry at offset. Its first byte holds a bit
// that says whether more bytes follow, three bits of type, and the size's low four bits.
func readHeader(r io.ByteReader, offset int64) (header, error) {
	first, err := r.ReadByte()
	if err != nil {
		return header{}, decodeError(err)
	}
	h := header{kind: plumbing.ObjectType(first >> 4 & 7), size: int64(first & 15)}
	const reservedType = 5
	if !h.kind.Valid() || h.kind == reservedType {
		return h, formatErrorf("type %d is not known", h.kind)
	}
	if first&0x80 != 0 {
		h.size, err = readSize(r, h.size, 4)
		if err != nil {
			return h, err
		}
	}
	switch h.kind {
	case plumbing.OFSDeltaObject:
		h.baseOffset, err = readBaseOffset(r, offset)
	case plumbing.REFDeltaObject:
		for i := range h.baseID { // a Read into h would move it to the heap
			h.baseID[i], err = r.ReadByte()
			if err != nil {
				return h, decodeError(err)
			}
		}
	}
	return h, err
}

// readSize reads the rest of a little-endian size whose low bits are known.
func readSize(r io.ByteReader, size int64, bits int) (int64, error) {
	for ; bits+7 <= maxSizeBits; bits += 7 {
		b, err := r.ReadByte()
		if err != nil {
			return 0, decodeError(err)
		}
		size |= int64(b&0x7f) << bits
		if b&0x80 == 0 {
			return size, nil
		}
	}
	return 0, formatError("a size is too long")
}

// readBaseOffset reads how far before the entry at offset its base starts. The
// distance is big-endian, and git adds 1 to the digits so far before each further byte.
// See get_delta_base in https://github.com/git/git/blob/v2.39.5/packfile.c
func readBaseOffset(r io.ByteReader, offset int64) (int64, error) {
	distance := int64(-1)
	for {
		b, err := r.ReadByte()
		if err != nil {
			return 0, decodeError(err)
		}
		distance = (distance+1)<<7 | int64(b&0x7f)
		isLast := b&0x80 == 0
		isItself := isLast && distance == 0
		if distance > offset-packHeaderLen || isItself {
			return 0, formatError("a delta's base is not an earlier entry")
		}
		if isLast {
			return offset - distance, nil
		}
	}
}
