// Package relay makes the door's writes upstream, each under a verdict that is
// already stored, and stores what became of them. Start at [Relay.Send]. What a
// cut connection or a killed door leaves unknown, [Relay.Watch] settles.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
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

	// doubted holds the places that may have lost their recorded commits, or never got them.
	doubted sync.Map
}

// place is a branch of a repository.
type place struct {
	repo   policy.RepoID
	branch policy.Branch
}

// ObjectChecker tells whether the upload that a record is about was stored upstream.
type ObjectChecker interface {
	Settle(ctx context.Context, upload api.Record) (api.Outcome, error)
}

// Send makes the push whose verdict is the pending record seq. The caller holds
// the branch's lock. If upstream applies it, the quarantine is accepted.
func (r *Relay) Send(ctx context.Context, seq api.Seq, repo policy.Repo, push upstream.Push, q *mirror.Quarantine) (result upstream.Result) {
	if q != nil {
		push.Pack = q.Pack
	}
	r.Upstream.Push(ctx, repo, push, func(said upstream.Result) { result = r.conclude(ctx, seq, repo, push.Update, q, said) })
	return result
}

func (r *Relay) conclude(ctx context.Context, seq api.Seq, repo policy.Repo, u policy.Update, q *mirror.Quarantine, result upstream.Result) upstream.Result {
	// This must happen even if ctx is what cut the push short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	branch, _ := u.Ref.Branch()
	if result.Outcome == api.Unknown {
		if now, err := r.tip(ctx, repo, branch); err == nil && now == u.New {
			result = upstream.Result{Outcome: api.Applied, Reason: "upstream's answer was lost, and the branch shows the push"}
		}
	}
	extended := false
	if result.Outcome == api.Applied && q != nil {
		extended, _ = q.Graph.Reaches(ctx, u.New, u.Old) // a wrong "no" costs one question
		q.Accept()
	}
	if !extended && (result.Outcome != api.Applied || !u.Old.IsZero()) {
		r.doubted.Store(place{repo.ID, branch}, true)
	}
	r.Metrics.Outcomes.Inc(result.Outcome)
	if result.Outcome == api.Unknown {
		return result
	}
	if err := r.storeOutcome(ctx, seq, repo.ID, u, result); err != nil {
		r.Log.Error("could not store an outcome; it will be settled later", "seq", seq, "outcome", result.Outcome, "error", err)
	}
	return result
}

func (r *Relay) storeOutcome(ctx context.Context, seq api.Seq, repo policy.RepoID, u policy.Update, result upstream.Result) error {
	var earlier []settlement
	if branch, _ := u.Ref.Branch(); result.Outcome == api.Applied {
		// A write that was applied proves where the branch stood, and is about to
		// erase the evidence. What this cannot tell, Watch tries.
		pending, _ := r.pendingWrites(ctx, repo, branch)
		pending = slices.DeleteFunc(pending, func(record api.Record) bool { return record.Seq == seq })
		earlier, _ = traceBack(pending, u.Old, func(policy.Update, oid.ID) (api.Outcome, error) { return api.Unknown, nil })
		earlier = slices.DeleteFunc(earlier, func(s settlement) bool { return s.outcome == api.Unknown })
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(settle(tx, earlier), tx.SetOutcome(seq, result.Outcome, result.Reason))
	})
}
