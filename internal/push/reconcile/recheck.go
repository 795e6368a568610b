package reconcile

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// RecheckLater has Watch count the recorded commits that the branch holds.
func (r *Reconciler) RecheckLater(repo policy.RepoID, branch policy.Branch) {
	r.needsRecheck.Store(branchKey{repo, branch}, true)
}

// recheckUnrewritten asks upstream about the branches that need a recheck; on a
// sweep, about all that hold recorded commits.
func (r *Reconciler) recheckUnrewritten(ctx context.Context, sweep bool) error {
	due := map[branchKey]bool{}
	for key := range r.needsRecheck.Range {
		due[key.(branchKey)] = true
		r.needsRecheck.Delete(key)
	}
	runs, err := r.Store.Unrewritten(ctx)
	if err != nil {
		for key := range due {
			r.RecheckLater(key.repo, key.branch)
		}
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxAtOnce)
	for _, run := range runs {
		if sweep || due[branchKey{run.Repo.ID, run.Branch}] {
			group.Go(func() error { return r.recheck(ctx, run) })
		}
	}
	return group.Wait()
}

func (r *Reconciler) recheck(ctx context.Context, run store.Unrewritten) error {
	key := branchKey{run.Repo.ID, run.Branch}
	r.LookForEscapes(run.Repo.ID)
	err := r.ifIdle(ctx, key, func(ctx context.Context) error { return r.recount(ctx, run) })
	if err != nil {
		r.RecheckLater(key.repo, key.branch)
	}
	if errors.Is(err, store.ErrBusy) {
		return nil
	}
	return err
}

// recount makes the run's count what its branch holds now. It needs the branch's lock.
func (r *Reconciler) recount(ctx context.Context, listed store.Unrewritten) error {
	pending, err := r.pendingWrites(ctx, listed.Repo.ID, listed.Branch)
	if err != nil {
		return err
	}
	if len(pending) > 0 {
		return store.ErrBusy // the commits may yet land
	}
	run, err := r.Store.Run(ctx, listed.Run)
	if err != nil {
		return err
	}
	held, err := r.heldBy(ctx, run)
	if err != nil {
		return err
	}
	awaiting, err := r.Store.AwaitingRewrite(ctx, run.ID)
	if err != nil {
		return err
	}
	if !containsAll(held, awaiting) {
		if err := r.checkRepo(ctx, run.Repository()); err != nil {
			return err
		}
	} else if len(held) == len(awaiting) {
		return nil
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error { return tx.SetAwaitingRewrite(run, held) })
}

func containsAll(set, subset []oid.ID) bool {
	has := policy.Set{}
	for _, id := range set {
		has[id] = true
	}
	for _, id := range subset {
		if !has[id] {
			return false
		}
	}
	return true
}

// heldBy returns the run's recorded commits, and copies of them, that are on its
// branch and that a rewrite would reach.
func (r *Reconciler) heldBy(ctx context.Context, run *store.Run) (held []oid.ID, err error) {
	now, err := r.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
	if err != nil {
		return nil, err
	}
	if now.Tips[run.Branch].IsZero() {
		return nil, nil
	}
	recorded, err := r.Store.RecordedOn(ctx, run.RepoID, run.Branch)
	if err != nil {
		return nil, err
	}
	tip := now.Tips[run.Branch]
	merged := []oid.ID{now.Tips[run.Base], now.Tips[now.Default]}
	err = r.Mirrors.With(ctx, run.Repository(), func(m *mirror.Mirror) error {
		if err := m.Ensure(ctx, append(merged, tip)...); err != nil {
			return err
		}
		found, err := judge.HeldRecorded(ctx, m.Graph, recorded, tip, merged...)
		for _, commit := range found {
			held = append(held, commit.Commit)
		}
		return err
	})
	return held, err
}

// Clear takes a run off the list of unrewritten runs, once a rewrite has found its
// branch clean or gone. Commits that got away before that are noted as escaped.
func (r *Reconciler) Clear(ctx context.Context, run *store.Run) error {
	awaiting, err := r.Store.AwaitingRewrite(ctx, run.ID)
	if err != nil {
		return err
	}
	if len(awaiting) == 0 {
		return nil
	}
	if err := r.checkRepo(ctx, run.Repository()); err != nil {
		return err
	}
	if err := r.Store.Update(ctx, func(tx *store.Tx) error { return tx.ClearRecorded(run.ID) }); err != nil {
		return err
	}
	return r.SetGauges(ctx)
}

// SetGauges reads the store, since another door may have changed it.
func (r *Reconciler) SetGauges(ctx context.Context) error {
	runs, err := r.Store.Unrewritten(ctx)
	if err != nil {
		return err
	}
	escaped, err := r.Store.Escaped(ctx)
	if err != nil {
		return err
	}
	var oldest time.Duration
	if len(runs) > 0 {
		oldest = time.Since(runs[0].Since)
	}
	r.Metrics.Escaped.Set(float64(len(escaped)))
	r.Metrics.Unrewritten.Set(float64(len(runs)))
	r.Metrics.UnrewrittenOldestAge.Set(oldest.Seconds())
	return nil
}
