package gateway

// This file has the writes that park. Each is stored as an action, which a person approves or rejects.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// maxParked bounds how many of a run's writes wait for an approval.
const maxParked = 100

// lockActions keeps a sandbox that repeats a write from parking it anew while an approval is making it.
func (c *call) lockActions(ctx context.Context) (unlock func(), err error) {
	return c.Store.LockActions(ctx, c.Config.For(ctx).Limits.QueueTimeout, c.run)
}

// writeParking answers a write that parks, by how far its action has come.
func (c *call) writeParking(ctx context.Context, p *plan) (result, error) {
	unlock, err := c.lockActions(ctx)
	if err != nil {
		return result{}, err
	}
	defer unlock()
	action, err := c.Store.LatestAction(ctx, c.run, p.changes)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return result{}, err
	}
	isOvertaken, err := c.isOvertaken(ctx, action)
	if err != nil {
		return result{}, err
	}
	switch {
	case isOvertaken:
	case action.Answer != nil:
		return c.answerAgain(ctx, action)
	case action.State == api.ActionApproved && action.Run == c.run.ID:
		p.action = action
		return c.makeApproved(ctx, p)
	case action.State == api.ActionParked || action.State == api.ActionApproved:
		return result{}, c.auditRefusal(ctx, p, approvalRequired(action))
	case action.State == api.ActionRejected:
		return result{}, c.auditRefusal(ctx, p, rejected(action))
	}
	return result{}, c.park(ctx, p)
}

// isOvertaken reports whether an action waits, and the run has since asked to set the same thing otherwise.
func (c *call) isOvertaken(ctx context.Context, action store.Action) (bool, error) {
	if action.State != api.ActionParked {
		return false, nil
	}
	all, err := c.Store.ActionsOf(ctx, action.Run)
	place := slices.IndexFunc(all, func(other api.Action) bool { return other.ID == action.ID })
	for _, later := range all[place+1:] {
		for _, change := range later.Changes {
			if later.State != api.ActionRejected && slices.ContainsFunc(action.Changes, setsWhat(change)) {
				return true, err
			}
		}
	}
	return false, err
}

// setsWhat returns a function that reports whether another change sets a state which this one sets too.
func setsWhat(a api.Change) func(api.Change) bool {
	overlap := func(x, y []string) bool {
		return slices.ContainsFunc(x, func(name string) bool { return slices.Contains(y, name) })
	}
	setsOpenness := func(change api.Change) bool { return operations[change.Operation].body.State != "" }
	return func(b api.Change) bool {
		areStates := listingOf[a.Operation] == "" && listingOf[b.Operation] == ""
		isSameComment := a.IssueComment == b.IssueComment && a.ReviewComment == b.ReviewComment
		isSameItem := a.Number == b.Number && isSameComment && a.Thread == b.Thread
		setTitle := a.Title != nil && b.Title != nil
		setBody := a.Body != nil && b.Body != nil
		setOpenness := setsOpenness(a) && setsOpenness(b)
		replacesAll := slices.ContainsFunc([]api.Operation{a.Operation, b.Operation}, func(op api.Operation) bool {
			return op == api.SetLabels || op == api.SetAssignees
		})
		setName := replacesAll || overlap(a.Labels, b.Labels) || overlap(a.Users, b.Users)
		return areStates && isSameItem && (setTitle || setBody || setOpenness || setName || a.Thread != "")
	}
}

func approvalRequired(action store.Action) *api.Error {
	return api.Errorf(http.StatusForbidden, api.ApprovalRequired,
		"this waits for a person as action %s of run %s, and is made as soon as they approve; "+
			"go on without it. To learn what came of it, send this one write again", action.ID, action.Run)
}

func rejected(action store.Action) error {
	return api.Deniedf("a person has rejected this, as action %s, and says: %s", action.ID, action.Reason)
}

// park returns the refusal. A new action is recorded even past the run's share of the log.
func (c *call) park(ctx context.Context, p *plan) error {
	action := store.Action{Action: api.Action{
		ID:      api.ActionID("act_" + strings.ToLower(rand.Text()[:16])),
		Run:     c.run.ID,
		State:   api.ActionParked,
		Changes: p.changes,
	}}
	err := c.Store.Update(ctx, func(tx *store.Tx) error {
		waiting, err := tx.CountParked(c.run.ID)
		if err != nil {
			return err
		}
		if waiting >= maxParked {
			return api.Errorf(http.StatusTooManyRequests, policy.LimitExceeded,
				"%d writes of this run wait for an approval; ask the bot to have one approved, or for a new run", waiting)
		}
		action.AskedAt = tx.Now.UTC()
		if err := tx.SaveAction(action); err != nil {
			return err
		}
		record := c.refusalRecord(p, approvalRequired(action))
		record.ActionID = action.ID
		_, err = tx.Append(record)
		return err
	})
	if api.CodeOf(err) == policy.LimitExceeded {
		return c.auditRefusal(ctx, p, err)
	}
	return cmp.Or(err, error(approvalRequired(action)))
}

// answerAgain gives a sandbox the answer to the write that an approval has made. That of a write which
// sets a state is given only once, since the state may change, and the sandbox then want it set again.
func (c *call) answerAgain(ctx context.Context, action store.Action) (result, error) {
	done := result{status: action.Answer.Status}
	if err := c.decode(bytes.NewReader(action.Answer.Body), &done.body); err != nil {
		return result{}, err
	}
	if listingOf[action.Changes[0].Operation] != "" {
		return done, nil
	}
	action.Answer = nil
	return done, c.saveAction(ctx, action)
}

