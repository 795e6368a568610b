package relay

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	settleEvery = 2 * time.Second
	sweepEvery  = 5 * time.Minute
)

// Watch keeps the audit log true to upstream until ctx ends. It settles unknown
// outcomes, whichever door left them, and notices when people repair or delete a
// branch that held recorded identities.
func (r *Relay) Watch(ctx context.Context) {
	var swept time.Time
	for wait := settleEvery; ; {
		sweep := time.Since(swept) > sweepEvery
		if sweep {
			swept = time.Now()
		}
		err := errors.Join(r.settlePending(ctx), r.watchUnrewritten(ctx, sweep))
		if err == nil {
			wait = settleEvery
		} else if ctx.Err() == nil {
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

// whenIdle calls do under the branch's lock, unless a push or a rewrite has it.
func (r *Relay) whenIdle(ctx context.Context, here place, do func(context.Context) error) error {
	held, unlock, err := r.Store.LockWithin(ctx, 100*time.Millisecond, here.repo, here.branch)
	if errors.Is(err, store.ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	return do(held)
}

func (r *Relay) tip(ctx context.Context, repo policy.Repo, branch policy.Branch) (oid.ID, error) {
	now, err := r.Upstream.Branches(ctx, repo, branch)
	return now.Tips[branch], err
}

// watchUnrewritten sets the gauges, and asks upstream about the branches in doubt; on a sweep, about all.
func (r *Relay) watchUnrewritten(ctx context.Context, sweep bool) error {
	doubted := map[place]bool{}
	for here := range r.doubted.Range {
		doubted[here.(place)] = true
		r.doubted.Delete(here)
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
	for _, run := range runs {
		if sweep || doubted[place{run.Repo.ID, run.Branch}] {
			err = errors.Join(err, r.clearIfRepaired(ctx, run))
		}
	}
	return err
}

func (r *Relay) clearIfRepaired(ctx context.Context, run store.Unrewritten) error {
	return r.whenIdle(ctx, place{run.Repo.ID, run.Branch}, func(ctx context.Context) error {
		if pending, err := r.pendingWrites(ctx, run.Repo.ID, run.Branch); err != nil || len(pending) > 0 {
			r.doubted.Store(place{run.Repo.ID, run.Branch}, true) // the commits may yet land
			return err
		}
		now, err := r.tip(ctx, run.Repo, run.Branch)
		if err != nil {
			return err
		}
		recorded, err := r.Store.RecordedBy(ctx, run.Run)
		if err != nil {
			return err
		}
		holds := false
		if !now.IsZero() {
			err = r.Mirrors.With(ctx, run.Repo, func(m *mirror.Mirror) error {
				err := m.Ensure(ctx, now)
				for i := 0; i < len(recorded) && err == nil && !holds; i++ {
					holds, err = m.Graph.Reaches(ctx, now, recorded[i])
				}
				return err
			})
		}
		if err != nil || holds {
			return err
		}
		return r.Store.Update(ctx, func(tx *store.Tx) error { return tx.ClearRecorded(run.Run) })
	})
}
