package mirror

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// exportDir holds the files of an Export while git writes them.
func (m *Mirror) exportDir() string { return filepath.Join(m.dir, "objects", "export") }

// Export writes a tar of an objects directory that holds exactly what the commit reaches:
// one pack, its index, and a commit graph. Only one export may run in a mirror at a time.
//
// The mirror's own packs would not do, since they keep what upstream has dropped.
func (m *Mirror) Export(ctx context.Context, tip oid.ID, out io.Writer) (err error) {
	// git copies stored bytes into the new pack without checking them.
	if err := m.verifyChecksums(ctx); err != nil {
		return err
	}
	endWrite := m.beginWrite()
	defer func() { endWrite(err) }()
	dir := m.exportDir()
	defer os.RemoveAll(dir)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, "pack"), 0o700)); err != nil {
		return err
	}

	pack := m.git("pack-objects", "--revs", "--delta-base-offset", "--threads=1", "-q", filepath.Join(dir, "pack", "pack"))
	pack.Stdin = strings.NewReader(tip.String() + "\n")
	pack.Yields = true
	if err := pack.Run(ctx); err != nil {
		return err
	}
	graph := m.git("commit-graph", "write", "--stdin-commits", "--no-progress")
	graph.Env = append(graph.Env, "GIT_OBJECT_DIRECTORY="+dir)
	graph.Stdin = strings.NewReader(tip.String() + "\n")
	graph.Yields = true
	if err := graph.Run(ctx); err != nil {
		return err
	}

	archive := tar.NewWriter(out)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return archive.Close()
}
