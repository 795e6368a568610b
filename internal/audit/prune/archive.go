package prune

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
)

// archiveWriter writes an archive, which gets its name only once it is whole and durable.
type archiveWriter struct {
	file           *os.File
	zip            *gzip.Writer
	after, through audit.Head
}

// createArchive needs the directory's lock, since it replaces what a killed prune left half written.
func createArchive(dir string, after audit.Head) (*archiveWriter, error) {
	file, err := os.OpenFile(filepath.Join(dir, ".partial"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	w := &archiveWriter{file: file, zip: gzip.NewWriter(file), after: after, through: after}
	header := verify.ArchiveHeader{Format: verify.ArchiveFormat, After: after.String()}
	if err := json.NewEncoder(w.zip).Encode(header); err != nil {
		w.discard()
		return nil, err
	}
	return w, nil
}

func (w *archiveWriter) add(row *verify.Row) error {
	w.through = row.Head
	_, err := fmt.Fprintf(w.zip, "%s\n", row.Body)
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
	if _, err := verify.CheckArchive(ctx, w.file.Name(), w.through, nil); err != nil {
		return "", err
	}
	name := verify.ArchiveName(w.after, w.through)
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
