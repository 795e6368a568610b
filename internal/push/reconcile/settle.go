package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/chain"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// settlement is a pending record, and what upstream shows of it.
type settlement struct {
	record  api.Record
	outcome api.Outcome
	// overtaken is set if a later write was applied, so that this one no longer can be.
	overtaken bool
}

var settledBecause = map[api.Outcome]string{
	api.Applied:      "settled later: upstream shows it",
	api.NotForwarded: "settled later: upstream does not show it",
	api.Unknown:      "cannot be settled: the branch has since been moved past the door",
}

// pastGracePeriod reports whether a write that upstream does not show can no
// longer be on its way through. It is given 8 s, and a second for each MiB.
func pastGracePeriod(record api.Record) bool {
	mebibytes := time.Duration(record.Bytes >> 20)
	age := time.Since(record.Time)
	return age > (8+mebibytes)*time.Second || age < -chain.MaxClockSkew // or else it would wait for a wrong date
}

// askHistory tells what became of an update from a tip that is neither its old nor its new id.
type askHistory func(update policy.Update, tip oid.ID) (api.Outcome, error)

// traceBack settles a branch's pending writes, given oldest first, from a tip
// that the branch had after them. It goes from the newest back: each write that
// was applied shows where the branch stood before it, so of a push and its retry
// only one counts.
func traceBack(pending []api.Record, tip oid.ID, ask askHistory) ([]settlement, error) {
	var settlements []settlement
	overtaken := false
	for _, record := range slices.Backward(pending) {
		update := record.Refs[0]
		s := settlement{record: record, overtaken: overtaken}
		switch tip {
		case update.New:
			s.outcome = api.Applied
		case update.Old:
			s.outcome = api.NotForwarded
		default: // someone has pushed since
			outcome, err := ask(update, tip)
			if err != nil {
				return nil, err
			}
			s.outcome = outcome
		}
		settlements = append(settlements, s)
		if s.outcome == api.Applied {
			tip = update.Old
			overtaken = true
		}
	}
	return settlements, nil
}

func storeSettlements(tx *store.Tx, settlements []settlement) error {
	for _, s := range settlements {
		if err := setOutcome(tx, s.record, s.outcome, settledBecause[s.outcome]); err != nil {
			return err
		}
	}
	return nil
}

// setOutcome stores what became of a write, and what an applied push changes about its run.
func setOutcome(tx *store.Tx, write api.Record, outcome api.Outcome, reason string) error {
	if err := tx.SetOutcome(write.Seq, outcome, reason); err != nil {
		return err
	}
	if outcome != api.Applied || write.Kind != api.KindPush {
		return nil
	}
	update := write.Refs[0]
	if err := tx.VoidApproval(write.Run, update.New); err != nil {
		return err
	}
	switch {
	case update.New.IsZero(): // a branch of this name that appears later is someone else's
		return tx.RemoveTips(write.Run, store.FirstTip)
	case update.Old.IsZero():
		return tx.AddTip(write.Run, store.FirstTip, update.New)
	}
	return nil
}

// StoreOutcome stores upstream's answer to a write. The caller holds the branch's lock.
func (r *Reconciler) StoreOutcome(ctx context.Context, write api.Record, answer upstream.Result) error {
	var earlier []settlement
	if answer.Outcome == api.Applied {
		// This write proves where the branch stood before it, and is about to erase
		// that evidence. So settle earlier writes now; Watch tries what is left.
		pending, _ := r.pendingWrites(ctx, write.RepoID, write.Branch)
		pending = slices.DeleteFunc(pending, func(record api.Record) bool { return record.Seq == write.Seq })
		cannotTell := func(policy.Update, oid.ID) (api.Outcome, error) { return api.Unknown, nil }
		earlier, _ = traceBack(pending, write.Refs[0].Old, cannotTell)
		earlier = slices.DeleteFunc(earlier, func(s settlement) bool { return s.outcome == api.Unknown })
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		if err := storeSettlements(tx, earlier); err != nil {
			return err
		}
		return setOutcome(tx, write, answer.Outcome, answer.Reason)
	})
}

// pendingWrites returns the branch's pushes and rewrites that have no outcome, oldest first.
func (r *Reconciler) pendingWrites(ctx context.Context, id policy.RepoID, branch policy.Branch) ([]api.Record, error) {
	pending, err := r.Store.PendingOn(ctx, id, branch)
	return slices.DeleteFunc(pending, func(record api.Record) bool { return len(record.Refs) == 0 }), err
}

// settlePending tries each job that is not backing off. It fails only if it cannot list them.
func (r *Reconciler) settlePending(ctx context.Context) error {
	pending, err := r.Store.Pending(ctx)
	if err != nil {
		return err
	}
	tried := map[job]bool{}
	backoffs := map[job]backoff{}
	unsettled := 0
	for _, record := range pending {
		j := jobOf(record)
		if !tried[j] {
			tried[j] = true
			if b, failing := r.attempt(ctx, j, record); failing {
				backoffs[j] = b
			}
		}
		if _, failing := backoffs[j]; failing {
			unsettled++
		}
	}
	r.backoffs = backoffs
	r.Metrics.UnknownOutcomes.Set(float64(unsettled))
	return nil
}

