// Package rewrite makes the identities on a run's branch true, and signs what
// is unsigned. Start at [Service.Rewrite]. It needs no sandbox, and no live run.
//
// A rewrite is judged twice: [push.Pipeline.PlanRewrite] gives the rebuilt commits,
// and [push.Pipeline.PushRewrite] judges and pushes them, leased on the old tip.
package rewrite

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Service rewrites branches.
type Service struct {
	Config     *config.Source
	Store      *store.Store
	App        *githubapp.App
	Upstream   *upstream.Client
	Mirrors    *mirror.Set
	Runs       *runs.Service
	Pushes     *push.Pipeline
	Reconciler *reconcile.Reconciler
	Metrics    *metrics.Metrics
}

// Branch is a run's branch as a rewrite finds it, judged and not yet changed.
type Branch struct {
	Case  *judge.Case
	Pull  *githubapp.Pull // the open pull request, if any
	Ahead bool            // the branch has commits that its base lacks
}

// Precondition can stop a rewrite before it changes anything.
type Precondition func(context.Context, Branch) error

// Rewrite rewrites a run's branch or, in a dry run, says what that would do.
func (s *Service) Rewrite(
	ctx context.Context, key api.KeyName, id api.RunID, request api.RewriteRequest,
) (api.Rewrite, error) {
	run, err := s.Runs.FindWriter(ctx, id)
	if err != nil {
		return api.Rewrite{}, err
	}
	if !request.DryRun {
		if err := s.Runs.AdmitAskerAnew(ctx, key, run, api.KindRewrite); err != nil {
			return api.Rewrite{}, err
		}
		// No late push may undo what the rewrite achieves.
		if err := s.Runs.ForceRejectMode(ctx, key, id); err != nil {
			return api.Rewrite{}, err
		}
	}
	var result api.Rewrite
	none := func(context.Context, Branch) error { return nil }
	err = s.WithBranchLock(ctx, run, func(ctx context.Context) (err error) {
		result, err = s.RewriteLocked(ctx, key, id, request, none)
		return err
	})
	return result, err
}

// WithBranchLock calls do while nothing else can happen on the run's branch
// through any door. A caller who hangs up does not stop do, but the caller's deadline does.
func (s *Service) WithBranchLock(ctx context.Context, run *store.Run, do func(context.Context) error) error {
	limits := s.Config.For(ctx).Limits
	timeout := limits.RequestTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	locked, unlock, err := s.Store.LockWithin(ctx, limits.QueueTimeout, run.RepoID, run.Branch)
	if err != nil {
		return err
	}
	defer unlock()
	return do(locked)
}

// RewriteLocked is Rewrite for a caller inside WithBranchLock.
func (s *Service) RewriteLocked(
	ctx context.Context, key api.KeyName, id api.RunID, request api.RewriteRequest, precondition Precondition,
) (api.Rewrite, error) {
	run, err := s.Runs.Find(ctx, id)
	if err != nil {
		return api.Rewrite{}, err
	}
	run.Strict = true // whatever the run may push, what a rewrite pushes must pass
	a := &attempt{service: s, key: key, request: request, run: run, precondition: precondition}
	err = a.rewrite(ctx)
	if errors.Is(err, errMoved) && request.ExpectedTip.IsZero() {
		a = &attempt{service: s, key: key, request: request, run: run, precondition: precondition}
		err = a.rewrite(ctx)
	}
	if err != nil && !a.audited && api.CodeOf(err) != policy.Unavailable {
		err = errors.Join(err, a.auditRefusal(ctx, err))
	}
	success := metrics.Clean
	switch {
	case request.DryRun:
		success = metrics.DryRun
	case len(a.result.Rewritten) > 0:
		success = metrics.Rewritten
	}
	s.Metrics.Rewrites.Inc(metrics.ResultOf(success, err))
	return a.result, err
}

var errMoved = api.Errorf(http.StatusConflict, api.BranchMoved,
	"the branch moved while it was being rewritten, and nothing that was pushed to it is lost; call again")
