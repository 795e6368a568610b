package runs

import (
	"context"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Names and steerers go into every record of a run, so both are bounded.
const (
	maxNameBytes = 256
	maxSteerers  = 200
)

func checkName(name string) error {
	if len(name) > maxNameBytes {
		return api.Invalidf("the name %.40q... is over %d bytes", name, maxNameBytes)
	}
	return nil
}

func checkEvent(event api.Event) error {
	lacksSender := func(quote policy.Quote) bool { return quote.Sender == "" }
	if event.Sender == "" || slices.ContainsFunc(event.Quoted, lacksSender) {
		return api.Invalidf("each event and each quote needs a sender, such as slack:U123")
	}
	return checkName(event.Name)
}

func addSteerer(run *store.Run, event api.Event) error {
	isSender := func(person policy.Person) bool { return person.Principal == event.Sender }
	if event.Sender == run.Requester || event.Sender == run.TriggeredBy || slices.ContainsFunc(run.Steerers, isSender) {
		return nil
	}
	if len(run.Steerers) == maxSteerers {
		return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
			"a run can have %d steerers at most", maxSteerers)
	}
	run.Steerers = append(run.Steerers, policy.Person{Principal: event.Sender, Name: event.Name})
	return nil
}

// Steer lets a message through to a live run. The sender is stored; the text is not.
func (s *Service) Steer(ctx context.Context, key api.KeyName, id api.RunID, event api.Event) (api.Steer, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return api.Steer{}, err
	}
	if err := checkEvent(event); err != nil {
		return api.Steer{}, err
	}
	callers := s.newCallerCheck(ctx, run, key)
	if err := callers.admit(ctx, event.Sender, event.Roles, rights.Steer, run.Record(api.KindEvent)); err != nil {
		return api.Steer{}, err
	}
	prompt, err := callers.render(ctx, []api.Event{event})
	if err != nil {
		return api.Steer{}, err
	}
	_, err = s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if err := run.CheckLive(tx.Now); err != nil {
			return err
		}
		record.Kind = api.KindEvent
		record.Action = "steered"
		record.Verdict = policy.Accepted
		record.Sender = event.Sender
		if err := addSteerer(run, event); err != nil {
			return err
		}
		return changeChildren(tx, run, func(child *store.Run) error { return addSteerer(child, event) })
	})
	if err != nil {
		return api.Steer{}, err
	}
	return api.Steer{Prompt: prompt}, nil
}

// Approve records that a person lets one tip of the run's branch ship, or one parked write pass.
func (s *Service) Approve(
	ctx context.Context, key api.KeyName, id api.RunID, approval api.Approval,
) (api.Approval, error) {
	find := s.FindWriter
	if approval.Action != "" {
		find = s.Find // a run with a branch prefix has no tip, but its writes can park
	}
	run, err := find(ctx, id)
	if err != nil {
		return approval, err
	}
	if approval.Approver == "" || approval.Tip.IsZero() == (approval.Action == "") {
		return approval, api.Invalidf("an approval needs an approver, and either the tip or the action that they saw")
	}
	if err := policy.CheckApprover(approval.Approver, approval.Class); err != nil {
		return approval, api.Invalidf("%v", err)
	}
	callers := s.newCallerCheck(ctx, run, key)
	err = callers.admit(ctx, approval.Approver, approval.Roles, rights.Approve, run.Record(api.KindApproval))
	if err != nil {
		return approval, err
	}
	if asker, _ := rights.Asker(run); asker != approval.Approver {
		if err := s.AdmitAskerAnew(ctx, key, run, api.KindApproval); err != nil {
			return approval, err
		}
	}
	_, err = s.change(ctx, id, key, func(tx *store.Tx, _ *store.Run, record *api.Record) error {
		record.Kind = api.KindApproval
		record.Action = "approved"
		record.Verdict = policy.Accepted
		record.Sender = approval.Approver
		record.SenderName = approval.Name
		if approval.Action != "" {
			return s.approveAction(ctx, tx, approval, record)
		}
		record.Commits = []oid.ID{approval.Tip}
		return tx.SetApproval(id, approval)
	})
	return approval, err
}
