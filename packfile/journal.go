package packfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// record is what the scan learns of an entry.
type record struct {
	offset, size, baseOffset int64
	kind                     plumbing.ObjectType
	id                       oid.ID // the object's, or the base's of a REF_DELTA
}

const recordLen = 3*8 + 1 + len(oid.ID{})

// journal holds the records while the pack arrives. All but the latest go to a
// file, so an upload in progress takes the same memory however long it is.
type journal struct {
	dir    string
	file   *os.File
	latest []byte
}

func (j *journal) add(r record) (err error) {
	if len(j.latest) == smallTable*recordLen {
		if j.file == nil {
			if j.file, err = os.CreateTemp(j.dir, "journal-"); err != nil {
				return err
			}
		}
		if _, err := j.file.Write(j.latest); err != nil {
			return err
		}
		j.latest = j.latest[:0]
	}
	for _, n := range [...]int64{r.offset, r.size, r.baseOffset} {
		j.latest = binary.LittleEndian.AppendUint64(j.latest, uint64(n))
	}
	j.latest = append(append(j.latest, byte(r.kind)), r.id[:]...)
	return nil
}

// replay calls each with every record, in order.
func (j *journal) replay(each func(record) error) error {
	var from io.Reader = bytes.NewReader(j.latest)
	if j.file != nil {
		if _, err := j.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		from = io.MultiReader(bufio.NewReaderSize(j.file, chunkLen), from)
	}
	b := make([]byte, recordLen)
	number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(b[8*i:])) }
	for {
		if _, err := io.ReadFull(from, b); atEnd(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(record{number(0), number(1), number(2), plumbing.ObjectType(b[24]), oid.ID(b[25:])}); err != nil {
			return err
		}
	}
}

func (j *journal) discard() {
	if j.file != nil {
		_ = j.file.Close()
		_ = os.Remove(j.file.Name()) // at worst it goes with the quarantine
	}
}
