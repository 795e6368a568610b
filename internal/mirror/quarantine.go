package mirror

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/packfile"
)

// Quarantine is a resolved pack that the mirror does not hold, and never will
// unless it is accepted.
type Quarantine struct {
	Pack  *packfile.Pack
	Graph *history.Graph // of the pack and the mirror

	mirror   *Mirror
	dir      string
	accepted bool
}

// Receive spools a pack into a new quarantine while resolving it against the
// mirror. The caller must Close the quarantine before it releases the mirror.
func (m *Mirror) Receive(ctx context.Context, pack io.Reader) (*Quarantine, error) {
	s := m.set
	if err := os.MkdirAll(s.quarantineDir(), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.quarantineDir(), "")
	if err != nil {
		return nil, err
	}
	resolved, err := packfile.Resolve(ctx, pack, packfile.Options{
		Dir: dir, Bases: m.store, Refresh: m.Refresh,
		Limits: packfile.Limits{
			PackBytes: s.Limits.MaxPackBytes, InflatedBytes: s.Limits.MaxInflatedBytes, ObjectBytes: s.Limits.MaxObjectBytes,
			Objects: s.Limits.MaxObjects, DeltaDepth: s.Limits.MaxDeltaDepth,
		},
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Quarantine{Pack: resolved, Graph: m.Graph.With(resolved), mirror: m, dir: dir}, nil
}

// Accept moves the pack into the mirror, once upstream has taken it. That goes
// on behind the push's answer; whoever acquires the mirror next waits for it.
// Only Close may follow.
func (q *Quarantine) Accept() {
	m, done := q.mirror, make(chan struct{})
	q.accepted = true
	m.mu.Lock()
	m.installs[done] = true
	m.mu.Unlock()
	m.background(func(context.Context) error {
		err := errors.Join(q.Pack.Install(m.packDir()), m.store.Reload())
		q.remove()
		m.mu.Lock()
		delete(m.installs, done)
		m.mu.Unlock()
		close(done)
		return errors.Join(err, m.grown())
	})
}

// Close removes the quarantine, unless it was accepted.
func (q *Quarantine) Close() {
	if !q.accepted {
		q.remove()
	}
}

func (q *Quarantine) remove() {
	if err := errors.Join(q.Pack.Close(), os.RemoveAll(q.dir)); err != nil {
		q.mirror.set.Log.Warn("could not remove a quarantine", "error", err)
	}
}

func (m *Mirror) awaitInstalls(ctx context.Context) error {
	m.mu.Lock()
	installs := slices.Collect(maps.Keys(m.installs))
	m.mu.Unlock()
	for _, done := range installs {
		if err := await(ctx, done); err != nil {
			return err
		}
	}
	return nil
}
