package mirror

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Mirror is one repository's copy. It is safe for concurrent use.
type Mirror struct {
	Graph *history.Graph

	set    *Set
	id     policy.RepoID
	name   atomic.Pointer[policy.RepoName] // as of the last Acquire, since a repository can be renamed
	dir    string
	store  *packfile.Store
	ctx    context.Context // of background work; it ends when the mirror is discarded
	cancel context.CancelCauseFunc

	// set.mu guards these.
	users      int
	lastUsed   time.Time
	diskBytes  int64
	freshBytes int64 // its size after its first fetch
	discarded  bool

	mu             sync.Mutex
	runningRefresh *refresh
	nextRefresh    *refresh
	installs       map[chan struct{}]bool // each is closed once its accepted pack is in the mirror
	tags           *TagSet                // nil until read
	acceptedTips   []oid.ID               // of the latest pushes, oldest first
	lastFsck       time.Time

	received atomic.Uint64 // bytes from upstream

	writeMu      sync.Mutex
	writers      int  // fetches, repacks and installs under way
	hasLeftovers bool // one of them has failed

	catchingUp  atomic.Bool
	repacking   atomic.Bool
	bitmapTried atomic.Bool

	verifyMu sync.Mutex
	verified map[string]fileStamp // the files whose checksums were right, by name

	verifiedPrepared atomic.Pointer[fileStamp]
}

// initBare lays out an empty bare repository. Its settings come with each git command.
func initBare(dir string) error {
	const config = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "objects", "pack"), 0o700),
		os.MkdirAll(filepath.Join(dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
	)
}

func (s *Set) openMirror(id policy.RepoID, dir string) (*Mirror, error) {
	m := &Mirror{set: s, id: id, dir: dir, installs: map[chan struct{}]bool{}}
	store, err := s.packBudget.OpenStore(m.packDir())
	if err != nil {
		return nil, err
	}
	m.store = store
	m.Graph = history.New(store, s.treeBudget)
	m.ctx, m.cancel = context.WithCancelCause(s.ctx)
	return m, nil
}

func (m *Mirror) packDir() string { return filepath.Join(m.dir, "objects", "pack") }

// onDisk reports whether the repository is still there. An operator may delete the cache at any time.
func (m *Mirror) onDisk() bool {
	_, err := os.Stat(filepath.Join(m.dir, "HEAD"))
	return err == nil
}

func (m *Mirror) remove() {
	defer m.set.forget(m)
	m.cancel(nil)
	m.store.Close()
	if err := os.RemoveAll(m.dir); err != nil {
		m.set.log.Warn("could not remove a discarded mirror", "error", err)
	}
}

// beginWrite announces work that writes temporary files in the mirror. What a failed one
// leaves is removed as soon as no other is under way, since their files look alike.
func (m *Mirror) beginWrite() (end func(failure error)) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	m.writers++
	return func(failure error) {
		m.writeMu.Lock()
		defer m.writeMu.Unlock()
		m.writers--
		m.hasLeftovers = m.hasLeftovers || failure != nil
		if m.writers == 0 && m.hasLeftovers {
			m.hasLeftovers = m.clearLeftovers() != nil
		}
	}
}

// clearLeftovers removes the locks and half-written files of a git that was killed.
func (m *Mirror) clearLeftovers() error {
	return filepath.WalkDir(m.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() || !m.isLeftover(path) {
			return nil
		}
		return os.Remove(path)
	})
}

func (m *Mirror) isLeftover(path string) bool {
	name := filepath.Base(path)
	if strings.HasSuffix(name, ".lock") || path == filepath.Join(m.dir, "packed-refs.new") {
		return true
	}
	if strings.HasPrefix(path, m.preparingDir()) {
		return true
	}
	// Outside objects/, these names could be those of branches.
	if !strings.HasPrefix(path, filepath.Join(m.dir, "objects")) {
		return false
	}
	return strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-") || strings.HasSuffix(name, ".keep")
}

// packFiles lists the finished files in the pack directory. It leaves out any that a repack removes meanwhile.
func (m *Mirror) packFiles() []fs.FileInfo {
	var files []fs.FileInfo
	entries, _ := os.ReadDir(m.packDir())
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), "pack-") {
			files = append(files, info)
		}
	}
	return files
}

// size returns how many bytes the mirror's packs take on disk, with its prepared pack.
func (m *Mirror) size() int64 {
	prepared, err := os.Stat(m.preparedPath())
	if err != nil {
		return m.packBytes()
	}
	return m.packBytes() + prepared.Size()
}

func (m *Mirror) packBytes() int64 {
	var size int64
	for _, file := range m.packFiles() {
		size += file.Size()
	}
	return size
}

// Cold reports whether the mirror has never been filled.
func (m *Mirror) Cold() bool { return m.store.Packs() == 0 }

// Has reports whether the mirror holds all of these objects. Zero ids are skipped.
func (m *Mirror) Has(ids ...oid.ID) bool { return !slices.ContainsFunc(ids, m.lacks) }

func (m *Mirror) lacks(id oid.ID) bool { return !id.IsZero() && !m.store.Has(id) }

// git returns a command in the mirror. Nothing is synced: a file that a crash
// damages fails its checksum, and the mirror is fetched again.
func (m *Mirror) git(args ...string) gitcmd.Command {
	return gitcmd.Command{
		Dir:    m.dir,
		Args:   args,
		Env:    []string{"GIT_DIR=" + m.dir},
		Config: []gitcmd.Setting{{Key: "core.fsync", Value: "none"}},
	}
}

// UploadPack answers a fetch request. The caller has checked its wants.
func (m *Mirror) UploadPack(ctx context.Context, request io.Reader, v2 bool, response io.Writer) error {
	// git copies stored bytes into its response without checking them.
	if err := m.verifyChecksums(ctx); err != nil {
		return err
	}
	cmd := m.git("upload-pack", "--stateless-rpc", ".")
	cmd.Stdin = request
	cmd.Stdout = response
	cmd.Yields = true
	cmd.Config = append(cmd.Config,
		gitcmd.Setting{Key: "uploadpack.allowFilter", Value: "true"},
		// An accepted push moves no ref in the mirror, so a want may be a commit that no ref names.
		gitcmd.Setting{Key: "uploadpack.allowAnySHA1InWant", Value: "true"},
	)
	if v2 {
		cmd.Env = append(cmd.Env, "GIT_PROTOCOL=version=2")
	}
	return cmd.Run(ctx)
}
