package mirror

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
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
		Dir:     dir,
		Bases:   m.store,
		Refresh: m.Refresh,
		Budget:  s.packBudget,
		Limits: packfile.Limits{
			PackBytes:     s.limits().MaxPackBytes,
			InflatedBytes: s.limits().MaxInflatedBytes,
			ObjectBytes:   s.limits().MaxObjectBytes,
			Objects:       s.limits().MaxObjects,
			DeltaDepth:    s.limits().MaxDeltaDepth,
		},
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Quarantine{Pack: resolved, Graph: m.Graph.With(resolved), mirror: m, dir: dir}, nil
}

// Accept moves the pack into the mirror, once upstream has taken its tips. The move
// runs in the background, so that the push's response does not wait for it;
// the next Acquire does. After Accept, only Close may be called.
func (q *Quarantine) Accept(tips ...oid.ID) {
	q.accepted = true
	m := q.mirror
	done := make(chan struct{})
	m.mu.Lock()
	m.installs[done] = true
	m.mu.Unlock()

	m.background(func(context.Context) error {
		endWrite := m.beginWrite()
		installErr := q.Pack.Install(m.packDir())
		endWrite(installErr)
		reloadErr := m.store.Reload()
		q.remove()
		m.mu.Lock()
		delete(m.installs, done)
		for _, tip := range tips {
			m.noteAccepted(tip)
		}
		m.mu.Unlock()
		close(done)
		m.afterPacksAdded()
		return errors.Join(installErr, reloadErr)
	})
}

// noteAccepted remembers a tip that no ref of the mirror names yet. The caller holds m.mu.
func (m *Mirror) noteAccepted(tip oid.ID) {
	const maxTips = 256
	m.acceptedTips = append(m.acceptedTips, tip)
	if len(m.acceptedTips) > maxTips {
		m.acceptedTips = m.acceptedTips[1:]
	}
}

// Close removes the quarantine, unless it was accepted.
func (q *Quarantine) Close() {
	if !q.accepted {
		q.remove()
	}
}

func (q *Quarantine) remove() {
	if err := errors.Join(q.Pack.Close(), os.RemoveAll(q.dir)); err != nil {
		q.mirror.set.log.Warn("could not remove a quarantine", "error", err)
	}
}

// awaitInstalls waits until the packs that were accepted before the call are in the mirror.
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
