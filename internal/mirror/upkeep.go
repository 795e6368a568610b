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
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/packfile"
)

// repackAt is the number of packs at which they are rolled up. Each push adds
// one, and looking for a new object reads every index.
const repackAt = 32

// grown starts what upkeep is called for, once the store has taken in new packs.
func (m *Mirror) grown() error {
	due := m.store.Packs() >= repackAt || !m.Cold() && !m.bitmapTried.Swap(true) && !m.hasBitmap()
	if due && m.repacking.CompareAndSwap(false, true) {
		m.background(m.repack)
	}
	return m.set.resized(m)
}

func (m *Mirror) hasBitmap() bool {
	return slices.ContainsFunc(m.packFiles(), func(f fs.FileInfo) bool { return filepath.Ext(f.Name()) == ".bitmap" })
}

// repack rolls the small packs into one. Once they rival the big one they are
// rolled into it, which loses its bitmap, and all is packed afresh. Neither way
// drops an object: no ref names an accepted push, or an earlier tip of a base.
func (m *Mirror) repack(ctx context.Context) error {
	defer m.repacking.Store(false)
	start := time.Now()
	run := func(commands ...[]string) error {
		for _, args := range commands {
			if err := m.git(args...).Run(ctx); err != nil {
				return errors.Join(err, m.examine(ctx))
			}
		}
		return nil
	}
	if m.hasBitmap() {
		if err := run([]string{"repack", "-d", "-n", "-q", "--threads=1", "--geometric=2", "--no-write-bitmap-index"}); err != nil {
			return err
		}
	}
	if !m.hasBitmap() {
		err := run(
			[]string{"repack", "-a", "-d", "-n", "-q", "--threads=1", "--keep-unreachable", "--write-bitmap-index"},
			[]string{"commit-graph", "write", "--reachable", "--no-progress"})
		if err != nil {
			return err
		}
	}
	m.set.Metrics.MirrorRepack.Observe(time.Since(start).Seconds())
	return errors.Join(m.store.Reload(), m.verify(ctx), m.set.resized(m))
}

// ScheduleFsck has the mirror examined in the background, after something went wrong
// that damage could explain. A sandbox can bring that about, so it is rationed.
func (m *Mirror) ScheduleFsck() {
	const every = time.Minute
	m.mu.Lock()
	due := time.Since(m.examined) > every
	if due {
		m.examined = time.Now()
	}
	m.mu.Unlock()
	if due {
		m.background(m.examine)
	}
}

// examine returns ErrCorrupt if the mirror is damaged.
func (m *Mirror) examine(ctx context.Context) error {
	if err := m.verify(ctx); err != nil {
		return err
	}
	check := m.git("fsck", "--connectivity-only", "--no-dangling", "--no-progress")
	// A repack or a fetch can pull a file from under one run.
	if check.Run(ctx) == nil {
		return nil
	} else if err := check.Run(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", packfile.ErrCorrupt, err)
	}
	return nil
}

type fileStamp struct {
	size     int64
	modified time.Time
}

// verify checks the checksum that ends each pack and index, once for each state of the file.
func (m *Mirror) verify(ctx context.Context) error {
	m.verifyMu.Lock()
	defer m.verifyMu.Unlock()
	verified := map[string]fileStamp{}
	for _, file := range m.packFiles() {
		name, stamp := file.Name(), fileStamp{file.Size(), file.ModTime()}
		if ext := filepath.Ext(name); m.verified[name] != stamp && (ext == ".pack" || ext == ".idx") {
			if err := errors.Join(ctx.Err(), verifyChecksum(filepath.Join(m.packDir(), name))); err != nil {
				return err
			}
		}
		verified[name] = stamp
	}
	m.verified = verified
	return nil
}

func verifyChecksum(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // repacked meanwhile
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sum := sha1.New()
	if _, err := io.CopyN(sum, file, max(0, info.Size()-sha1.Size)); err != nil {
		return err
	}
	stored, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(stored, sum.Sum(nil)) {
		err = fmt.Errorf("%w: %s fails its checksum", packfile.ErrCorrupt, filepath.Base(path))
	}
	return err
}
