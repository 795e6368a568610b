package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// RecheckLater has Watch look at whether the branch still holds recorded commits.
func (r *Reconciler) RecheckLater(repo policy.RepoID, branch policy.Branch) {
	r.needsRecheck.Store(branchKey{repo, branch}, true)
}

// recheckUnrewritten sets the gauges, and asks upstream about the branches that
// need a recheck; on a sweep, about all.
func (r *Reconciler) recheckUnrewritten(ctx context.Context, sweep bool) error {
	due := map[branchKey]bool{}
	for key := range r.needsRecheck.Range {
		due[key.(branchKey)] = true
		r.needsRecheck.Delete(key)
	}
	runs, err := r.Store.Unrewritten(ctx)
	if err != nil {
		return err
	}
	var oldest time.Duration
	if len(runs) > 0 {
		oldest = time.Since(runs[0].Since)
	}
	r.Metrics.Unrewritten.Set(float64(len(runs)))
	r.Metrics.UnrewrittenOldestAge.Set(oldest.Seconds())

	var failures []error
	for _, run := range runs {
		key := branchKey{run.Repo.ID, run.Branch}
		if !sweep && !due[key] {
			continue
		}
		err := r.ifIdle(ctx, key, func(ctx context.Context) error { return r.clearIfRepaired(ctx, run) })
		if errors.Is(err, store.ErrBusy) {
			r.RecheckLater(key.repo, key.branch)
			continue
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (r *Reconciler) clearIfRepaired(ctx context.Context, run store.Unrewritten) error {
	pending, err := r.pendingWrites(ctx, run.Repo.ID, run.Branch)
	if err != nil || len(pending) > 0 {
		r.RecheckLater(run.Repo.ID, run.Branch) // the commits may yet land
		return err
	}
	tip, err := r.tip(ctx, run.Repo, run.Branch)
	if err != nil {
		return err
	}
	holds, err := r.holdsRecorded(ctx, run, tip)
	if err != nil || holds {
		return err
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error { return tx.ClearRecorded(run.Run) })
}

func (r *Reconciler) holdsRecorded(ctx context.Context, run store.Unrewritten, tip oid.ID) (holds bool, err error) {
	if tip.IsZero() {
		return false, nil
	}
	recorded, err := r.Store.RecordedBy(ctx, run.Run)
	if err != nil {
		return false, err
	}
	err = r.Mirrors.With(ctx, run.Repo, func(m *mirror.Mirror) error {
		if err := m.Ensure(ctx, tip); err != nil {
			return err
		}
		for _, id := range recorded {
			holds, err = m.Graph.Reaches(ctx, tip, id)
			if err != nil || holds {
				return err
			}
		}
		return nil
	})
	return holds, err
}
