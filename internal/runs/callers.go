package runs

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// callerCheck applies the config's callers to the senders of one request.
type callerCheck struct {
	service *Service
	callers policy.Callers
	repo    policy.Repo
	key     api.KeyName

	permissions map[policy.Principal]permission
	leftOut     []policy.Principal
}

// permission is GitHub's answer to what a sender may do in the repository.
type permission struct {
	role string
	err  error
}

func (s *Service) newCallerCheck(ctx context.Context, repo policy.Repo, key api.KeyName) *callerCheck {
	return &callerCheck{
		service:     s,
		callers:     s.Config.For(ctx).Callers,
		repo:        repo,
		key:         key,
		permissions: map[policy.Principal]permission{},
	}
}

// allows asks GitHub only if nothing else allows the sender. No answer is a no.
func (c *callerCheck) allows(ctx context.Context, sender policy.Principal, roles []string) bool {
	caller := policy.Caller{Principal: sender, Roles: roles}
	answer, asked := c.permissions[sender]
	if !asked && c.callers.NeedsPermission(caller) {
		answer = c.askGitHub(ctx, sender)
		c.permissions[sender] = answer
	}
	if answer.err == nil {
		caller.Permission = answer.role
	}
	return c.callers.Admits(caller)
}

func (c *callerCheck) askGitHub(ctx context.Context, sender policy.Principal) permission {
	id, err := strconv.ParseInt(sender.ID(), 10, 64)
	if err != nil {
		return permission{} // it names no GitHub account
	}
	role, err := c.service.App.Role(ctx, c.repo, policy.UserID(id))
	return permission{role, err}
}

// allowedEvents returns the events whose senders may ask, and notes the others as left out.
func (c *callerCheck) allowedEvents(ctx context.Context, events []api.Event) []api.Event {
	var allowed []api.Event
	for _, event := range events {
		if c.allows(ctx, event.Sender, event.Roles) {
			allowed = append(allowed, event)
		} else if !slices.Contains(c.leftOut, event.Sender) {
			c.leftOut = append(c.leftOut, event.Sender)
		}
	}
	return allowed
}

func (c *callerCheck) render(ctx context.Context, events []api.Event) string {
	allows := func(sender policy.Principal, roles []string) bool { return c.allows(ctx, sender, roles) }
	return c.callers.Render(events, allows)
}

// refusal makes a record say that the sender was refused.
func (c *callerCheck) refusal(record api.Record, sender policy.Principal) api.Record {
	record.Key = c.key
	record.Sender = sender
	record.Action = "refused"
	record.Verdict = policy.Refused
	record.Code = api.CallerRefused
	record.Reason = fmt.Sprintf("%s is not among the callers allowed on %s", sender, sender.Surface())
	if err := c.permissions[sender].err; err != nil {
		record.Reason = fmt.Sprintf("GitHub did not say what %s may do in %s, which counts as a no: %v",
			sender, c.repo.Name, err)
	}
	return record
}

// refuse audits a refusal and returns it as an error.
func (c *callerCheck) refuse(ctx context.Context, about api.Record, sender policy.Principal) error {
	record := c.refusal(about, sender)
	if _, err := c.service.Store.Append(ctx, record); err != nil {
		return err
	}
	return api.Errorf(http.StatusForbidden, record.Code, "%s", record.Reason)
}

func (c *callerCheck) auditLeftOut(tx *store.Tx, run *store.Run) error {
	for _, sender := range c.leftOut {
		if _, err := tx.Append(c.refusal(run.Record(api.KindEvent), sender)); err != nil {
			return err
		}
	}
	return nil
}
