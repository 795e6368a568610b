package mirror

import (
	"bytes"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gitdoor/gitdoor/packfile"
)

// ScheduleFsck checks the mirror in the background, after a failure that damage
// could explain. A sandbox can cause such failures, so it runs at most once a minute.
func (m *Mirror) ScheduleFsck() {
	m.mu.Lock()
	due := time.Since(m.lastFsck) > time.Minute
	if due {
		m.lastFsck = time.Now()
	}
	m.mu.Unlock()
	if due {
		m.background(m.fsck)
	}
}

// fsck returns ErrCorrupt if the mirror is damaged.
func (m *Mirror) fsck(ctx context.Context) error {
	if err := m.verifyChecksums(ctx); err != nil {
		return err
	}
	cmd := m.git("fsck", "--connectivity-only", "--no-dangling", "--no-progress")
	err := cmd.Run(ctx)
	if err != nil {
		// One failure proves nothing: a repack or a fetch may have removed a file that git was about to read.
		err = cmd.Run(ctx)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", packfile.ErrCorrupt, err)
	}
	return nil
}

// fileStamp tells whether a file has changed.
type fileStamp struct {
	size     int64
	modified time.Time
}

func stampOf(file fs.FileInfo) fileStamp {
	return fileStamp{size: file.Size(), modified: file.ModTime()}
}

// verifyChecksums checks each pack and index that is new or has changed since the last call.
func (m *Mirror) verifyChecksums(ctx context.Context) error {
	m.verifyMu.Lock()
	defer m.verifyMu.Unlock()
	verified := map[string]fileStamp{}
	for _, file := range m.packFiles() {
		name := file.Name()
		if ext := filepath.Ext(name); ext != ".pack" && ext != ".idx" {
			continue
		}
		verified[name] = stampOf(file)
		if verified[name] == m.verified[name] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := verifyChecksum(filepath.Join(m.packDir(), name)); err != nil {
			return err
		}
	}
	m.verified = verified
	return nil
}

func verifyChecksum(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a repack has removed it
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return verifyTrailer(file, info)
}

// verifyTrailer checks that a file ends with the SHA-1 of all that comes before.
func verifyTrailer(file io.Reader, info fs.FileInfo) error {
	sum := sha1.New()
	if _, err := io.CopyN(sum, file, max(0, info.Size()-sha1.Size)); err != nil {
		return err
	}
	stored, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if !bytes.Equal(stored, sum.Sum(nil)) {
		return fmt.Errorf("%w: %s fails its checksum", packfile.ErrCorrupt, info.Name())
	}
	return nil
}
