package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// fetch runs git fetch with these options and refspecs, and makes what it brings readable.
func (m *Mirror) fetch(ctx context.Context, args ...string) error {
	repo := policy.Repo{ID: m.id, Name: *m.name.Load()}
	if err := m.fetchFrom(ctx, repo, args); err != nil {
		return fmt.Errorf("fetch %s into its mirror: %w", repo.Name, err)
	}
	return nil
}

func (m *Mirror) fetchFrom(ctx context.Context, repo policy.Repo, args []string) error {
	ctx, cancel := context.WithTimeout(ctx, m.set.limits().RequestTimeout)
	defer cancel()
	defer quota.Waiting(ctx)()
	// A first fetch takes long, so the mirrors that are filled do not queue behind those.
	fetches := m.set.refreshes
	if m.Cold() {
		fetches = m.set.fills
	}
	slot := fetches.For(quota.Owner{Repo: m.id})
	if err := slot.Wait(ctx); err != nil {
		return err
	}
	defer slot.Release()

	fresh := m.Cold()
	start := time.Now()
	endWrite := m.beginWrite()
	gitErr, upstreamErr := m.runGitFetch(ctx, repo, m.negotiationTips(), args)
	if missedTip(gitErr) {
		gitErr, upstreamErr = m.runGitFetch(ctx, repo, nil, args)
	}
	endWrite(gitErr)
	m.set.metrics.MirrorRefresh.Observe(time.Since(start).Seconds())

	suspectMirror, err := classifyFetch(gitErr, upstreamErr)
	if suspectMirror && ctx.Err() == nil {
		if damage := m.fsck(ctx); damage != nil {
			return damage
		}
	}
	if err != nil {
		m.set.enforceDiskLimit(m) // git may have failed after it stored a pack
		return err
	}
	if err := m.store.Reload(); err != nil {
		return err
	}
	if fresh {
		if err := m.set.checkFreshSize(m); err != nil {
			return err
		}
	}
	m.afterPacksAdded()
	return nil
}

// runGitFetch returns git's failure, and upstream's if it had one.
//
// git does not call upstream itself. It talks over a socket to the door, which
// sends each request on. That keeps the token from git, and puts the fetch
// under the door's stall timeout. git's own, http.lowSpeedLimit, cannot go
// below 1 byte a second, and so takes an upstream that sends only keepalives,
// while it prepares a large pack, for a dead one.
func (m *Mirror) runGitFetch(
	ctx context.Context, repo policy.Repo, negotiationTips, args []string,
) (gitErr, upstreamErr error) {
	doorEnd, gitEnd, err := socketPair()
	if err != nil {
		return err, nil
	}
	serveCtx, stopServing := context.WithCancel(ctx)
	defer stopServing()
	served := make(chan error, 1)
	go func() {
		defer doorEnd.Close()
		err := serveFetch(serveCtx, countWrites{doorEnd, &m.received}, m.set.upstream, upstream.Target{Repo: repo})
		if serveCtx.Err() != nil {
			err = nil // the call was cut short from here, so upstream is not at fault
		}
		served <- err
	}()

	options := []string{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"}
	options = append(options, negotiationTips...)
	const remote = "fd::3" // see git-remote-fd(1); the first extra file is descriptor 3
	cmd := m.git(append(append(options, remote), args...)...)
	cmd.ExtraFiles = []*os.File{gitEnd}
	// The door reads no loose objects, so git must keep even the smallest pack as it is.
	cmd.Config = append(cmd.Config, gitcmd.Setting{Key: "fetch.unpackLimit", Value: "1"})
	gitErr = cmd.Run(ctx)

	stopServing()
	gitEnd.Close()
	return gitErr, <-served
}

// negotiationTips has git tell upstream of the pushes that the door accepted, as
// well as of its refs. Otherwise upstream would send those packs back.
func (m *Mirror) negotiationTips() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.acceptedTips) == 0 {
		return nil
	}
	options := []string{"--negotiation-tip=refs/*"}
	for _, tip := range m.acceptedTips {
		if !m.lacks(tip) {
			options = append(options, "--negotiation-tip="+tip.String())
		}
	}
	return options
}

// missedTip reports whether git did not find a negotiation tip. It looks for those only in the
// packs that it first listed, so it misses one that a repack has just moved.
func missedTip(gitErr error) bool {
	return gitErr != nil && strings.Contains(gitErr.Error(), "fatal: the object ")
}

// ErrFetch marks a failure of git fetch for which no other cause is known.
var ErrFetch = errors.New("the door could not bring its mirror up to date")

// classifyFetch picks the error that explains a fetch's failure, and says
// whether damage to the mirror could be behind it.
func classifyFetch(gitErr, upstreamErr error) (suspectMirror bool, err error) {
	if gitErr == nil {
		return false, nil
	}
	stderr := gitErr.Error()
	switch {
	case strings.Contains(stderr, "not our ref"), strings.Contains(stderr, "unadvertised object"):
		return false, ErrGone
	case upstreamErr != nil:
		return false, fmt.Errorf("%w (%w)", upstreamErr, gitErr)
	case strings.Contains(stderr, ".lock': File exists"):
		// Refreshes run one at a time, so the git that made this lock is dead.
		return true, fmt.Errorf("%w: %w", packfile.ErrCorrupt, gitErr)
	}
	return true, fmt.Errorf("%w: %w", ErrFetch, gitErr)
}