// attempt runs the job of a record, unless it is backing off. It reports whether
// the job is failing, and then when to try again.
func (r *Reconciler) attempt(ctx context.Context, j job, record api.Record) (b backoff, failing bool) {
	b, failing = r.backoffs[j]
	if time.Now().Before(b.until) {
		return b, true
	}
	err := r.settle(ctx, record)
	switch {
	case err == nil:
		return backoff{}, false
	case errors.Is(err, store.ErrBusy) || ctx.Err() != nil:
		return b, failing
	}
	r.Log.Warn("could not check the audit log against upstream",
		"repo", record.Repo, "branch", record.Branch, "error", err)
	return b.next(), true
}

func (r *Reconciler) settle(ctx context.Context, record api.Record) error {
	if record.Kind == api.KindLFS {
		return r.settleUpload(ctx, record)
	}
	if record.Kind == api.KindAPI {
		return r.giveUpOn(ctx, record)
	}
	return r.ifIdle(ctx, branchKey{record.RepoID, record.Branch}, func(ctx context.Context) error {
		return r.settleBranch(ctx, policy.Repo{ID: record.RepoID, Name: record.Repo}, record.Branch)
	})
}

// giveUpOn settles a write through GitHub's API whose door died. A live door ends one within 5 minutes.
func (r *Reconciler) giveUpOn(ctx context.Context, record api.Record) error {
	if time.Since(record.Time) < 10*time.Minute {
		return nil
	}
	return r.Store.Settle(ctx, record.Seq, api.Unknown, "cannot be settled: the door stopped before GitHub answered")
}

func (r *Reconciler) settleUpload(ctx context.Context, record api.Record) error {
	if !pastGracePeriod(record) {
		return nil
	}
	outcome, err := r.LFS.Settle(ctx, record)
	if err != nil {
		return err
	}
	if outcome == api.Unknown {
		return nil
	}
	return r.Store.Settle(ctx, record.Seq, outcome, settledBecause[outcome])
}

// AwaitRecorded returns once no push with a foreign identity can still land on
// the branch: one whose answer was lost may be on its way through upstream. The
// caller holds the branch's lock.
func (r *Reconciler) AwaitRecorded(ctx context.Context, repo policy.Repo, branch policy.Branch) error {
	isRecorded := func(record api.Record) bool { return record.Verdict == policy.Recorded }
	for pause := time.Duration(0); ; pause = 500 * time.Millisecond {
		pending, err := r.pendingWrites(ctx, repo.ID, branch)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(pending, isRecorded) {
			return nil
		}
		time.Sleep(pause)
		if err := r.settleBranch(ctx, repo, branch); err != nil {
			return err
		}
	}
}

// settleBranch needs the branch's lock.
func (r *Reconciler) settleBranch(ctx context.Context, repo policy.Repo, branch policy.Branch) error {
	pending, err := r.pendingWrites(ctx, repo.ID, branch)
	if err != nil {
		return err
	}
	if len(pending) == 0 {
		return nil // with none pending, the door that sent the write has just stored its outcome
	}
	tip, err := r.tip(ctx, repo, branch)
	if err != nil {
		return err
	}
	settlements, err := traceBack(pending, tip, func(update policy.Update, tip oid.ID) (outcome api.Outcome, err error) {
		err = r.Mirrors.With(ctx, repo, func(m *mirror.Mirror) (err error) {
			outcome, err = outcomeInHistory(ctx, m, update, tip)
			return err
		})
		return outcome, err
	})
	if err != nil {
		return err
	}
	mayYetLand := func(s settlement) bool { return s.outcome != api.Applied && !s.overtaken && !pastGracePeriod(s.record) }
	settlements = slices.DeleteFunc(settlements, mayYetLand)
	if len(settlements) == 0 {
		return nil
	}
	if err := r.Store.Update(ctx, func(tx *store.Tx) error { return storeSettlements(tx, settlements) }); err != nil {
		return err
	}
	r.RecheckLater(repo.ID, branch)
	for _, s := range settlements {
		if s.outcome == api.Unknown {
			r.Metrics.Outcomes.Inc(api.Unknown) // the door that sent it may have died before it could count
		}
	}
	return nil
}

// outcomeInHistory judges a write by the history of a later tip. If that lacks
// the write, it may have been applied and then undone.
func outcomeInHistory(ctx context.Context, m *mirror.Mirror, update policy.Update, tip oid.ID) (api.Outcome, error) {
	err := m.Ensure(ctx, tip)
	if errors.Is(err, mirror.ErrGone) {
		return api.Unknown, nil
	}
	if err != nil {
		return api.Unknown, err
	}
	hasNew, err := m.Graph.Reaches(ctx, tip, update.New)
	if err != nil {
		return api.Unknown, err
	}
	if !hasNew {
		return api.Unknown, nil
	}
	hasOld, err := m.Graph.Reaches(ctx, tip, update.Old)
	if err != nil {
		return api.Unknown, err
	}
	if !hasOld {
		return api.Applied, nil
	}
	// A write that moved the branch backwards leaves no trace in a history that has both ids.
	rewinds, err := m.Graph.Reaches(ctx, update.Old, update.New)
	if err != nil {
		return api.Unknown, err
	}
	if rewinds {
		return api.Unknown, nil
	}
	return api.Applied, nil
}
