package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// maxParked bounds how many of a run's writes wait for an approval.
const maxParked = 100

// record starts a write's audit record.
func (c *call) record(p *plan, op api.Operation, reason string) api.Record {
	record := c.run.Record(api.KindAPI)
	record.Action = string(op)
	record.Reason = reason
	record.Content = p.found
	return record
}

func (c *call) refusalRecord(p *plan, refusal *api.Error) api.Record {
	reason := refusal.Message
	if len(p.changes) > 0 {
		reason += " (" + api.Summarize(p.changes) + ")"
	}
	record := c.record(p, p.operation, reason)
	record.Verdict = policy.Refused
	record.Outcome = api.NotForwarded
	record.Code = refusal.Code
	return record
}

// auditRefusal stores the refusal, or past the run's share of the log counts it, and returns it.
func (c *call) auditRefusal(ctx context.Context, p *plan, refusal error) error {
	record := c.refusalRecord(p, explain.ToSandbox(asAPIError(refusal)))
	return errors.Join(refusal, c.Store.AppendRefusal(ctx, c.owner, record))
}

// storeVerdict stores a pending record for each change, or parks the write. An approval is
// used up in the same transaction, so that two requests cannot both pass on it.
func (c *call) storeVerdict(ctx context.Context, p *plan) ([]api.Seq, error) {
	if err := c.checkApprover(ctx, p); err != nil {
		return nil, c.auditRefusal(ctx, p, err)
	}
	var records []api.Seq
	var action api.Action
	err := c.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if p.parks {
			action, err = c.useApproval(tx, p.changes)
		}
		if err != nil {
			return err
		}
		if action.State == api.ActionParked { // a new action is recorded even past the run's share of the log
			_, err = tx.Append(c.refusalRecord(p, approvalRequired(action)))
			return err
		}
		records, err = c.appendPending(tx, p, action)
		return err
	})
	switch {
	case err == nil && action.State == api.ActionParked:
		return nil, approvalRequired(action)
	case err == nil:
		p.approved = action
		return records, nil
	case api.CodeOf(err) == api.ApprovalRequired || api.CodeOf(err) == policy.LimitExceeded:
		return nil, c.auditRefusal(ctx, p, err)
	default:
		return nil, err
	}
}

// checkApprover refuses a write whose approver may approve no more. Someone else can then approve it.
func (c *call) checkApprover(ctx context.Context, p *plan) error {
	if !p.parks {
		return nil
	}
	var action api.Action
	err := c.Store.Update(ctx, func(tx *store.Tx) (err error) {
		action, err = tx.UnusedAction(c.run.ID, p.changes)
		return err
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if action.State != api.ActionApproved {
		return nil
	}
	return c.Runs.Rights.CheckApprover(ctx, c.run, action.Approver, time.Now())
}

// useApproval returns the action with these changes, which it has just used up or just parked.
// If one is waiting already, or there is no room for one, it changes nothing and refuses.
func (c *call) useApproval(tx *store.Tx, changes []api.Change) (api.Action, error) {
	action, err := tx.UnusedAction(c.run.ID, changes)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return c.park(tx, changes)
	case err != nil:
		return api.Action{}, err
	case action.State != api.ActionApproved:
		return api.Action{}, approvalRequired(action)
	}
	action.State = api.ActionUsed
	return action, tx.SaveAction(action)
}

// returnApproval is for a write of which GitHub has done nothing. The same write can then pass again.
func (c *call) returnApproval(ctx context.Context, p *plan) {
	if p.approved.ID == "" {
		return
	}
	action := p.approved
	action.State = api.ActionApproved
	if err := c.Store.Update(ctx, func(tx *store.Tx) error { return tx.SaveAction(action) }); err != nil {
		c.Log.ErrorContext(ctx, "could not give an approval back", "action", action.ID, "error", err)
	}
}

func (c *call) park(tx *store.Tx, changes []api.Change) (api.Action, error) {
	waiting, err := tx.CountParked(c.run.ID)
	if err != nil {
		return api.Action{}, err
	}
	if waiting >= maxParked {
		return api.Action{}, api.Errorf(http.StatusTooManyRequests, policy.LimitExceeded,
			"%d writes of this run wait for an approval; ask the bot to have one approved, or for a new run", waiting)
	}
	action := api.Action{
		ID:      api.ActionID("act_" + strings.ToLower(rand.Text()[:16])),
		Run:     c.run.ID,
		State:   api.ActionParked,
		Changes: changes,
		AskedAt: tx.Now.UTC(),
	}
	return action, tx.SaveAction(action)
}

func approvalRequired(action api.Action) *api.Error {
	return api.Errorf(http.StatusForbidden, api.ApprovalRequired,
		"this waits for a person as action %s of run %s; ask the bot to have it approved, "+
			"then send exactly the same again", action.ID, action.Run)
}

func (c *call) appendPending(tx *store.Tx, p *plan, approved api.Action) ([]api.Seq, error) {
	var records []api.Seq
	for _, change := range p.changes {
		record := c.record(p, change.Operation, change.Summary())
		record.Verdict = policy.Accepted
		if approved.ID != "" {
			record.Sender = approved.Approver
			record.Reason += fmt.Sprintf(", approved as %s", approved.ID)
		}
		seq, err := tx.AppendPending(c.run, record)
		if err != nil {
			return nil, err
		}
		records = append(records, seq)
	}
	return records, nil
}
