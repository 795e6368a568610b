package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// record starts a write's audit record.
func (c *call) record(p *plan, op api.Operation, reason string) api.Record {
	record := c.run.Record(api.KindAPI)
	record.Action = string(op)
	record.Reason = reason
	record.Content = p.found
	record.ActionID = p.action.ID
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

// storeVerdict stores a pending record for each change.
func (c *call) storeVerdict(ctx context.Context, p *plan) (records []api.Seq, err error) {
	err = c.Store.Update(ctx, func(tx *store.Tx) error {
		if p.action.ID != "" {
			p.action.IsTried = true
			if err := tx.SaveAction(p.action); err != nil {
				return err
			}
		}
		appendRecord := tx.AppendPending
		if c.byApprover {
			appendRecord = tx.AppendApproved
		}
		for _, change := range p.changes {
			record := c.record(p, change.Operation, change.Summary())
			record.Verdict = policy.Accepted
			record.Digest = c.digestOf(change)
			if p.action.ID != "" {
				record.Sender = p.action.Approver
				record.Reason += fmt.Sprintf(", approved as %s", p.action.ID)
			}
			seq, err := appendRecord(c.run, record)
			if err != nil {
				return err
			}
			records = append(records, seq)
		}
		return nil
	})
	if api.CodeOf(err) == api.APIDenied || api.CodeOf(err) == policy.LimitExceeded {
		return nil, c.auditRefusal(ctx, p, err)
	}
	return records, err
}
