package packfile

import (
	"encoding/binary"
	"hash"
	"hash/adler32"
	"io"

	"github.com/klauspost/compress/flate"
)

// inflater reads one entry's zlib stream, and not a byte past it. It gives
// io.EOF only after exactly the declared size and a matching checksum. Unlike
// a zlib.Reader, it refuses a preset dictionary, as git does.
type inflater struct {
	src   flate.Reader
	flate io.Reader
	sum   hash.Hash32
	left  int64 // of the declared size
	err   error
	word  [4]byte
}

func newInflater() *inflater {
	return &inflater{flate: flate.NewReader(io.MultiReader()), sum: adler32.New()}
}

func (z *inflater) reset(src flate.Reader, size int64) error {
	if _, err := io.ReadFull(src, z.word[:2]); err != nil {
		return decodeError(err)
	}
	if !validZlibHeader(binary.BigEndian.Uint16(z.word[:])) {
		return formatError("the data is not a zlib stream")
	}
	z.src = src
	z.left = size
	z.err = nil
	z.sum.Reset()
	return z.flate.(flate.Resetter).Reset(src, nil)
}

// validZlibHeader checks the two bytes of RFC 1950, section 2.2.
func validZlibHeader(h uint16) bool {
	const (
		deflate          = 8
		maxWindow        = 7
		presetDictionary = 0x20
	)
	method := h >> 8 & 15
	window := h >> 12
	return method == deflate && window <= maxWindow && h&presetDictionary == 0 && h%31 == 0
}

func (z *inflater) Read(p []byte) (int, error) {
	if z.err != nil {
		return 0, z.err
	}
	n, err := z.flate.Read(p)
	_, _ = z.sum.Write(p[:n])
	z.left -= int64(n)
	switch {
	case z.left < 0:
		z.err = formatError("the data is longer than its declared size")
		return 0, z.err
	case isEOF(err):
		z.err = z.finish()
	case err != nil:
		z.err = decodeError(err)
	}
	return n, z.err
}

func (z *inflater) finish() error {
	if z.left > 0 {
		return formatError("the data is shorter than its declared size")
	}
	if _, err := io.ReadFull(z.src, z.word[:]); err != nil {
		return decodeError(err)
	}
	if binary.BigEndian.Uint32(z.word[:]) != z.sum.Sum32() {
		return formatError("the zlib checksum is wrong")
	}
	return io.EOF
}
