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

	"github.com/gitdoor/gitdoor/internal/gitcmd"
	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Mirror is one repository's copy. It is safe for concurrent use.
type Mirror struct {
	Graph *history.Graph

	set    *Set
	id     policy.RepoID
	name   atomic.Pointer[policy.RepoName]
	dir    string
	store  *packfile.Store
	ctx    context.Context
	cancel context.CancelCauseFunc

	// Guarded by set.mu.
	users     int
	used      time.Time
	bytes     int64
	discarded bool

	mu            sync.Mutex
	running, next *refresh
	installs      map[chan struct{}]bool
	tags          *TagSet // nil until read
	examined      time.Time

	repacking, bitmapTried atomic.Bool

	verifyMu sync.Mutex
	verified map[string]fileStamp
}

// create lays out an empty bare repository. Settings come with each command.
func create(dir string) error {
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "objects", "pack"), 0o700),
		os.MkdirAll(filepath.Join(dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(dir, "config"), []byte("[core]\n\trepositoryformatversion = 0\n\tbare = true\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
	)
}

func (s *Set) open(id policy.RepoID, dir string) (*Mirror, error) {
	m := &Mirror{set: s, id: id, dir: dir, installs: map[chan struct{}]bool{}}
	store, err := packfile.OpenStore(m.packDir())
	if err != nil {
		return nil, err
	}
	m.store, m.Graph = store, history.New(store)
	m.ctx, m.cancel = context.WithCancelCause(s.ctx)
	return m, nil
}

func (m *Mirror) packDir() string { return filepath.Join(m.dir, "objects", "pack") }

func (m *Mirror) onDisk() bool {
	_, err := os.Stat(filepath.Join(m.dir, "HEAD"))
	return err == nil
}

func (m *Mirror) remove() {
	m.store.Close()
	if err := os.RemoveAll(m.dir); err != nil {
		m.set.Log.Warn("could not remove a discarded mirror", "error", err)
	}
}

// clearLeftovers removes the locks and half-written files of a git that was killed.
func (m *Mirror) clearLeftovers() error {
	return filepath.WalkDir(m.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, isObject := entry.Name(), strings.HasPrefix(path, filepath.Join(m.dir, "objects"))
		if strings.HasSuffix(name, ".lock") || name == "packed-refs.new" && filepath.Dir(path) == m.dir ||
			isObject && (strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-") || strings.HasSuffix(name, ".keep")) {
			return os.Remove(path)
		}
		return nil
	})
}

// packFiles lists the finished files among the packs. One that a repack removes meanwhile is left out.
func (m *Mirror) packFiles() (files []fs.FileInfo) {
	entries, _ := os.ReadDir(m.packDir())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), "pack-") {
			files = append(files, info)
		}
	}
	return files
}

func (m *Mirror) measure() (bytes int64) {
	for _, file := range m.packFiles() {
		bytes += file.Size()
	}
	return bytes
}

// Cold reports whether the mirror has never been filled.
func (m *Mirror) Cold() bool { return m.store.Packs() == 0 }

// Has reports whether the mirror holds all of these objects. Zero ids are passed over.
func (m *Mirror) Has(ids ...oid.ID) bool { return !slices.ContainsFunc(ids, m.lacks) }

func (m *Mirror) lacks(id oid.ID) bool { return !id.IsZero() && !m.store.Has(id) }

// git returns a command in the mirror. Nothing is synced: a file that a crash
// damages fails its checksum, and the mirror is fetched again.
func (m *Mirror) git(args ...string) gitcmd.Command {
	return gitcmd.Command{Dir: m.dir, Args: args, Env: []string{"GIT_DIR=" + m.dir},
		Config: []gitcmd.Setting{{Key: "core.fsync", Value: "none"}}}
}

// UploadPack answers a fetch request. The caller has checked its wants.
func (m *Mirror) UploadPack(ctx context.Context, request io.Reader, v2 bool, answer io.Writer) error {
	if err := m.verify(ctx); err != nil { // git copies stored bytes into an answer unchecked
		return err
	}
	cmd := m.git("upload-pack", "--stateless-rpc", ".")
	cmd.Stdin, cmd.Stdout = request, answer
	cmd.Config = append(cmd.Config,
		gitcmd.Setting{Key: "uploadpack.allowFilter", Value: "true"},
		gitcmd.Setting{Key: "uploadpack.allowAnySHA1InWant", Value: "true"}) // an accepted push moves no ref here
	if v2 {
		cmd.Env = append(cmd.Env, "GIT_PROTOCOL=version=2")
	}
	return cmd.Run(ctx)
}

// TagSet stands for a set of annotated tags, whatever their order.
type TagSet struct {
	count int
	sum   [len(oid.ID{})]uint64
}

// Add puts in a tag object.
func (t *TagSet) Add(id oid.ID) {
	t.count++
	for i, b := range id {
		t.sum[i] += uint64(b)
	}
}

// Tags returns the annotated tags that the mirror's refs name.
func (m *Mirror) Tags(ctx context.Context) (TagSet, error) {
	m.mu.Lock()
	known := m.tags
	m.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	return m.readTags(ctx)
}

func (m *Mirror) readTags(ctx context.Context) (tags TagSet, err error) {
	listing, err := m.git("for-each-ref", "--format=%(objecttype) %(objectname)", "refs/tags").Output(ctx)
	if err != nil {
		return tags, err
	}
	for line := range strings.SplitSeq(listing, "\n") {
		if id, err := oid.Parse(strings.TrimPrefix(line, "tag ")); err == nil {
			tags.Add(id)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tags = &tags
	return tags, nil
}
