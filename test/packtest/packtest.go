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

// Build returns the pack of the entries that add gives.
func Build(add func(b *Builder)) []byte {
	var b Builder
	add(&b)
	return b.Bytes()
}

// Blobs returns a pack of plain blobs.
func Blobs(contents ...string) []byte {
	var b Builder
	for _, content := range contents {
		b.Blob([]byte(content))
	}
	return b.Bytes()
}

// BlobID returns the id of the blob with this content.
func BlobID(content string) oid.ID { return oid.Sum(plumbing.BlobObject, []byte(content)) }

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

// Unseal returns a copy of a pack without its checksum.
func Unseal(pack []byte) []byte { return slices.Clone(pack[:len(pack)-sha1.Size]) }

var deflaters = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
	return z
}}

// minCompressed is the size from which Deflate runs a compressor. Below it, the
// bytes do not depend on the compressor's version, and the golden packs rely on that.
const minCompressed = 256

// storedBlock returns a zlib stream that holds under 64 KiB of data, uncompressed.
func storedBlock(data []byte) []byte {
	const finalStoredBlock = 1
	stream := []byte{0x78, 0x01, finalStoredBlock}
	stream = binary.LittleEndian.AppendUint16(stream, uint16(len(data)))
	stream = binary.LittleEndian.AppendUint16(stream, ^uint16(len(data)))
	stream = append(stream, data...)
	return binary.BigEndian.AppendUint32(stream, adler32.Checksum(data))
}

// Deflate returns data as a zlib stream.
func Deflate(data []byte) []byte {
	if len(data) < minCompressed {
		return storedBlock(data)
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
	const copyWithAllOperands, maxLength = 0xff, 1<<24 - 1
	end := from + n
	for ; from < end; from += maxLength {
		length := min(end-from, maxLength)
		instructions = append(instructions, copyWithAllOperands)
		instructions = binary.LittleEndian.AppendUint32(instructions, uint32(from))
		instructions = append(instructions, byte(length), byte(length>>8), byte(length>>16))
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
