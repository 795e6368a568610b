// Package packtest builds packs byte by byte, for tests that need what git
// never sends: lies, odd orders and bombs. It shares no code with the resolver.
package packtest

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"hash/adler32"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"

	"github.com/gitdoor/gitdoor/oid"
)

// Builder collects entries. Each method that adds one returns its offset.
type Builder struct {
	body  []byte
	count uint32
}

const headerLen = 12

// Raw adds an entry that declares size, whatever follows its header.
func (b *Builder) Raw(kind plumbing.ObjectType, size int, rest ...[]byte) int {
	offset := b.Next()
	first := byte(kind)<<4 | byte(size&15)
	if size < 16 {
		b.body = append(b.body, first)
	} else {
		b.body = binary.AppendUvarint(append(b.body, first|0x80), uint64(size>>4))
	}
	for _, part := range rest {
		b.body = append(b.body, part...)
	}
	b.count++
	return offset
}

// Next returns the offset that the next entry will have.
func (b *Builder) Next() int { return headerLen + len(b.body) }

// Object adds a plain object.
func (b *Builder) Object(kind plumbing.ObjectType, content []byte) int {
	return b.Raw(kind, len(content), Deflate(content))
}

// Blob adds a plain blob.
func (b *Builder) Blob(content []byte) int { return b.Object(plumbing.BlobObject, content) }

// OfsDelta adds a delta on the entry at an offset.
func (b *Builder) OfsDelta(base int, delta []byte) int {
	distance := b.Next() - base
	encoded := []byte{byte(distance & 0x7f)}
	for distance >>= 7; distance > 0; distance >>= 7 {
		distance--
		encoded = slices.Insert(encoded, 0, byte(distance)|0x80)
	}
	return b.Raw(plumbing.OFSDeltaObject, len(delta), encoded, Deflate(delta))
}

// RefDelta adds a delta on an object, in the pack or not.
func (b *Builder) RefDelta(base oid.ID, delta []byte) int {
	return b.Raw(plumbing.REFDeltaObject, len(delta), base[:], Deflate(delta))
}

// Bytes returns the pack.
func (b *Builder) Bytes() []byte { return Seal(slices.Concat(Header(2, b.count), b.body)) }

// Header returns a pack's first 12 bytes.
func Header(version, count uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("PACK"), version), count)
}

// Seal returns unsealed followed by its checksum.
func Seal(unsealed []byte) []byte {
	sum := sha1.Sum(unsealed)
	return slices.Concat(unsealed, sum[:])
}

var deflaters = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
	return z
}}

// Deflate returns data as a zlib stream.
func Deflate(data []byte) []byte {
	if n := byte(len(data)); len(data) < 64 { // not worth a compressor: one stored block
		return binary.BigEndian.AppendUint32(append([]byte{0x78, 0x01, 1, n, 0, ^n, 0xff}, data...), adler32.Checksum(data))
	}
	var out bytes.Buffer
	z := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(z)
	z.Reset(&out)
	_, _ = z.Write(data)
	_ = z.Close()
	return out.Bytes()
}

// Delta returns a delta that declares these sizes, whatever its instructions do.
func Delta(baseSize, resultSize int, instructions ...[]byte) []byte {
	sizes := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(baseSize)), uint64(resultSize))
	return append(sizes, bytes.Join(instructions, nil)...)
}

// Copy returns the instructions to copy n bytes of the base.
func Copy(from, n int) (instructions []byte) {
	for end := from + n; from < end; from += n {
		n = min(end-from, 1<<24-1)
		instructions = binary.LittleEndian.AppendUint32(append(instructions, 0xff), uint32(from))
		instructions = append(instructions, byte(n), byte(n>>8), byte(n>>16))
	}
	return instructions
}

// Insert returns the instructions to add text.
func Insert(text string) (instructions []byte) {
	for piece := range slices.Chunk([]byte(text), 0x7f) {
		instructions = append(append(instructions, byte(len(piece))), piece...)
	}
	return instructions
}

// Append returns the delta that adds text to the end of a base of this size.
func Append(baseSize int, text string) []byte {
	return Delta(baseSize, baseSize+len(text), Copy(0, baseSize), Insert(text))
}
