package relay

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	settleEvery = 2 * time.Second
	// A write that upstream does not show may still be on its way through: it
	// is given this long, and a second for each MiB.
	settleAfter = 8 * time.Second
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

func (r *Relay) settlePending(ctx context.Context) error {
	pending, err := r.Store.Pending(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, record := range pending {
		if err := r.settleOne(ctx, record); err != nil {
			failures = append(failures, err)
		}
	}
	r.Metrics.UnknownOutcomes.Set(float64(len(failures)))
	return errors.Join(failures...)
}

func (r *Relay) settleOne(ctx context.Context, record api.Record) error {
	save := func(ctx context.Context, outcome api.Outcome) error {
		return r.Store.Update(ctx, func(tx *store.Tx) error { return settle(tx, record, outcome) })
	}
	if record.Kind == api.KindLFS {
		if time.Since(record.Time) < settleAfter {
			return nil
		}
		outcome, err := r.LFS.Settle(ctx, record)
		if err != nil || outcome == api.Unknown {
			return err
		}
		return save(ctx, outcome)
	}
	repo, update := policy.Repo{ID: record.RepoID, Name: record.Repo}, record.Refs[0]
	return r.whenIdle(ctx, repo, record.Branch, func(ctx context.Context, tip func() (oid.ID, error)) error {
		if still, err := r.Store.PendingOn(ctx, repo.ID, record.Branch); err != nil || len(still) == 0 {
			return err // its own door has just stored the outcome
		}
		now, err := tip()
		if err != nil {
			return err
		}
		outcome := outcomeAt(record, now)
		if outcome == api.Unknown && !now.IsZero() {
			err = r.Mirrors.With(ctx, repo, func(m *mirror.Mirror) (err error) {
				outcome, err = outcomeUnder(ctx, m, update, now)
				return err
			})
		}
		if err != nil || outcome != api.Applied && time.Since(record.Time) < settleAfter+time.Duration(record.Bytes>>20)*time.Second {
			return err
		}
		return save(ctx, outcome)
	})
}

// outcomeUnder judges by a tip that someone has pushed since.
func outcomeUnder(ctx context.Context, m *mirror.Mirror, u policy.Update, tip oid.ID) (api.Outcome, error) {
	if err := m.Ensure(ctx, tip); err != nil {
		return api.Unknown, err
	}
	hasNew, newErr := m.Graph.Reaches(ctx, tip, u.New)
	hasOld, oldErr := m.Graph.Reaches(ctx, tip, u.Old)
	rewinds := false
	if hasNew && hasOld {
		rewinds, newErr = m.Graph.Reaches(ctx, u.Old, u.New)
	}
	switch err := errors.Join(newErr, oldErr); {
	case hasNew && !rewinds:
		return api.Applied, err
	case hasOld:
		return api.NotForwarded, err
	default:
		return api.Unknown, err
	}
}

// whenIdle calls do under the branch's lock, unless a push or a rewrite has it.
func (r *Relay) whenIdle(ctx context.Context, repo policy.Repo, branch policy.Branch, do func(context.Context, func() (oid.ID, error)) error) error {
	held, unlock, err := r.Store.LockWithin(ctx, 100*time.Millisecond, repo.ID, branch)
	if errors.Is(err, store.ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	return do(held, func() (oid.ID, error) {
		now, err := r.Upstream.Branches(held, repo, branch)
		return now.Tips[branch], err
	})
}

// watchUnrewritten sets the gauges and, on a sweep, asks upstream about each branch.
func (r *Relay) watchUnrewritten(ctx context.Context, sweep bool) error {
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
		if sweep {
			err = errors.Join(err, r.clearIfRepaired(ctx, run))
		}
	}
	return err
}

func (r *Relay) clearIfRepaired(ctx context.Context, run store.Unrewritten) error {
	return r.whenIdle(ctx, run.Repo, run.Branch, func(ctx context.Context, tip func() (oid.ID, error)) error {
		now, err := tip()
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
