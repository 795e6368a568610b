// Package reconcile keeps the audit log true to upstream, in the background.
// Start at [Reconciler.Watch]. It settles the outcome of each write whose answer
// was lost to a cut connection or a killed door, and finds out which branches
// hold the foreign identities that the door has let through.
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Reconciler compares the store with upstream. It is safe for concurrent use.
type Reconciler struct {
	Store    *store.Store
	Upstream *upstream.Client
	Mirrors  *mirror.Set
	App      MergeLister
	LFS      UploadSettler
	Metrics  *metrics.Metrics
	Log      *slog.Logger

	needsRecheck sync.Map // of branchKey
	needsCheck   sync.Map // of policy.RepoID
	allNeedCheck atomic.Bool
	foreign      foreignLog
	backoffs     map[job]backoff // of the jobs whose last attempt failed; only Watch uses it
}

// UploadSettler tells whether the LFS upload that a record is about was stored upstream.
type UploadSettler interface {
	Settle(ctx context.Context, upload api.Record) (api.Outcome, error)
}

// branchKey is a branch of a repository.
type branchKey struct {
	repo   policy.RepoID
	branch policy.Branch
}

const (
	settleEvery = 2 * time.Second
	sweepEvery  = 5 * time.Minute
	maxAtOnce   = 4 // branches or repositories about which upstream is asked
)

// Watch works until ctx ends. It settles unknown outcomes whichever door left them.
// A sweep can take long, so settling does not wait for it.
func (r *Reconciler) Watch(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		r.repeat(ctx, func() error { return errors.Join(r.settlePending(ctx), r.SetGauges(ctx)) })
	})
	r.CheckSoon()
	loops.Go(func() { r.repeat(ctx, func() error { return r.checkAsked(ctx) }) })
	var lastSweep time.Time
	r.repeat(ctx, func() error {
		sweep := time.Since(lastSweep) > sweepEvery
		if sweep {
			lastSweep = time.Now()
		}
		return r.recheckUnrewritten(ctx, sweep)
	})
}

// repeat calls round until ctx ends, and less often while it fails.
func (r *Reconciler) repeat(ctx context.Context, round func() error) {
	wait := settleEvery
	for {
		err := round()
		switch {
		case err == nil:
			wait = settleEvery
		case ctx.Err() == nil:
			r.Log.Warn("could not check the audit log against upstream", "error", err)
			wait = min(2*wait, time.Minute)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// ifIdle calls do under the branch's lock. If a push or a rewrite has the lock,
// it does nothing, and returns store.ErrBusy.
func (r *Reconciler) ifIdle(ctx context.Context, key branchKey, do func(context.Context) error) error {
	locked, unlock, err := r.Store.LockWithin(ctx, 100*time.Millisecond, key.repo, key.branch)
	if err != nil {
		return err
	}
	defer unlock()
	return do(locked)
}

func (r *Reconciler) tip(ctx context.Context, repo policy.Repo, branch policy.Branch) (oid.ID, error) {
	now, err := r.Upstream.Branches(ctx, repo, branch)
	return now.Tips[branch], err
}
