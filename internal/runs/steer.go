package runs

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// admission applies the callers' lists for one request.
type admission struct {
	*Service
	repo        policy.Repo
	key         api.KeyName
	permissions map[policy.Principal]string
	failures    map[policy.Principal]error
	leftOut     []policy.Principal
}

func (s *Service) admission(repo policy.Repo, key api.KeyName) *admission {
	return &admission{Service: s, repo: repo, key: key, permissions: map[policy.Principal]string{}, failures: map[policy.Principal]error{}}
}

// admits asks GitHub only if nothing else admits the sender. No answer is a no.
func (a *admission) admits(ctx context.Context, sender policy.Principal, roles []string) bool {
	caller := policy.Caller{Principal: sender, Roles: roles}
	if _, asked := a.permissions[sender]; !asked && a.Config.Callers.NeedsPermission(caller) {
		if id, err := strconv.ParseInt(sender.ID(), 10, 64); err == nil {
			a.permissions[sender], a.failures[sender] = a.App.Role(ctx, a.repo, policy.UserID(id))
		}
	}
	if a.failures[sender] == nil {
		caller.Permission = a.permissions[sender]
	}
	return a.Config.Callers.Admits(caller)
}

// admitted returns the events whose senders may ask, and notes the others.
func (a *admission) admitted(ctx context.Context, events []api.Event) []api.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e api.Event) bool {
		refused := !a.admits(ctx, e.Sender, e.Roles)
		if refused && !slices.Contains(a.leftOut, e.Sender) {
			a.leftOut = append(a.leftOut, e.Sender)
		}
		return refused
	})
}

func (a *admission) render(ctx context.Context, events []api.Event) string {
	return a.Config.Callers.Render(events, func(sender policy.Principal, roles []string) bool { return a.admits(ctx, sender, roles) })
}

func (a *admission) refusal(record api.Record, sender policy.Principal) api.Record {
	record.Key, record.Sender, record.Action = a.key, sender, "refused"
	record.Verdict, record.Code = policy.Refused, api.CallerRefused
	record.Reason = fmt.Sprintf("%s is not among the callers allowed on %s", sender, sender.Surface())
	if err := a.failures[sender]; err != nil {
		record.Reason = fmt.Sprintf("GitHub did not say what %s may do in %s, which counts as a no: %v", sender, a.repo.Name, err)
	}
	return record
}

// refuse audits a refusal and returns it as an error.
func (a *admission) refuse(ctx context.Context, about api.Record, sender policy.Principal) error {
	record := a.refusal(about, sender)
	if _, err := a.Store.Append(ctx, record); err != nil {
		return err
	}
	return api.Errorf(http.StatusForbidden, record.Code, "%s", record.Reason)
}

func (a *admission) auditRefusals(tx *store.Tx, run *store.Run) error {
	for _, sender := range a.leftOut {
		if _, err := tx.Append(a.refusal(judge.Record(api.KindEvent, run), sender)); err != nil {
			return err
		}
	}
	return nil
}

// Names and steerers go into every record of a run, so both are bounded.
const (
	longestName  = 256
	mostSteerers = 200
)

func checkName(name string) error {
	if len(name) > longestName {
		return api.Invalidf("the name %.40q... is over %d bytes", name, longestName)
	}
	return nil
}

func checkEvent(event api.Event) error {
	if event.Sender == "" || slices.ContainsFunc(event.Quoted, func(q policy.Quote) bool { return q.Sender == "" }) {
		return api.Invalidf("each event and each quote needs a sender, such as slack:U123")
	}
	return checkName(event.Name)
}

func addSteerer(run *store.Run, event api.Event) error {
	known := event.Sender == run.Requester || event.Sender == run.TriggeredBy ||
		slices.ContainsFunc(run.Steerers, func(p policy.Person) bool { return p.Principal == event.Sender })
	switch {
	case known:
	case len(run.Steerers) == mostSteerers:
		return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded, "a run can have %d steerers at most", mostSteerers)
	default:
		run.Steerers = append(run.Steerers, policy.Person{Principal: event.Sender, Name: event.Name})
	}
	return nil
}

// Steer admits a message to a live run. The sender is stored; the text is not.
func (s *Service) Steer(ctx context.Context, key api.KeyName, id api.RunID, event api.Event) (api.Steer, error) {
	run, err := s.Find(ctx, id)
	if err == nil {
		err = checkEvent(event)
	}
	if err != nil {
		return api.Steer{}, err
	}
	callers := s.admission(run.Repository(), key)
	if !callers.admits(ctx, event.Sender, event.Roles) {
		return api.Steer{}, callers.refuse(ctx, judge.Record(api.KindEvent, run), event.Sender)
	}
	_, err = s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if ended := CheckLive(run, tx.Now); ended != nil {
			return ended
		}
		record.Kind, record.Action, record.Verdict, record.Sender = api.KindEvent, "steered", policy.Accepted, event.Sender
		return addSteerer(run, event)
	})
	if err != nil {
		return api.Steer{}, err
	}
	return api.Steer{Prompt: callers.render(ctx, []api.Event{event})}, nil
}

// Approve records that a person lets one tip of the run's branch ship.
func (s *Service) Approve(ctx context.Context, key api.KeyName, id api.RunID, approval api.Approval) (api.Approval, error) {
	run, err := s.FindWriter(ctx, id)
	switch {
	case err != nil:
		return approval, err
	case approval.Approver == "" || approval.Tip.IsZero():
		return approval, api.Invalidf("an approval needs an approver, and the tip that they saw")
	}
	if err := policy.CheckApprover(approval.Approver, approval.Class); err != nil {
		return approval, api.Invalidf("%v", err)
	}
	if callers := s.admission(run.Repository(), key); !callers.admits(ctx, approval.Approver, approval.Roles) {
		return approval, callers.refuse(ctx, judge.Record(api.KindApproval, run), approval.Approver)
	}
	_, err = s.change(ctx, id, key, func(tx *store.Tx, _ *store.Run, record *api.Record) error {
		record.Kind, record.Action, record.Verdict = api.KindApproval, "approved", policy.Accepted
		record.Sender, record.Commits = approval.Approver, append(record.Commits, approval.Tip)
		return tx.SetApproval(id, approval)
	})
	return approval, err
}
