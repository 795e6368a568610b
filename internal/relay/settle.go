package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// settlement is a pending record, and what upstream shows of it.
type settlement struct {
	api.Record
	outcome api.Outcome
	// overtaken is set if a later write was applied, so that this one no longer can be.
	overtaken bool
}

// ripe reports whether a write that upstream does not show can no longer be on
// its way through. It is given 8 s, and a second for each MiB.
func ripe(record api.Record) bool {
	return time.Since(record.Time) > (8+time.Duration(record.Bytes>>20))*time.Second
}

// traceBack reads a branch's pending writes, oldest first, from a tip that it
// had after them. Each that was applied shows where the branch stood before it,
// so of a push and its retry only one counts. Where the tip is neither side of a
// write, someone has pushed since, and further is asked.
func traceBack(pending []api.Record, tip oid.ID, further func(policy.Update, oid.ID) (api.Outcome, error)) (found []settlement, err error) {
	overtaken := false
	for _, record := range slices.Backward(pending) {
		s, u := settlement{Record: record, overtaken: overtaken}, record.Refs[0]
		switch tip {
		case u.New:
			s.outcome = api.Applied
		case u.Old:
			s.outcome = api.NotForwarded
		default:
			if s.outcome, err = further(u, tip); err != nil {
				return nil, err
			}
		}
		if found = append(found, s); s.outcome == api.Applied {
			tip, overtaken = u.Old, true
		}
	}
	return found, nil
}

func settle(tx *store.Tx, all []settlement) error {
	for _, s := range all {
		err := tx.SetOutcome(s.Seq, s.outcome, map[api.Outcome]string{
			api.Applied:      "settled later: upstream shows it",
			api.NotForwarded: "settled later: upstream does not show it",
			api.Unknown:      "cannot be settled: the branch has since been moved past the door",
		}[s.outcome])
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Relay) pendingWrites(ctx context.Context, repo policy.RepoID, branch policy.Branch) ([]api.Record, error) {
	pending, err := r.Store.PendingOn(ctx, repo, branch)
	return slices.DeleteFunc(pending, func(record api.Record) bool { return len(record.Refs) == 0 }), err
}

func (r *Relay) settlePending(ctx context.Context) error {
	pending, err := r.Store.Pending(ctx)
	if err != nil {
		return err
	}
	var failures []error
	tried := map[place]error{}
	for _, record := range pending {
		here := place{record.RepoID, record.Branch}
		err, done := tried[here]
		if record.Kind == api.KindLFS {
			err = r.settleUpload(ctx, record)
		} else if !done {
			err = r.whenIdle(ctx, here, func(ctx context.Context) error {
				return r.settleBranch(ctx, policy.Repo{ID: record.RepoID, Name: record.Repo}, record.Branch)
			})
			tried[here] = err
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	r.Metrics.UnknownOutcomes.Set(float64(len(failures)))
	return errors.Join(failures...)
}

func (r *Relay) settleUpload(ctx context.Context, record api.Record) error {
	if !ripe(record) {
		return nil
	}
	outcome, err := r.LFS.Settle(ctx, record)
	if err != nil || outcome == api.Unknown {
		return err
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error { return settle(tx, []settlement{{Record: record, outcome: outcome}}) })
}

// AwaitRecorded returns once no push with a foreign identity can still land on
// the branch: one whose answer was lost may be on its way through upstream. The
// caller holds the branch's lock.
func (r *Relay) AwaitRecorded(ctx context.Context, repo policy.Repo, branch policy.Branch) error {
	for pause := time.Duration(0); ; pause = 500 * time.Millisecond {
		pending, err := r.pendingWrites(ctx, repo.ID, branch)
		if err != nil || !slices.ContainsFunc(pending, func(record api.Record) bool { return record.Verdict == policy.Recorded }) {
			return err
		}
		time.Sleep(pause)
		if err := r.settleBranch(ctx, repo, branch); err != nil {
			return err
		}
	}
}

// settleBranch needs the branch's lock.
func (r *Relay) settleBranch(ctx context.Context, repo policy.Repo, branch policy.Branch) error {
	pending, err := r.pendingWrites(ctx, repo.ID, branch)
	if err != nil || len(pending) == 0 {
		return err // its own door has just stored the outcome
	}
	now, err := r.tip(ctx, repo, branch)
	if err != nil {
		return err
	}
	found, err := traceBack(pending, now, func(u policy.Update, tip oid.ID) (outcome api.Outcome, err error) {
		err = r.Mirrors.With(ctx, repo, func(m *mirror.Mirror) (err error) {
			outcome, err = outcomeUnder(ctx, m, u, tip)
			return err
		})
		return outcome, err
	})
	found = slices.DeleteFunc(found, func(s settlement) bool { return s.outcome != api.Applied && !s.overtaken && !ripe(s.Record) })
	if err != nil || len(found) == 0 {
		return err
	}
	err = r.Store.Update(ctx, func(tx *store.Tx) error { return settle(tx, found) })
	for _, s := range found {
		if err == nil && s.outcome == api.Unknown {
			r.Metrics.Outcomes.Inc(api.Unknown) // the door that sent it may have died before it could count
		}
	}
	return err
}

// outcomeUnder judges a write by the history of a later tip. If that lacks the
// write, it may have been applied and then undone.
func outcomeUnder(ctx context.Context, m *mirror.Mirror, u policy.Update, tip oid.ID) (api.Outcome, error) {
	if err := m.Ensure(ctx, tip); errors.Is(err, mirror.ErrGone) {
		return api.Unknown, nil
	} else if err != nil {
		return api.Unknown, err
	}
	hasNew, newErr := m.Graph.Reaches(ctx, tip, u.New)
	hasOld, oldErr := m.Graph.Reaches(ctx, tip, u.Old)
	rewinds := false
	if hasNew && hasOld {
		rewinds, newErr = m.Graph.Reaches(ctx, u.Old, u.New)
	}
	if err := errors.Join(newErr, oldErr); err != nil || !hasNew || rewinds {
		return api.Unknown, err
	}
	return api.Applied, nil
}
