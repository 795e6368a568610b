package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// refresh is one fetch of upstream's branches and tags.
type refresh struct {
	done chan struct{}
	err  error // set before done is closed
}

func await(ctx context.Context, done <-chan struct{}) error {
	defer quota.Waiting(ctx)()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Refresh fetches upstream's branches and tags. Callers share a fetch, but only
// one that starts after they arrive: an earlier one may miss what they came for.
func (m *Mirror) Refresh(ctx context.Context) error {
	if err := quota.SpendUpstream(ctx, quota.RefreshCost); err != nil {
		return err
	}
	m.mu.Lock()
	idle := m.nextRefresh == nil && m.runningRefresh == nil
	if m.nextRefresh == nil {
		m.nextRefresh = &refresh{done: make(chan struct{})}
	}
	next := m.nextRefresh
	m.mu.Unlock()
	if idle {
		m.background(m.runRefreshes)
	}
	if err := await(ctx, next.done); err != nil {
		return err
	}
	return next.err
}

// runRefreshes runs one refresh after another until no caller waits for one.
func (m *Mirror) runRefreshes(ctx context.Context) error {
	for {
		m.mu.Lock()
		current := m.nextRefresh
		m.runningRefresh = current
		m.nextRefresh = nil
		m.mu.Unlock()
		if current == nil {
			return nil
		}
		current.err = m.fetch(ctx, "--prune", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
		m.mu.Lock()
		m.tags = nil
		m.mu.Unlock()
		close(current.done)
		if current.err == nil && m.set.onRefresh != nil {
			m.set.onRefresh(m.id)
		}
		m.packRefs(ctx)
	}
}

// CatchUp is FetchUntil in the background, unless that is under way already. The request's run pays for it.
func (m *Mirror) CatchUp(request context.Context, satisfied func(context.Context) bool) {
	if !m.catchingUp.CompareAndSwap(false, true) {
		return
	}
	m.background(func(ctx context.Context) error {
		defer m.catchingUp.Store(false)
		err := m.FetchUntil(quota.OnBehalfOf(ctx, request), func() bool { return satisfied(ctx) })
		if quota.IsExceeded(err) {
			return nil
		}
		return err
	})
}

// CatchUpTo has a repository's mirror catch up, if it has been filled and lacks the commit.
func (s *Set) CatchUpTo(request context.Context, repo policy.RepoID, commit oid.ID) {
	s.mu.Lock()
	m := s.mirrors[repo]
	if m == nil {
		s.mu.Unlock()
		return
	}
	m.users++
	s.mu.Unlock()
	defer m.Release(nil)
	// A mirror that nobody has used since the door started does not know its repository's name.
	if m.name.Load() != nil && !m.Cold() && !m.Has(commit) {
		m.CatchUp(request, func(context.Context) bool { return m.Has(commit) })
	}
}

// Progress reports whether a refresh is under way, and how many bytes upstream has sent this mirror.
func (m *Mirror) Progress() (received uint64, refreshing bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.received.Load(), m.runningRefresh != nil
}

// FetchUntil brings the mirror up to date, unless or until satisfied returns
// true. It first waits for the installs and the refresh that are under way, and
// then refreshes once. The caller must check whether that was enough.
func (m *Mirror) FetchUntil(ctx context.Context, satisfied func() bool) error {
	if satisfied() {
		return nil
	}
	if err := m.awaitInstalls(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	underWay := cmp.Or(m.runningRefresh, m.nextRefresh)
	m.mu.Unlock()
	if underWay != nil {
		if err := await(ctx, underWay.done); err != nil {
			return err
		}
	}
	if satisfied() {
		return nil
	}
	return m.Refresh(ctx)
}

// ErrGone says that upstream no longer gives out a commit.
var ErrGone = errors.New("upstream no longer has the commit")

// Ensure fetches these commits, which upstream has listed, unless the mirror has them.
func (m *Mirror) Ensure(ctx context.Context, ids ...oid.ID) error {
	if err := m.FetchUntil(ctx, func() bool { return m.Has(ids...) }); err != nil {
		return err
	}
	for _, id := range ids {
		if m.Has(id) {
			continue
		}
		// No branch reaches the commit any more, but GitHub still serves it by its id.
		if err := m.fetch(ctx, id.String()); err != nil {
			return err
		}
		if !m.Has(id) {
			return fmt.Errorf("%w: git fetched %s, yet it is not there", packfile.ErrCorrupt, id)
		}
	}
	return nil
}

// Warm prepares, in the background, for a push on top of this commit.
func (m *Mirror) Warm(tip oid.ID) {
	if tip.IsZero() {
		return
	}
	m.background(func(ctx context.Context) error {
		if err := m.Ensure(ctx, tip); err != nil {
			return err
		}
		return m.Graph.Warm(ctx, tip, m.set.limits().MaxTreeDepth)
	})
}

// Fill fetches a cold mirror in the background.
func (m *Mirror) Fill() {
	m.background(func(ctx context.Context) error {
		return m.FetchUntil(ctx, func() bool { return !m.Cold() })
	})
}
