package mirror

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// repackAt is the number of packs at which a mirror is repacked. Each push adds
// a pack, and looking for a new object reads the index of every one.
const repackAt = 32

// afterPacksAdded starts a repack if one is due, and enforces the disk limit.
func (m *Mirror) afterPacksAdded() {
	if m.needsRepack() && m.repacking.CompareAndSwap(false, true) {
		m.background(m.repack)
	}
	m.set.enforceDiskLimit(m)
}

func (m *Mirror) needsRepack() bool {
	if m.store.Packs() >= repackAt {
		return true
	}
	if m.Cold() {
		return false
	}
	// A fetch leaves no bitmap, which makes clones fast, so the first one is followed by a repack.
	triedBefore := m.bitmapTried.Swap(true)
	return !triedBefore && !m.hasBitmap()
}

func (m *Mirror) hasBitmap() bool {
	return slices.ContainsFunc(m.packFiles(), func(f fs.FileInfo) bool { return filepath.Ext(f.Name()) == ".bitmap" })
}

// repack merges the small packs. When together they come near the size of the
// largest, git merges that one too and its bitmap is lost; then everything is
// packed afresh, with a new bitmap. Neither step drops an unreachable object,
// since no ref names an accepted push or an earlier tip of a base.
func (m *Mirror) repack(ctx context.Context) error {
	defer m.repacking.Store(false)
	start := time.Now()
	defer m.set.enforceDiskLimit(m)
	endWrite := m.beginWrite()
	err := m.runRepack(ctx)
	endWrite(err)
	if err != nil {
		return errors.Join(err, m.fsck(ctx))
	}
	m.set.metrics.MirrorRepack.Observe(time.Since(start).Seconds())
	return errors.Join(m.store.Reload(), m.verifyChecksums(ctx))
}

func (m *Mirror) runRepack(ctx context.Context) error {
	if m.hasBitmap() {
		mergeSmall := m.git("repack", "-d", "-n", "-q", "--threads=1", "--geometric=2", "--no-write-bitmap-index")
		if err := mergeSmall.Run(ctx); err != nil {
			return err
		}
		if m.hasBitmap() {
			return nil
		}
	}
	packAll := m.git("repack", "-a", "-d", "-n", "-q", "--threads=1", "--keep-unreachable", "--write-bitmap-index")
	if err := packAll.Run(ctx); err != nil {
		return err
	}
	return m.git("commit-graph", "write", "--reachable", "--no-progress").Run(ctx)
}

// packRefs puts the refs in one file if a fetch has left many. Each git command reads
// all the refs, and a file for each of 50,000 costs it about a second.
func (m *Mirror) packRefs(ctx context.Context) {
	const maxLoose = 256
	loose := 0
	_ = filepath.WalkDir(filepath.Join(m.dir, "refs"), func(string, fs.DirEntry, error) error {
		loose++
		if loose > maxLoose {
			return fs.SkipAll
		}
		return nil
	})
	if loose > maxLoose {
		endWrite := m.beginWrite()
		endWrite(m.git("pack-refs", "--all").Run(ctx))
	}
}
