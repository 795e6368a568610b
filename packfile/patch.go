package packfile

import (
	"context"
	"io"
)

// openDelta reads the two sizes with which a delta starts.
func (d *decoder) openDelta() (err error) {
	d.instructions.Reset(d.zlib)
	d.baseSize, err = readSize(d.instructions, 0, 0)
	if err != nil {
		return err
	}
	d.objectSize, err = readSize(d.instructions, 0, 0)
	if err != nil {
		return err
	}
	// git treats a stored delta with an empty result as damage. And no instruction
	// needs over 8 bytes for each byte that it gives, so a longer delta could only waste time.
	const maxSizesLen = 16
	if d.objectSize == 0 || d.size > maxSizesLen+8*d.objectSize {
		return formatErrorf("a delta of %d bytes cannot give %d", d.size, d.objectSize)
	}
	return nil
}

// instruction is one step of a delta: copy a range of the base, or insert the bytes that follow.
type instruction struct {
	isCopy bool
	offset int64 // in the base, for a copy
	length int64
}

// patch writes the result of the open delta. It streams the instructions and
// the result, so that only the base must be held.
func (d *decoder) patch(w io.Writer, base *content) error {
	if base.size != d.baseSize {
		return formatErrorf("a delta is for a base of %d bytes, not %d", d.baseSize, base.size)
	}
	remaining := d.objectSize
	for {
		opcode, err := d.instructions.ReadByte()
		if isEOF(err) && remaining == 0 {
			return nil
		}
		if err != nil {
			return decodeError(err)
		}
		step, err := d.readInstruction(opcode)
		if err != nil {
			return err
		}
		remaining -= step.length
		switch {
		case remaining < 0:
			return formatError("a delta gives more than its declared size")
		case !step.isCopy:
			err = d.insert(w, step.length)
		case step.offset+step.length > base.size:
			return formatError("a delta copies from beyond its base")
		default:
			err = d.copyRange(w, base, step.offset, step.length)
		}
		if err != nil {
			return err
		}
	}
}

// readInstruction decodes an opcode, as gitformat-pack(5) describes. With its top
// bit clear, it is the length of an insert. Otherwise it is a copy, and each of
// its other bits says that one byte follows: four of the offset, then three of the length.
// See https://github.com/git/git/blob/v2.39.5/patch-delta.c
func (d *decoder) readInstruction(opcode byte) (instruction, error) {
	if opcode == 0 {
		return instruction{}, formatError("a delta has the reserved instruction 0")
	}
	if opcode&0x80 == 0 {
		return instruction{length: int64(opcode)}, nil
	}
	var operands int64
	for i := range 7 {
		if opcode&(1<<i) == 0 {
			continue
		}
		b, err := d.instructions.ReadByte()
		if err != nil {
			return instruction{}, decodeError(err)
		}
		operands |= int64(b) << (8 * i)
	}
	step := instruction{isCopy: true, offset: operands & (1<<32 - 1), length: operands >> 32}
	if step.length == 0 {
		step.length = 1 << 16
	}
	return step, nil
}

func (d *decoder) insert(w io.Writer, length int64) error {
	if _, err := io.ReadFull(d.instructions, d.chunk[:length]); err != nil {
		return decodeError(err)
	}
	if _, err := w.Write(d.chunk[:length]); err != nil {
		return err
	}
	return context.Cause(d.ctx)
}

func (d *decoder) copyAll(w io.Writer, c *content) error { return d.copyRange(w, c, 0, c.size) }

func (d *decoder) copyRange(w io.Writer, c *content, offset, length int64) error {
	end := offset + length
	for ; offset < end; offset += chunkLen {
		piece, err := c.slice(d.chunk[:min(end-offset, chunkLen)], offset)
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
