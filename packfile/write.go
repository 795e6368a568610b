package packfile

import (
	"bufio"
	"crypto/sha1"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"
)

// Entry is an object to write.
type Entry struct {
	Type    plumbing.ObjectType
	Content []byte
}

// Write writes a pack of these objects, without deltas.
func Write(w io.Writer, entries []Entry) error {
	for _, e := range entries {
		if e.Type < plumbing.CommitObject || e.Type > plumbing.TagObject {
			return fmt.Errorf("write a pack: %q is not a type of object", e.Type)
		}
	}
	sum := sha1.New()
	out := bufio.NewWriter(io.MultiWriter(w, sum)) // keeps its first error for Flush
	_, _ = out.Write(packHeader(len(entries)))
	for _, e := range entries {
		err := writeEntry(out, e.Type, int64(len(e.Content)), func(w io.Writer) error {
			_, err := w.Write(e.Content)
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

var deflaters = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for an unknown level
	return z
}}

func writeEntry(w io.Writer, kind plumbing.ObjectType, size int64, write func(io.Writer) error) error {
	if _, err := w.Write(appendHeader(nil, kind, size)); err != nil {
		return err
	}
	z := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(z)
	z.Reset(w)
	if err := write(z); err != nil {
		return err
	}
	return z.Close()
}
