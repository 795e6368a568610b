package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/gitcmd"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// refresh is one fetch of upstream's branches and tags.
type refresh struct {
	done chan struct{}
	err  error
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Refresh fetches upstream's branches and tags. Callers share a fetch, but only
// one that starts after they arrive.
func (m *Mirror) Refresh(ctx context.Context) error {
	m.mu.Lock()
	first := m.next == nil && m.running == nil
	if m.next == nil {
		m.next = &refresh{done: make(chan struct{})}
	}
	mine := m.next
	m.mu.Unlock()
	if first {
		m.background(m.refreshWhileAsked)
	}
	if err := await(ctx, mine.done); err != nil {
		return err
	}
	return mine.err
}

func (m *Mirror) refreshWhileAsked(ctx context.Context) error {
	for {
		m.mu.Lock()
		current := m.next
		m.running, m.next = current, nil
		m.mu.Unlock()
		if current == nil {
			return nil
		}
		current.err = m.fetch(ctx, "--prune", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
		m.mu.Lock()
		m.tags = nil
		m.mu.Unlock()
		close(current.done)
	}
}

// FetchUntil brings the mirror up to date until done says that it will do: first by
// what is under way already, then by one Refresh.
func (m *Mirror) FetchUntil(ctx context.Context, done func() bool) error {
	if done() {
		return nil
	}
	if err := m.awaitInstalls(ctx); err != nil {
		return err
	}
	m.mu.Lock()
	underWay := m.running
	if underWay == nil {
		underWay = m.next
	}
	m.mu.Unlock()
	if underWay != nil {
		if err := await(ctx, underWay.done); err != nil {
			return err
		}
	}
	if done() {
		return nil
	}
	return m.Refresh(ctx)
}

// ErrGone says that upstream no longer gives out a commit.
var ErrGone = errors.New("upstream no longer has the commit")

// Ensure fetches these commits, which upstream has listed, unless they are here.
func (m *Mirror) Ensure(ctx context.Context, ids ...oid.ID) error {
	if err := m.FetchUntil(ctx, func() bool { return m.Has(ids...) }); err != nil {
		return err
	}
	for _, id := range ids {
		if m.Has(id) {
			continue
		}
		// No branch reaches it any more, but GitHub serves it by its id.
		if err := m.fetch(ctx, id.String()); err != nil {
			return err
		} else if !m.Has(id) {
			return fmt.Errorf("%w: git fetched %s, yet it is not there", packfile.ErrCorrupt, id)
		}
	}
	return nil
}

// Warm prepares, in the background, for a push on top of this commit.
func (m *Mirror) Warm(tip oid.ID) {
	m.background(func(ctx context.Context) error {
		if err := m.Ensure(ctx, tip); err != nil || tip.IsZero() {
			return err
		}
		return m.Graph.Warm(ctx, tip, m.set.Limits.MaxTreeDepth)
	})
}

// Fill starts a first Refresh in the background.
func (m *Mirror) Fill() {
	m.background(func(ctx context.Context) error { return m.FetchUntil(ctx, func() bool { return !m.Cold() }) })
}

// fetch keeps each answer as a pack, since the door reads no loose objects.
func (m *Mirror) fetch(ctx context.Context, args ...string) error {
	s, start := m.set, time.Now()
	ctx, cancel := context.WithTimeout(ctx, s.Limits.RequestTimeout)
	defer cancel()
	repo := policy.Repo{ID: m.id, Name: *m.name.Load()}
	local := false // the failure may be the mirror's own
	err := s.App.WithToken(ctx, repo, githubapp.Read, func(token githubapp.Token, name policy.RepoName) (int, error) {
		cmd := m.git(append([]string{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "upstream"}, args...)...)
		cmd.Config = append(cmd.Config, []gitcmd.Setting{
			{Key: "remote.upstream.url", Value: s.Upstream.URL(name)},
			{Key: "http.extraHeader", Value: "Authorization: " + token.Basic()},
			{Key: "http.proxy", Value: s.Upstream.Proxy()},
			{Key: "http.followRedirects", Value: "false"},
			{Key: "http.lowSpeedLimit", Value: "1"},
			{Key: "http.lowSpeedTime", Value: strconv.Itoa(max(1, int(s.Limits.StallTimeout.Seconds())))},
			{Key: "fetch.unpackLimit", Value: "1"},
		}...)
		status, err := classify(cmd.Run(ctx))
		local = err != nil && status == 0 && !errors.Is(err, ErrGone) && ctx.Err() == nil
		return status, err
	})
	s.Metrics.MirrorRefresh.Observe(time.Since(start).Seconds())
	if local {
		if damage := m.examine(ctx); damage != nil {
			err = damage
		}
	}
	if err == nil {
		err = errors.Join(m.store.Reload(), m.grown())
	}
	if err != nil {
		return fmt.Errorf("fetch %s into its mirror: %w", repo.Name, err)
	}
	return nil
}

var httpStatus = regexp.MustCompile(`(?:returned error: |HTTP )([345][0-9][0-9])`)

// classify reads git's words for an HTTP status. Other trouble on the way counts as a 502.
func classify(err error) (status int, _ error) {
	if err == nil {
		return 0, nil
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch match := httpStatus.FindStringSubmatch(err.Error()); {
	case says("not our ref") || says("unadvertised object"):
		return 0, ErrGone
	case says(".lock': File exists"): // refreshes take turns, so its owner is dead
		return 0, fmt.Errorf("%w: %w", packfile.ErrCorrupt, err)
	case says("could not read Username") || says("Authentication failed"):
		return http.StatusUnauthorized, &upstream.StatusError{Status: http.StatusUnauthorized}
	case match != nil:
		status, _ = strconv.Atoi(match[1])
		return status, &upstream.StatusError{Status: status}
	case says("/' not found"):
		return http.StatusNotFound, githubapp.ErrNotFound
	case says("Operation too slow"):
		return http.StatusBadGateway, httpx.ErrStalled
	case says("unable to access") || says("RPC failed"):
		return http.StatusBadGateway, &url.Error{Op: "fetch from", URL: "upstream", Err: err}
	}
	return 0, err
}
