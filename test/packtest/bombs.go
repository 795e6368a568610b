package packtest

import (
	"bytes"
	"fmt"
	"strconv"
)

// The bombs are valid packs of distinct blobs: only a limit refuses them.

// DeflateBomb returns a pack of one blob of size zeros.
func DeflateBomb(size int) []byte {
	var b Builder
	b.Blob(make([]byte, size))
	return b.Bytes()
}

// DeltaBomb returns a pack of a 64 KiB blob and count deltas on it, of a few
// dozen bytes each, that each expand to size bytes. size is at least 16.
func DeltaBomb(count, size int) []byte {
	const baseSize, labelLen = 64 << 10, 16
	var b Builder
	base := b.Blob(make([]byte, baseSize))
	copied := size - labelLen
	copies := append(bytes.Repeat(Copy(0, baseSize), copied/baseSize), Copy(0, copied%baseSize)...)
	for i := range count {
		b.OfsDelta(base, Delta(baseSize, size, copies, Insert(fmt.Sprintf("%0*d", labelLen, i))))
	}
	return b.Bytes()
}

// Chain returns a pack of a blob of size bytes and depth deltas, each on the
// one before and one byte longer.
func Chain(depth, size int) []byte {
	var b Builder
	base := b.Blob(make([]byte, size))
	for i := range depth {
		base = b.OfsDelta(base, Append(size+i, "x"))
	}
	return b.Bytes()
}

// ManyObjects returns a pack of count tiny blobs.
func ManyObjects(count int) []byte {
	var b Builder
	for i := range count {
		b.Blob([]byte(strconv.Itoa(i)))
	}
	return b.Bytes()
}
