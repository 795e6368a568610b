// Package mirror keeps a bare copy of each repository, by id, for packs to be
// resolved against and clones to be served from. Start at [Set.Acquire].
//
// A mirror holds only what upstream has held, and with any object all that the
// object reaches. It has no refs but upstream's. It is disposable: one that is
// deleted or damaged is fetched again.
package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a Set works with.
type Options struct {
	Dir      string // the cache directory, which no other door uses
	Config   *config.Source
	Upstream Upstream
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	// OnRefresh, if set, is called after each refresh. It must not block.
	OnRefresh func(policy.RepoID)
}

// Set is all of a door's mirrors.
type Set struct {
	dir      string
	config   *config.Source
	upstream Upstream
	metrics  *metrics.Metrics
	log      *slog.Logger

	onRefresh func(policy.RepoID)

	// All mirrors share these, so that memory does not grow with the number of pushes at once.
	packBudget *packfile.Budget
	treeBudget *history.TreeBudget

	fills, refreshes *quota.Pool // of git fetch, into cold mirrors and into the others

	ctx    context.Context // of background work
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu            sync.Mutex // also guards some fields of each Mirror
	mirrors       map[policy.RepoID]*Mirror
	leaving       map[*Mirror]bool            // taken out of mirrors, and still on disk
	tooLargeUntil map[policy.RepoID]time.Time // a repository past max_mirror_bytes is not fetched again before this
}

// limits returns the current limits, since work on a mirror is shared between requests.
func (s *Set) limits() *config.Limits { return &s.config.For(s.ctx).Limits }

// Open opens the mirrors on disk, and clears away what a killed door left.
func Open(options Options) (*Set, error) {
	s := &Set{
		dir:           options.Dir,
		config:        options.Config,
		upstream:      options.Upstream,
		metrics:       options.Metrics,
		log:           options.Log,
		onRefresh:     options.OnRefresh,
		packBudget:    packfile.NewBudget(),
		treeBudget:    history.NewTreeBudget(),
		mirrors:       map[policy.RepoID]*Mirror{},
		fills:         quota.NewMirrorFetches(),
		refreshes:     quota.NewMirrorFetches(),
		leaving:       map[*Mirror]bool{},
		tooLargeUntil: map[policy.RepoID]time.Time{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := errors.Join(os.RemoveAll(s.quarantineDir()), os.MkdirAll(s.mirrorsDir(), 0o700)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.mirrorsDir())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		id, isMirror := parseDirName(entry.Name())
		if !isMirror {
			continue
		}
		dir := filepath.Join(s.mirrorsDir(), entry.Name())
		if s.adopt(id, dir) {
			continue
		}
		if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
	}
	s.updateGauges()
	return s, nil
}

func (s *Set) mirrorsDir() string    { return filepath.Join(s.dir, "mirrors") }
func (s *Set) quarantineDir() string { return filepath.Join(s.dir, "quarantine") }

// newDirName gives a different name each time, so that work still running on a
// discarded mirror cannot touch the one that replaces it.
func newDirName(id policy.RepoID) string {
	return fmt.Sprintf("%d-%s.git", id, strings.ToLower(rand.Text()[:8]))
}

func parseDirName(name string) (_ policy.RepoID, ok bool) {
	prefix, _, _ := strings.Cut(name, "-")
	id, err := strconv.ParseInt(prefix, 10, 64)
	return policy.RepoID(id), err == nil && strings.HasSuffix(name, ".git")
}

// adopt adds a mirror that an earlier door left on disk, and reports whether it is usable.
func (s *Set) adopt(id policy.RepoID, dir string) bool {
	if s.mirrors[id] != nil {
		return false
	}
	m, err := s.openMirror(id, dir)
	if err != nil {
		return false
	}
	if !m.onDisk() || m.clearLeftovers() != nil {
		m.store.Close()
		return false
	}
	m.diskBytes = m.size()
	m.freshBytes = m.diskBytes
	s.mirrors[id] = m
	return true
}

// Close ends the background work. No mirror may be in use.
func (s *Set) Close() {
	s.cancel()
	s.work.Wait()
	for _, m := range s.mirrors {
		m.store.Close()
	}
}

// Acquire returns the repository's mirror, which may be empty or behind, but
// holds every push that this door has answered. The caller must Release it.
func (s *Set) Acquire(ctx context.Context, repo policy.Repo) (*Mirror, error) {
	m, err := s.findOrCreate(repo)
	if err != nil {
		return nil, err
	}
	if err := m.awaitInstalls(ctx); err != nil {
		m.Release(nil)
		return nil, err
	}
	return m, nil
}

// findOrCreate returns the repository's mirror, with the caller counted among its users.
func (s *Set) findOrCreate(repo policy.Repo) (*Mirror, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.tooLargeUntil[repo.ID]) {
		return nil, s.errTooLarge()
	}
	if m := s.mirrors[repo.ID]; m != nil && !m.onDisk() {
		s.discard(m)
	}
	if s.mirrors[repo.ID] == nil {
		if err := s.create(repo.ID); err != nil {
			return nil, fmt.Errorf("create the mirror of %s: %w", repo.Name, err)
		}
	}
	m := s.mirrors[repo.ID]
	m.name.Store(&repo.Name)
	m.users++
	m.lastUsed = time.Now()
	return m, nil
}

