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

// note is what the scan learns of an entry.
type note struct {
	offset     int64
	size       int64 // of the resolved object
	baseOffset int64 // of an OFS_DELTA
	kind       plumbing.ObjectType
	id         oid.ID // the object's, or the base's of a REF_DELTA
}

const noteLen = 3*8 + 1 + len(oid.ID{})

func appendNote(b []byte, r note) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(r.offset))
	b = binary.LittleEndian.AppendUint64(b, uint64(r.size))
	b = binary.LittleEndian.AppendUint64(b, uint64(r.baseOffset))
	b = append(b, byte(r.kind))
	return append(b, r.id[:]...)
}

func parseNote(b []byte) note {
	return note{
		offset:     int64(binary.LittleEndian.Uint64(b)),
		size:       int64(binary.LittleEndian.Uint64(b[8:])),
		baseOffset: int64(binary.LittleEndian.Uint64(b[16:])),
		kind:       plumbing.ObjectType(b[24]),
		id:         oid.ID(b[25:]),
	}
}

// journal holds the notes while the pack arrives. All but the latest go to a
// file, so an upload in progress takes the same memory however long it is.
type journal struct {
	dir    string
	file   *os.File // nil until the first flush
	latest []byte
}

func (j *journal) add(r note) error {
	if len(j.latest) == smallTable*noteLen {
		if err := j.flush(); err != nil {
			return err
		}
	}
	j.latest = appendNote(j.latest, r)
	return nil
}

func (j *journal) flush() error {
	if j.file == nil {
		file, err := os.CreateTemp(j.dir, "journal-")
		if err != nil {
			return err
		}
		j.file = file
	}
	_, err := j.file.Write(j.latest)
	j.latest = j.latest[:0]
	return err
}

// replay calls visit with every note, in order.
func (j *journal) replay(visit func(note) error) error {
	var notes io.Reader = bytes.NewReader(j.latest)
	if j.file != nil {
		if _, err := j.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		notes = io.MultiReader(bufio.NewReaderSize(j.file, chunkLen), notes)
	}
	b := make([]byte, noteLen)
	for {
		_, err := io.ReadFull(notes, b)
		if isEOF(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(parseNote(b)); err != nil {
			return err
		}
	}
}

func (j *journal) remove() {
	if j.file != nil {
		_ = j.file.Close()
		_ = os.Remove(j.file.Name()) // at worst it goes with the quarantine
	}
}
