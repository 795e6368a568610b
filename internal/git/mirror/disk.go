package mirror

import (
	"maps"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/packfile"
)

// checkFreshSize fails if a mirror is past max_mirror_bytes after its first fetch. Only
// that shows a repository to be too large: later a mirror also holds what was pushed over.
func (s *Set) checkFreshSize(m *Mirror) error {
	const retryAfter = 10 * time.Minute
	size := m.size()
	s.mu.Lock()
	defer s.mu.Unlock()
	m.freshBytes = size
	if size <= s.limits().MaxMirrorBytes || m.discarded {
		return nil
	}
	s.tooLargeUntil[m.id] = time.Now().Add(retryAfter)
	s.metrics.MirrorDiscards.Inc(metrics.Evicted)
	s.discard(m)
	return s.errTooLarge()
}

func (s *Set) errTooLarge() error {
	return &packfile.LimitError{Limit: "max_mirror_bytes", Max: s.limits().MaxMirrorBytes}
}

// enforceDiskLimit keeps the mirrors within max_mirror_bytes after one has changed in size.
func (s *Set) enforceDiskLimit(changed *Mirror) {
	limit := s.limits().MaxMirrorBytes
	size := changed.size()
	s.mu.Lock()
	defer s.mu.Unlock()
	changed.diskBytes = size
	s.updateGauges()
	if s.diskBytes() <= limit {
		return
	}
	// A mirror that has grown past its share starts afresh, and does not push the others out.
	overgrown := size > limit || size-changed.freshBytes > limit/2
	if overgrown && !changed.discarded {
		s.evict(changed)
	}
	byLastUse := func(a, b *Mirror) int { return a.lastUsed.Compare(b.lastUsed) }
	for _, m := range slices.SortedFunc(maps.Values(s.mirrors), byLastUse) {
		if m.users == 0 && s.diskBytes() > limit {
			s.evict(m)
		}
	}
}

// evict drops a sound mirror for its size. The caller holds s.mu.
func (s *Set) evict(m *Mirror) {
	s.metrics.MirrorDiscards.Inc(metrics.Evicted)
	if m.users == 0 {
		s.discard(m)
		return
	}
	s.retire(m) // its users carry on with it
}

// diskBytes returns the size of the mirrors in the set. The caller holds s.mu.
func (s *Set) diskBytes() int64 {
	var total int64
	for _, m := range s.mirrors {
		total += m.diskBytes
	}
	return total
}

// updateGauges publishes the number and size of the mirrors. The caller holds s.mu.
func (s *Set) updateGauges() {
	total := s.diskBytes()
	for m := range s.leaving {
		total += m.diskBytes
	}
	s.metrics.Mirrors.Set(float64(len(s.mirrors)))
	s.metrics.MirrorBytes.Set(float64(total))
}
