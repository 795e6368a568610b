// Package relay makes the door's writes upstream, each under a verdict that is
// already stored, and stores what became of them. Start at [Relay.Send]. What a
// cut connection or a killed door leaves unknown, [Relay.Watch] settles.
package relay

import (
	"context"
	"log/slog"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Relay writes upstream.
type Relay struct {
	Store    *store.Store
	Upstream *upstream.Client
	Mirrors  *mirror.Set
	LFS      ObjectChecker
	Metrics  *metrics.Metrics
	Log      *slog.Logger
}

// ObjectChecker tells whether the upload that a record is about was stored upstream.
type ObjectChecker interface {
	Settle(ctx context.Context, upload api.Record) (api.Outcome, error)
}

// Send makes the push whose verdict is the pending record seq. The caller holds
// the branch's lock. If upstream applies it, the quarantine is accepted.
func (r *Relay) Send(ctx context.Context, seq api.Seq, repo policy.Repo, push upstream.Push, q *mirror.Quarantine) upstream.Result {
	if q != nil {
		push.Pack = q.Pack
	}
	branch, _ := push.Update.Ref.Branch()
	result := r.Upstream.Push(ctx, repo, push)
	// What follows must happen even if ctx is what cut the push short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if result.Outcome == api.Unknown {
		if now, err := r.Upstream.Branches(ctx, repo, branch); err == nil && now.Tips[branch] == push.Update.New {
			result = upstream.Result{Outcome: api.Applied, Reason: "upstream's answer was lost, and the branch shows the push"}
		}
	}
	if result.Outcome == api.Applied && q != nil {
		q.Accept()
	}
	r.Metrics.Outcomes.Inc(result.Outcome)
	if result.Outcome == api.Unknown {
		return result
	}
	if err := r.storeOutcome(ctx, seq, repo.ID, push.Update, result); err != nil {
		r.Log.Error("could not store an outcome; it will be settled later", "seq", seq, "outcome", result.Outcome, "error", err)
	}
	return result
}

func (r *Relay) storeOutcome(ctx context.Context, seq api.Seq, repo policy.RepoID, u policy.Update, result upstream.Result) error {
	var earlier []api.Record
	if branch, _ := u.Ref.Branch(); result.Outcome == api.Applied {
		// A write that was applied proves where the branch stood, and is about
		// to erase the evidence.
		earlier, _ = r.Store.PendingOn(ctx, repo, branch) // else Watch does what it can
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		for _, record := range earlier {
			if outcome := outcomeAt(record, u.Old); record.Seq != seq && outcome != api.Unknown {
				if err := settle(tx, record, outcome); err != nil {
					return err
				}
			}
		}
		return tx.Settle(seq, result.Outcome, result.Reason)
	})
}

// outcomeAt says what a tip that the branch had later shows of a pending write.
func outcomeAt(record api.Record, tip oid.ID) api.Outcome {
	switch {
	case len(record.Refs) == 0:
		return api.Unknown
	case tip == record.Refs[0].New:
		return api.Applied
	case tip == record.Refs[0].Old:
		return api.NotForwarded
	}
	return api.Unknown
}

func settle(tx *store.Tx, record api.Record, outcome api.Outcome) error {
	return tx.Settle(record.Seq, outcome, map[api.Outcome]string{
		api.Applied:      "settled later: upstream shows it",
		api.NotForwarded: "settled later: upstream does not show it",
		api.Unknown:      "cannot be settled: the branch has since been moved past the door",
	}[outcome])
}
