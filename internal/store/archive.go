package store

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/internal/audit"
)

// An archive is an unbroken stretch of the chain in a gzipped file: this header,
// and then each entry's stored bytes on a line.
type archiveHeader struct {
	Format int    `json:"gitdoor_archive"`
	After  string `json:"after"` // the head before its first entry
}

const archiveFormat = 1

// archiveName ends with a part of the hash, so two files of one name hold the same entries.
func archiveName(after, through Head) string {
	return fmt.Sprintf("audit-%012d%s", after.Seq+1, archiveSuffix(through))
}

func archiveSuffix(through Head) string {
	return fmt.Sprintf("-%012d-%x.jsonl.gz", through.Seq, through.Hash[:8])
}

// archiveWriter writes an archive, which gets its name only once it is whole and durable.
type archiveWriter struct {
	file           *os.File
	zip            *gzip.Writer
	after, through Head
}

// createArchive needs the directory's lock, since it replaces what a killed prune left half written.
func createArchive(dir string, after Head) (*archiveWriter, error) {
	file, err := os.OpenFile(filepath.Join(dir, ".partial"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	w := &archiveWriter{file: file, zip: gzip.NewWriter(file), after: after, through: after}
	if err := json.NewEncoder(w.zip).Encode(archiveHeader{archiveFormat, after.String()}); err != nil {
		w.discard()
		return nil, err
	}
	return w, nil
}

func (w *archiveWriter) add(row *auditRow) error {
	w.through = row.Head
	_, err := fmt.Fprintf(w.zip, "%s\n", row.body)
	return err
}

// discard does nothing after finish.
func (w *archiveWriter) discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// finish reads the file back, and returns its name in the directory.
func (w *archiveWriter) finish(ctx context.Context) (string, error) {
	if err := errors.Join(w.zip.Close(), w.file.Sync(), w.file.Close()); err != nil {
		return "", err
	}
	if _, err := checkArchive(ctx, w.file.Name(), w.through, nil); err != nil {
		return "", err
	}
	name := archiveName(w.after, w.through)
	dir := filepath.Dir(w.file.Name())
	if err := os.Rename(w.file.Name(), filepath.Join(dir, name)); err != nil {
		return "", err
	}
	return name, errors.Join(syncDir(dir), syncDir(filepath.Dir(dir))) // The directory may be new too.
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// findArchive returns the longest archive that ends at a head, or ErrNotFound.
func findArchive(dir string, through Head) (string, error) {
	files, err := os.ReadDir(dir) // in order of name, and so of first entry
	if err != nil {
		return "", err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "audit-") && strings.HasSuffix(file.Name(), archiveSuffix(through)) {
			return filepath.Join(dir, file.Name()), nil
		}
	}
	return "", ErrNotFound
}

// checkArchive proves that a file's entries lead to a head, and returns the head
// that they follow. visit, if not nil, sees each entry before that is proven.
func checkArchive(ctx context.Context, path string, through Head, visit func(Head, []byte)) (Head, error) {
	file, err := os.Open(path)
	if err != nil {
		return Head{}, err
	}
	defer func() { _ = file.Close() }()
	after, last, err := readArchive(ctx, file, visit)
	switch {
	case ctx.Err() != nil:
		return Head{}, ctx.Err()
	case err != nil:
		return Head{}, broken(0, "the archive %s cannot be read: %v", path, err)
	case last != through || last == after:
		return Head{}, broken(0, "the archive %s was changed: its entries do not lead to %s", path, through)
	}
	return after, nil
}

func readArchive(ctx context.Context, file io.Reader, visit func(Head, []byte)) (after, last Head, err error) {
	zip, err := gzip.NewReader(file)
	if err != nil {
		return after, last, err
	}
	lines := bufio.NewReader(zip)
	after, err = readArchiveHeader(lines)
	if err != nil {
		return after, last, err
	}
	last = after
	for ctx.Err() == nil {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			break
		}
		if err != nil {
			return after, last, err
		}
		body := bytes.TrimSuffix(line, []byte("\n"))
		last = Head{last.Seq + 1, audit.Link(last.Hash, body)}
		if visit != nil {
			visit(last, body)
		}
	}
	return after, last, nil
}

func readArchiveHeader(lines *bufio.Reader) (Head, error) {
	line, err := lines.ReadSlice('\n')
	if err != nil {
		return Head{}, err
	}
	var header archiveHeader
	if err := json.Unmarshal(line, &header); err != nil {
		return Head{}, err
	}
	if header.Format != archiveFormat {
		return Head{}, fmt.Errorf("it is in format %d, and this gitdoor reads format %d", header.Format, archiveFormat)
	}
	after, err := ParseHead(header.After)
	if after.Seq == 0 {
		after = Head{} // The chain has only one beginning.
	}
	return after, err
}

// verifyArchives follows the archives back from the newest to the chain's first entry.
func verifyArchives(ctx context.Context, pruned pruneState, opts VerifyOptions) error {
	// A changed line upsets every later hash in its file, so this is reported only if the file is whole.
	var fault error
	compare := func(entry Head, body []byte) {
		kept, isKept := pruned.findKept(entry.Seq)
		if isKept && kept.Sum != audit.Link(entry.Hash, body) {
			fault = broken(entry.Seq, "was changed: it differs from its copy in the archive")
		}
		if err := opts.checkHead(entry); err != nil {
			fault = err
		}
	}
	for through := pruned.through; through.Seq > 0 && fault == nil; {
		path, err := findArchive(opts.Archives, through)
		if errors.Is(err, ErrNotFound) {
			return broken(through.Seq, "is in no archive: all after it is whole, but %s lacks the file audit-*%s",
				opts.Archives, archiveSuffix(through))
		}
		if err != nil {
			return err
		}
		through, err = checkArchive(ctx, path, through, compare)
		if err != nil {
			return err
		}
	}
	return fault
}
