package packfile

import (
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	keptBytes = 4 << 20
	keptRows  = 64 << 10
	keepAfter = 64 // rows; a shorter pack would not repay the buffer
)

// keptDeltas holds small deltas as the scan inflated them. Reading one back and
// inflating it again would take longer than applying it.
type keptDeltas struct {
	buffer *[]byte
	data   []byte  // of each delta, its base's size and its instructions
	starts []int32 // in data, by row; a row that is not kept is empty
}

// next begins a row.
func (k *keptDeltas) next() {
	if len(k.starts) == keepAfter {
		if k.buffer = borrow(keptBytes); k.buffer != nil {
			k.data = (*k.buffer)[:0]
		}
	}
	if len(k.starts) <= keptRows {
		k.starts = append(k.starts, int32(len(k.data)))
	}
}

// finish reads the rest of the open delta, and keeps it if there is room.
func (k *keptDeltas) finish(d *decoder) error {
	if len(k.starts) > keptRows || d.size > min(chunkLen, int64(cap(k.data)-len(k.data))) {
		return d.inflate(io.Discard)
	}
	peeked, _ := d.ops.Peek(d.ops.Buffered())
	k.data = append(binary.AppendUvarint(k.data, uint64(d.baseSize)), peeked...)
	return d.inflate(k)
}

func (k *keptDeltas) Write(p []byte) (int, error) {
	k.data = append(k.data, p...)
	return len(p), nil
}

// open opens the delta in a row, if it was kept.
func (k *keptDeltas) open(d *decoder, row int32, outSize int64) bool {
	if int(row)+1 >= len(k.starts) || k.starts[row] == k.starts[row+1] {
		return false
	}
	delta := k.data[k.starts[row]:k.starts[row+1]]
	baseSize, n := binary.Uvarint(delta)
	d.header, d.baseSize, d.outSize = header{kind: plumbing.OFSDeltaObject}, int64(baseSize), outSize
	d.memory.Reset(delta[n:])
	d.ops.Reset(&d.memory)
	return true
}

func (k *keptDeltas) release() {
	if k.buffer != nil {
		giveBack(k.buffer)
	}
}
