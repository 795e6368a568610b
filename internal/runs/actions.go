package runs

import (
	"context"
	"errors"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Actions returns the writes of a run that needed an approval.
func (s *Service) Actions(ctx context.Context, id api.RunID) (api.ActionList, error) {
	if _, err := s.Find(ctx, id); err != nil {
		return api.ActionList{}, err
	}
	actions, err := s.Store.ActionsOf(ctx, id)
	return api.ActionList{Actions: actions}, err
}

// actionOf returns the action that a person decides about, and names it in the record.
func (s *Service) actionOf(
	ctx context.Context, tx *store.Tx, id api.ActionID, record *api.Record,
) (store.Action, error) {
	action, err := tx.Action(record.Run, id)
	if errors.Is(err, store.ErrNotFound) {
		return action, api.Errorf(http.StatusNotFound, api.NotFound,
			"run %s has no action %.80q; GET /v1/actions lists those that wait, each with its run", record.Run, id)
	}
	record.ActionID = action.ID
	record.Reason = string(action.ID) + ": " + s.Secrets.Redact(ctx, api.Summarize(action.Changes))
	return action, err
}

// approveAction lets a parked write pass once. Approving it again changes only the approver,
// so that a retried call cannot let it pass twice.
func (s *Service) approveAction(ctx context.Context, tx *store.Tx, approval api.Approval, record *api.Record) error {
	action, err := s.actionOf(ctx, tx, approval.Action, record)
	switch {
	case err != nil:
		return err
	case action.State == api.ActionRejected:
		return api.Invalidf("%s has rejected %s, so it cannot be approved", action.Approver, action.ID)
	case action.State == api.ActionUsed, action.State == api.ActionApproved && action.Approver == approval.Approver:
		record.Action = "" // nothing changes, so there is no record
		return nil
	}
	action.State = api.ActionApproved
	action.Approver = approval.Approver
	return tx.SaveAction(action)
}

// Reject records that a write is not to be made. The sandbox gets the reason whenever it repeats the write.
func (s *Service) Reject(
	ctx context.Context, key api.KeyName, id api.RunID, rejection api.Rejection,
) (api.Action, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return api.Action{}, err
	}
	if rejection.Approver == "" || rejection.Action == "" {
		return api.Action{}, api.Invalidf("a rejection needs the action, and as approver the person who rejects it")
	}
	if err := policy.CheckApprover(rejection.Approver, policy.Trusted); err != nil {
		return api.Action{}, api.Invalidf("%v", err)
	}
	reason, err := freezes.ParseReason(rejection.Reason)
	if err != nil {
		return api.Action{}, err
	}
	callers := s.newCallerCheck(ctx, run, key)
	err = callers.admit(ctx, rejection.Approver, rejection.Roles, rights.Approve, run.Record(api.KindApproval))
	if err != nil {
		return api.Action{}, err
	}
	unlock, err := s.Store.LockActions(ctx, s.Config.For(ctx).Limits.QueueTimeout, run)
	if err != nil {
		return api.Action{}, err
	}
	defer unlock()
	var action store.Action
	_, err = s.change(ctx, id, key, func(tx *store.Tx, _ *store.Run, record *api.Record) error {
		action, err = s.actionOf(ctx, tx, rejection.Action, record)
		switch {
		case err != nil || action.State == api.ActionRejected:
			return err
		case action.State == api.ActionUsed:
			return api.Invalidf("%s has been approved and sent to GitHub, so it cannot be rejected", action.ID)
		}
		action.State = api.ActionRejected
		action.Approver = rejection.Approver
		action.Reason = s.Secrets.Redact(ctx, reason)
		if action.IsTried {
			action.Reason += " (but it was approved and sent before, so GitHub may have made all or part of it)"
		}
		record.Kind = api.KindApproval
		record.Action = "rejected"
		record.Sender = rejection.Approver
		record.SenderName = rejection.Name
		record.Reason += "; " + action.Reason
		return tx.SaveAction(action)
	})
	return action.Action, err
}