// forgetAnswers drops the answers to the run's approved writes whose state a change may have replaced.
func (c *call) forgetAnswers(ctx context.Context, change api.Change) {
	actions, err := c.Store.AnsweredActions(ctx, c.run.ID)
	for _, action := range actions {
		if slices.ContainsFunc(action.Changes, setsWhat(change)) {
			action.Answer = nil
			err = errors.Join(err, c.saveAction(ctx, action))
		}
	}
	if err != nil {
		c.Log.ErrorContext(ctx, "could not drop the answer to an earlier write", "error", err)
	}
}

func (c *call) saveAction(ctx context.Context, action store.Action) error {
	return c.Store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error { return tx.SaveAction(action) })
}

// makeApproved refuses if the approver may approve no more. Someone else can then approve it.
func (c *call) makeApproved(ctx context.Context, p *plan) (result, error) {
	if err := c.Runs.Rights.CheckApprover(ctx, c.run, p.action.Approver, time.Now()); err != nil {
		return result{}, c.auditRefusal(ctx, p, err)
	}
	done, err := c.carryOut(ctx, p)
	if err == nil && listingOf[p.action.Changes[0].Operation] != "" {
		c.keepAnswer(ctx, p.action, done)
	}
	return done, err
}

// keepAnswer stores what a sandbox gets when it repeats an approved write.
func (c *call) keepAnswer(ctx context.Context, action store.Action, done result) {
	body, err := json.Marshal(c.cleaner(ctx, c.ownRepo()).clean("", done.body)) // no credential of GitHub's is stored
	if err == nil {
		action.Answer = &store.Answer{Status: done.status, Body: body}
		err = c.saveAction(ctx, action)
	}
	if err != nil { // The write was made, so this is a success all the same.
		c.Log.ErrorContext(ctx, "could not store the answer to an approved write", "action", action.ID, "error", err)
	}
}

// noteProgress stores how far an approved write has come. The approval is spent only once the write's
// fate is known. Until then, as after a kill, another approval makes the changes that are left.
func (c *call) noteProgress(ctx context.Context, p *plan, outcome api.Outcome, reason string, isRefused bool) {
	isKnown := outcome == api.Applied || isRefused
	if p.action.ID == "" || !isKnown {
		return
	}
	if outcome == api.Applied {
		p.action.Made++
	}
	if isRefused || p.action.Made == len(p.action.Changes) {
		p.action.State = api.ActionUsed
		p.action.Outcome = outcome
		p.action.OutcomeReason = reason
	}
	if err := c.saveAction(ctx, p.action); err != nil {
		c.Log.ErrorContext(ctx, "could not store what came of an approval", "action", p.action.ID, "error", err)
	}
}

// MakeApproved makes the write of an action that has just been approved, whether or not its run is live, and
// says what came of it, also if an earlier call has made it.
func (g *Gateway) MakeApproved(ctx context.Context, id api.RunID, action api.ActionID) (api.Outcome, string) {
	c := &call{Gateway: g, byApprover: true, memory: g.answers.For(quota.OwnerOf(ctx))}
	defer c.memory.Release()
	done, err := c.makeForApprover(ctx, id, action)
	if err == nil && done.status == 0 {
		made, _ := g.Store.Action(ctx, id, action) // without it, the outcome is left out
		return made.Outcome, made.OutcomeReason
	}
	return outcomeOf(done, err)
}

func (c *call) makeForApprover(ctx context.Context, id api.RunID, actionID api.ActionID) (_ result, err error) {
	c.run, err = c.Runs.Find(ctx, id)
	if err != nil {
		return result{}, &githubapp.UnsentError{Cause: err}
	}
	c.owner = c.run
	tokenOwner, err := c.Runs.Find(ctx, c.run.TokenOwner())
	if err != nil {
		return result{}, &githubapp.UnsentError{Cause: err}
	}
	c.tokenSalt = tokenOwner.TokenSalt
	unlock, err := c.lockActions(ctx)
	if err != nil {
		return result{}, &githubapp.UnsentError{Cause: err}
	}
	defer unlock()
	p, err := c.planOf(ctx, actionID)
	if err != nil {
		return result{}, &githubapp.UnsentError{Cause: err}
	}
	if p.action.State != api.ActionApproved {
		return result{}, nil
	}
	done, err := c.carryOut(ctx, p)
	if err == nil {
		c.keepAnswer(ctx, p.action, done)
	}
	return done, err
}

// planOf holds a stored action to the rules as they are now.
func (c *call) planOf(ctx context.Context, id api.ActionID) (*plan, error) {
	action, err := c.Store.Action(ctx, c.run.ID, id)
	p := &plan{action: action, changes: action.Changes}
	if err != nil || action.State != api.ActionApproved {
		return p, err
	}
	if err := c.checkWritable(ctx, c.run.Repository()); err != nil {
		return nil, err
	}
	if number := p.changes[0].Number; number != 0 {
		p.subject, err = c.lookUpSubject(ctx, number)
		if err != nil {
			return nil, err
		}
	}
	if err := c.checkTexts(ctx, p, p.changes); err != nil {
		return nil, err
	}
	return p, c.decide(ctx, p)
}
