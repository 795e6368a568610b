package mirror

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/packfile"
)

// A mirror's prepared pack is one file, so that it is replaced in one step and outlives the door. It is a tar
// of a bare repository's packed-refs and objects, in that order, and then the SHA-1 of that tar.
func (m *Mirror) preparedPath() string { return filepath.Join(m.dir, "prepared.tar") }

// preparingDir holds the files of the next prepared pack while git writes them.
func (m *Mirror) preparingDir() string { return filepath.Join(m.dir, "objects", "preparing") }

// Prepared is an open prepared pack. It stays readable after the mirror is released. The caller must close it.
type Prepared struct {
	Refs []gitwire.Listed // the pack holds exactly what these reach; the default branch is first
	Made time.Time
	Tar  *io.SectionReader
	io.Closer
}

// OpenPrepared returns the mirror's prepared pack, or nil if it has none that is sound.
func (m *Mirror) OpenPrepared() *Prepared {
	file, err := os.Open(m.preparedPath())
	if err != nil {
		return nil
	}
	prepared, err := m.readPrepared(file)
	if err != nil {
		m.set.log.Warn("a prepared pack cannot be read", "repo_id", m.id, "error", err)
		file.Close()
		return nil
	}
	return prepared
}

func (m *Mirror) readPrepared(file *os.File) (*Prepared, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// No clone checks what it takes from a prepared pack.
	if verified := m.verifiedPrepared.Load(); verified == nil || *verified != stampOf(info) {
		if err := verifyTrailer(file, info); err != nil {
			return nil, err
		}
		m.verifiedPrepared.Store(new(stampOf(info)))
	}
	size := info.Size() - sha1.Size
	archive := tar.NewReader(io.NewSectionReader(file, 0, size))
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	prepared := &Prepared{Made: info.ModTime(), Tar: io.NewSectionReader(file, 0, size), Closer: file}
	lines := bufio.NewScanner(archive)
	for lines.Scan() {
		ref, ok := gitwire.ParseListed(lines.Bytes())
		if !ok {
			return nil, fmt.Errorf("%w: %.100q names no ref", packfile.ErrCorrupt, lines.Text())
		}
		prepared.Refs = append(prepared.Refs, ref)
	}
	return prepared, lines.Err()
}

// ErrNoRoom says that a prepared pack would crowd other mirrors out.
var ErrNoRoom = errors.New("the mirror takes over a quarter of max_mirror_bytes")

// Prepare replaces the prepared pack by one of exactly what the refs reach, with its index and a commit
// graph. The mirror's own packs would not do, since they keep what upstream has dropped. Only one call
// may run in a mirror at a time.
func (m *Mirror) Prepare(ctx context.Context, refs []gitwire.Listed) (err error) {
	if m.packBytes() > m.set.limits().MaxMirrorBytes/4 {
		return ErrNoRoom
	}
	// git copies stored bytes into the new pack without checking them.
	if err := m.verifyChecksums(ctx); err != nil {
		return err
	}
	endWrite := m.beginWrite()
	defer func() { endWrite(err) }()
	defer m.set.enforceDiskLimit(m)
	dir := m.preparingDir()
	defer os.RemoveAll(dir)
	repository := filepath.Join(dir, "repository")
	objects := filepath.Join(repository, "objects")
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(objects, "pack"), 0o700)); err != nil {
		return err
	}

	var tips, packedRefs strings.Builder
	for _, ref := range refs {
		fmt.Fprintln(&tips, ref.ID)
		fmt.Fprintln(&packedRefs, ref.ID, ref.Ref)
	}
	packName := filepath.Join(objects, "pack", "pack")
	pack := m.git("pack-objects", "--revs", "--delta-base-offset", "--threads=1", "-q", packName)
	pack.Stdin = strings.NewReader(tips.String())
	pack.Yields = true
	if err := pack.Run(ctx); err != nil {
		return err
	}
	graph := m.git("commit-graph", "write", "--stdin-commits", "--no-progress")
	graph.Env = append(graph.Env, "GIT_OBJECT_DIRECTORY="+objects)
	graph.Stdin = strings.NewReader(tips.String())
	graph.Yields = true
	if err := graph.Run(ctx); err != nil {
		return err
	}

	next := filepath.Join(dir, "next.tar")
	if err := writePrepared(next, packedRefs.String(), os.DirFS(repository)); err != nil {
		return err
	}
	return os.Rename(next, m.preparedPath())
}

func writePrepared(path, packedRefs string, files fs.FS) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha1.New()
	archive := tar.NewWriter(io.MultiWriter(file, sum))
	header := &tar.Header{Name: "packed-refs", Mode: 0o600, Size: int64(len(packedRefs))}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.WriteString(archive, packedRefs); err != nil {
		return err
	}
	if err := errors.Join(archive.AddFS(files), archive.Close()); err != nil {
		return err
	}
	if _, err := file.Write(sum.Sum(nil)); err != nil {
		return err
	}
	return file.Close()
}
