package packfile

import (
	"context"
	"io"
)

// openDelta reads the two sizes with which a delta's instructions start.
func (d *decoder) openDelta() (err error) {
	d.ops.Reset(d.zlib)
	if d.baseSize, err = readSize(d.ops, 0, 0); err != nil {
		return err
	}
	if d.outSize, err = readSize(d.ops, 0, 0); err != nil {
		return err
	}
	// Git takes a stored delta that gives nothing for damage. And no instruction
	// needs over 8 bytes to give one, so a longer delta could only waste time.
	const longestSizes = 16
	if d.outSize == 0 || d.size > longestSizes+8*d.outSize {
		return badFormat("a delta of %d bytes cannot give %d", d.size, d.outSize)
	}
	return nil
}

// patch writes the result of the open delta. It streams the instructions and
// the result, so that only the base needs a place.
func (d *decoder) patch(w io.Writer, base *content) error {
	if base.size != d.baseSize {
		return badFormat("a delta is for a base of %d bytes, not %d", d.baseSize, base.size)
	}
	for left := d.outSize; ; {
		op, err := d.ops.ReadByte()
		if atEnd(err) && left == 0 {
			return nil
		}
		if err != nil {
			return decodeError(err)
		}
		from, n := int64(0), int64(op)
		isCopy := op&0x80 != 0
		if isCopy {
			if from, n, err = d.readCopy(op); err != nil {
				return err
			}
		}
		left -= n
		switch {
		case op == 0:
			return formatError("a delta has the reserved instruction 0")
		case left < 0:
			return formatError("a delta gives more than its declared size")
		case !isCopy:
			err = d.insert(w, int(n))
		case from+n > base.size:
			return formatError("a delta copies from beyond its base")
		default:
			err = d.copyRange(w, base, from, n)
		}
		if err != nil {
			return err
		}
	}
}

// readCopy reads a copy's operands. Each low bit of op stands for one byte that
// is present: four of the offset, then three of the length.
func (d *decoder) readCopy(op byte) (from, n int64, err error) {
	var operands int64
	for i := range 7 {
		if op&(1<<i) != 0 {
			b, err := d.ops.ReadByte()
			if err != nil {
				return 0, 0, decodeError(err)
			}
			operands |= int64(b) << (8 * i)
		}
	}
	if from, n = operands&(1<<32-1), operands>>32; n == 0 {
		n = 1 << 16
	}
	return from, n, nil
}

func (d *decoder) insert(w io.Writer, n int) error {
	if _, err := io.ReadFull(d.ops, d.chunk[:n]); err != nil {
		return decodeError(err)
	}
	if _, err := w.Write(d.chunk[:n]); err != nil {
		return err
	}
	return context.Cause(d.ctx)
}

func (d *decoder) copyAll(w io.Writer, c *content) error { return d.copyRange(w, c, 0, c.size) }

func (d *decoder) copyRange(w io.Writer, c *content, from, n int64) error {
	for end := from + n; from < end; from += chunkLen {
		piece, err := c.slice(d.chunk[:min(end-from, chunkLen)], from)
		if err != nil {
			return err
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if err := context.Cause(d.ctx); err != nil {
			return err
		}
	}
	return nil
}
