package verify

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
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// ArchiveHeader begins an archive, which is an unbroken stretch of the chain in a gzipped file.
// After it come each entry's stored bytes on a line.
type ArchiveHeader struct {
	Format int    `json:"gitdoor_archive"`
	After  string `json:"after"` // the head before its first entry
}

// ArchiveFormat is the one that this release reads and writes.
const ArchiveFormat = 1

// ArchiveName ends with a part of the hash, so two files of one name hold the same entries.
func ArchiveName(after, through audit.Head) string {
	return fmt.Sprintf("audit-%012d%s", after.Seq+1, archiveSuffix(through))
}

func archiveSuffix(through audit.Head) string {
	return fmt.Sprintf("-%012d-%x.jsonl.gz", through.Seq, through.Hash[:8])
}

// FindArchive returns the longest archive that ends at a head, or ErrNotFound.
func FindArchive(dir string, through audit.Head) (string, error) {
	files, err := os.ReadDir(dir) // in order of name, and so of first entry
	if err != nil {
		return "", err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "audit-") && strings.HasSuffix(file.Name(), archiveSuffix(through)) {
			return filepath.Join(dir, file.Name()), nil
		}
	}
	return "", sqldb.ErrNotFound
}

// CheckArchive proves that a file's entries lead to a head, and returns the head
// that they follow. visit, if not nil, sees each entry before that is proven.
func CheckArchive(
	ctx context.Context, path string, through audit.Head, visit func(audit.Head, []byte),
) (audit.Head, error) {
	file, err := os.Open(path)
	if err != nil {
		return audit.Head{}, err
	}
	defer func() { _ = file.Close() }()
	after, last, err := readArchive(ctx, file, visit)
	switch {
	case ctx.Err() != nil:
		return audit.Head{}, ctx.Err()
	case err != nil:
		return audit.Head{}, broken(0, "the archive %s cannot be read: %v", path, err)
	case last != through || last == after:
		return audit.Head{}, broken(0, "the archive %s was changed: its entries do not lead to %s", path, through)
	}
	return after, nil
}

func readArchive(
	ctx context.Context, file io.Reader, visit func(audit.Head, []byte),
) (after, last audit.Head, err error) {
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
		last = audit.Head{Seq: last.Seq + 1, Hash: audit.Link(last.Hash, body)}
		if visit != nil {
			visit(last, body)
		}
	}
	return after, last, nil
}

func readArchiveHeader(lines *bufio.Reader) (audit.Head, error) {
	line, err := lines.ReadSlice('\n')
	if err != nil {
		return audit.Head{}, err
	}
	var header ArchiveHeader
	if err := json.Unmarshal(line, &header); err != nil {
		return audit.Head{}, err
	}
	if header.Format != ArchiveFormat {
		return audit.Head{}, fmt.Errorf("it is in format %d, and this gitdoor reads format %d", header.Format, ArchiveFormat)
	}
	after, err := audit.ParseHead(header.After)
	if after.Seq == 0 {
		after = audit.Head{} // The chain has only one beginning.
	}
	return after, err
}

// verifyArchives follows the archives back from the newest to the chain's first entry.
func verifyArchives(ctx context.Context, pruned PruneState, opts Options) error {
	// A changed line upsets every later hash in its file, so this is reported only if the file is whole.
	var fault error
	compare := func(entry audit.Head, body []byte) {
		kept, isKept := pruned.findKept(entry.Seq)
		if isKept && kept.Sum != audit.Link(entry.Hash, body) {
			fault = broken(entry.Seq, "was changed: it differs from its copy in the archive")
		}
		if err := opts.checkHead(entry); err != nil {
			fault = err
		}
	}
	for through := pruned.Through; through.Seq > 0 && fault == nil; {
		path, err := FindArchive(opts.Archives, through)
		if errors.Is(err, sqldb.ErrNotFound) {
			return broken(through.Seq, "is in no archive: all after it is whole, but %s lacks the file audit-*%s",
				opts.Archives, archiveSuffix(through))
		}
		if err != nil {
			return err
		}
		through, err = CheckArchive(ctx, path, through, compare)
		if err != nil {
			return err
		}
	}
	return fault
}
