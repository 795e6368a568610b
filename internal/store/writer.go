package store

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
)

// Each record that a sandbox causes is paid from its run's share by one of these:
//
//   - AppendPending, before a write goes upstream, and then Settle;
//   - AppendGiven, before the door hands out a signature or mended commits;
//   - AppendRefusal.

// AppendPending stores the verdict on a sandbox's write upstream, whose outcome
// is then Unknown until it is settled. It refuses if the run was ended, or its token
// replaced, since the caller read it: no verdict is stored after either.
func (tx *Tx) AppendPending(run *Run, record api.Record) (api.Seq, error) {
	current, err := tx.Run(run.ID)
	if err != nil {
		return 0, err
	}
	if err := current.CheckToken(run.TokenHash, tx.Now); err != nil {
		return 0, err
	}
	record.Steerers = current.Steerers
	return tx.AppendApproved(run, record)
}

// AppendApproved is AppendPending for a write that a person's approval makes, whether or not the run is live.
func (tx *Tx) AppendApproved(run *Run, record api.Record) (api.Seq, error) {
	if err := tx.store.shares.Spend(run.Payer(), record); err != nil {
		return 0, err
	}
	record.Outcome = api.Unknown
	return tx.Append(record)
}

// Settle gives a pending record its outcome, even if ctx has ended.
func (s *Store) Settle(ctx context.Context, seq api.Seq, outcome api.Outcome, reason string) error {
	return s.Update(context.WithoutCancel(ctx), func(tx *Tx) error { return tx.SetOutcome(seq, outcome, reason) })
}

// AppendGiven stores the record of what a run is given or let do, with no outcome to wait for.
func (s *Store) AppendGiven(ctx context.Context, run *Run, record api.Record) error {
	if err := s.shares.Spend(run.Payer(), record); err != nil {
		return err
	}
	_, err := s.Append(ctx, record)
	return err
}

// AppendRefusal stores a refusal even if ctx has ended. Past the run's share, it only counts it.
func (s *Store) AppendRefusal(ctx context.Context, run *Run, record api.Record) error {
	if !s.shares.ChargeRefusal(run.Payer(), &record) {
		return nil
	}
	_, err := s.Append(context.WithoutCancel(ctx), record)
	return err
}
