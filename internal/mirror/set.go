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
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Options are what a Set works with.
type Options struct {
	Dir      string // the cache directory, which no other door uses
	Limits   config.Limits
	App      *githubapp.App
	Upstream *upstream.Client
	Metrics  *metrics.Metrics
	Log      *slog.Logger
}

// Set is all of a door's mirrors.
type Set struct {
	Options
	ctx    context.Context // of background work
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu       sync.Mutex // also guards each Mirror's users, used, bytes and discarded
	mirrors  map[policy.RepoID]*Mirror
	tooLarge map[policy.RepoID]time.Time // until when not to try again
}

// Open takes up the mirrors on disk, and clears away what a killed door left.
func Open(options Options) (*Set, error) {
	s := &Set{Options: options, mirrors: map[policy.RepoID]*Mirror{}, tooLarge: map[policy.RepoID]time.Time{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := errors.Join(os.RemoveAll(s.quarantineDir()), os.MkdirAll(s.mirrorsDir(), 0o700)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.mirrorsDir())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), "-")
		id, err := strconv.ParseInt(prefix, 10, 64)
		if err != nil || !strings.HasSuffix(entry.Name(), ".git") {
			continue // not the door's
		}
		dir := filepath.Join(s.mirrorsDir(), entry.Name())
		m, err := s.open(policy.RepoID(id), dir)
		if err == nil && s.mirrors[m.id] == nil && m.onDisk() && m.clearLeftovers() == nil {
			s.mirrors[m.id], m.bytes = m, m.measure()
		} else if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
	}
	s.report()
	return s, nil
}

func (s *Set) mirrorsDir() string    { return filepath.Join(s.Dir, "mirrors") }
func (s *Set) quarantineDir() string { return filepath.Join(s.Dir, "quarantine") }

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
	m, err := s.acquire(repo)
	if err != nil {
		return nil, err
	}
	if err := m.awaitInstalls(ctx); err != nil {
		m.Release(nil)
		return nil, err
	}
	return m, nil
}

func (s *Set) acquire(repo policy.Repo) (*Mirror, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.tooLarge[repo.ID]) {
		return nil, s.errTooLarge()
	}
	m := s.mirrors[repo.ID]
	if m != nil && !m.onDisk() {
		s.discard(m)
	}
	if m == nil || m.discarded {
		// A new name each time: work on a discarded mirror can never reach its successor.
		dir := filepath.Join(s.mirrorsDir(), fmt.Sprintf("%d-%s.git", repo.ID, strings.ToLower(rand.Text()[:8])))
		err := create(dir)
		if err == nil {
			m, err = s.open(repo.ID, dir)
		}
		if err != nil {
			return nil, fmt.Errorf("create the mirror of %s: %w", repo.Name, errors.Join(err, os.RemoveAll(dir)))
		}
		s.mirrors[repo.ID] = m
		s.report()
	}
	m.name.Store(&repo.Name)
	m.users, m.used = m.users+1, time.Now()
	return m, nil
}

func (s *Set) errTooLarge() error {
	return &packfile.LimitError{Limit: "max_mirror_bytes", Max: s.Limits.MaxMirrorBytes}
}

// With calls use with the repository's mirror, and once more with a new one if
// that turns out to be damaged.
func (s *Set) With(ctx context.Context, repo policy.Repo, use func(*Mirror) error) error {
	for try := 0; ; try++ {
		m, err := s.Acquire(ctx, repo)
		if err != nil {
			return err
		}
		err = use(m)
		if m.Release(err); try == 1 || !damaged(err) {
			return err
		}
	}
}

// damaged reports whether the error shows a fault in a mirror. Callers read only
// objects that a mirror said it had, or that those reach.
func damaged(err error) bool {
	return errors.Is(err, packfile.ErrCorrupt) || errors.Is(err, packfile.ErrNotFound)
}

// Release ends a use of the mirror. If the use's error shows that the mirror is
// damaged, it is thrown away.
func (m *Mirror) Release(err error) {
	s := m.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if damaged(err) && !m.discarded {
		s.Log.Warn("discarding a damaged mirror", "repo_id", m.id, "error", err)
		s.Metrics.MirrorDiscards.Inc(metrics.Corrupt)
		s.discard(m)
	}
	if m.users--; m.users == 0 && m.discarded {
		s.work.Go(m.remove)
	}
}

// discard needs s.mu.
func (s *Set) discard(m *Mirror) {
	m.discarded = true
	m.cancel(fmt.Errorf("%w: the mirror was discarded", packfile.ErrCorrupt))
	delete(s.mirrors, m.id)
	_ = os.Remove(filepath.Join(m.dir, "HEAD")) // so that a restart does not take it up
	if m.users == 0 {
		s.work.Go(m.remove)
	}
	s.report()
}

// background runs work that holds the mirror, and ends when that is discarded or the door stops.
func (m *Mirror) background(work func(context.Context) error) {
	m.set.mu.Lock()
	m.users++
	m.set.mu.Unlock()
	m.set.work.Go(func() {
		err := work(m.ctx)
		if err != nil && m.ctx.Err() == nil {
			m.set.Log.Warn("background work on a mirror failed", "repo_id", m.id, "error", err)
		}
		m.Release(err)
	})
}

// resized keeps the mirrors within their disk limit after m has changed.
func (s *Set) resized(m *Mirror) error {
	const tooLargeFor = 10 * time.Minute
	size := m.measure()
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.bytes = size; size > s.Limits.MaxMirrorBytes && !m.discarded {
		s.tooLarge[m.id] = time.Now().Add(tooLargeFor)
		s.Metrics.MirrorDiscards.Inc(metrics.Evicted)
		s.discard(m)
		return s.errTooLarge()
	}
	if s.report() <= s.Limits.MaxMirrorBytes {
		return nil
	}
	for _, idle := range slices.SortedFunc(maps.Values(s.mirrors), func(a, b *Mirror) int { return a.used.Compare(b.used) }) {
		if idle.users == 0 && s.report() > s.Limits.MaxMirrorBytes {
			s.Metrics.MirrorDiscards.Inc(metrics.Evicted)
			s.discard(idle)
		}
	}
	return nil
}

// report sets the gauges and returns the bytes on disk. It needs s.mu.
func (s *Set) report() (total int64) {
	for _, m := range s.mirrors {
		total += m.bytes
	}
	s.Metrics.Mirrors.Set(float64(len(s.mirrors)))
	s.Metrics.MirrorBytes.Set(float64(total))
	return total
}
