package runs

import (
	"context"
	"errors"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// Actions returns the writes of a run that needed an approval.
func (s *Service) Actions(ctx context.Context, id api.RunID) (api.ActionList, error) {
	if _, err := s.Find(ctx, id); err != nil {
		return api.ActionList{}, err
	}
	actions, err := s.Store.Actions(ctx, id)
	return api.ActionList{Actions: actions}, err
}

// approveAction lets a parked write pass once. Approving it again changes only the approver,
// so that a retried call cannot let it pass twice.
func (s *Service) approveAction(ctx context.Context, tx *store.Tx, approval api.Approval, record *api.Record) error {
	action, err := tx.Action(record.Run, approval.Action)
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(http.StatusNotFound, api.NotFound,
			"run %s has no action %.80q; GET /v1/runs/%[1]s/actions lists them", record.Run, approval.Action)
	}
	if err != nil {
		return err
	}
	record.Reason = string(action.ID) + ": " + s.Secrets.Redact(ctx, api.Summarize(action.Changes))
	if action.State == api.ActionUsed {
		return nil
	}
	action.State = api.ActionApproved
	action.Approver = approval.Approver
	return tx.SaveAction(action)
}