// create adds an empty mirror. The caller holds s.mu.
func (s *Set) create(id policy.RepoID) error {
	dir := filepath.Join(s.mirrorsDir(), newDirName(id))
	if err := initBare(dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	m, err := s.openMirror(id, dir)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	s.mirrors[id] = m
	s.updateGauges()
	return nil
}

// With calls use with the repository's mirror, and once more with a new one if
// that turns out to be damaged.
func (s *Set) With(ctx context.Context, repo policy.Repo, use func(*Mirror) error) error {
	const maxTries = 2
	for try := 1; ; try++ {
		m, err := s.Acquire(ctx, repo)
		if err != nil {
			return err
		}
		err = use(m)
		m.Release(err)
		if !isDamage(err) || try == maxTries {
			return err
		}
	}
}

// isDamage reports whether the error shows that a mirror is damaged. An object
// that is not found does: callers read only objects that the mirror said it
// had, or that those reach.
func isDamage(err error) bool {
	return errors.Is(err, packfile.ErrCorrupt) || errors.Is(err, packfile.ErrNotFound)
}

// Release ends a use of the mirror. If the use's error shows that the mirror is
// damaged, it is thrown away.
func (m *Mirror) Release(err error) {
	s := m.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if isDamage(err) && !m.discarded {
		s.log.Warn("discarding a damaged mirror", "repo_id", m.id, "error", err)
		s.metrics.MirrorDiscards.Inc(metrics.Corrupt)
		s.discard(m)
	}
	m.users--
	if m.users == 0 && m.discarded {
		s.work.Go(m.remove)
	}
}

// discard retires a mirror, and stops the work on it. The caller holds s.mu.
func (s *Set) discard(m *Mirror) {
	m.cancel(fmt.Errorf("%w: the mirror was discarded", packfile.ErrCorrupt))
	_ = os.Remove(filepath.Join(m.dir, "HEAD")) // so that a restart does not adopt it
	s.retire(m)
}

// retire takes a mirror out of the set. Its files go when its last user has
// released it. The caller holds s.mu.
func (s *Set) retire(m *Mirror) {
	m.discarded = true
	delete(s.mirrors, m.id)
	s.leaving[m] = true
	if m.users == 0 {
		s.work.Go(m.remove)
	}
	s.updateGauges()
}

// forget is called once a retired mirror's files are gone.
func (s *Set) forget(m *Mirror) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leaving, m)
	s.updateGauges()
}

// background runs work as a user of the mirror. Its context ends when the mirror is discarded or the door stops.
func (m *Mirror) background(work func(context.Context) error) {
	m.set.mu.Lock()
	m.users++
	m.set.mu.Unlock()
	m.set.work.Go(func() {
		err := work(m.ctx)
		if err != nil && m.ctx.Err() == nil {
			m.set.log.Warn("background work on a mirror failed", "repo_id", m.id, "error", err)
		}
		m.Release(err)
	})
}
