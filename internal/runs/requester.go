package runs

import (
	"cmp"
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// first returns whoever asks for a run that has no parent.
func (c *creation) first() api.Event {
	if len(c.request.Events) > 0 {
		return c.request.Events[0]
	}
	return api.Event{Sender: c.request.Requester, Name: c.request.RequesterName, Roles: c.request.RequesterRoles}
}

// stampRequester decides whom the run is for, from what the bot says alone.
func (c *creation) stampRequester(ctx context.Context) (err error) {
	r, run, first := c.request, c.run, c.first()
	for _, event := range r.Events {
		if err := checkEvent(event); err != nil {
			return err
		}
	}
	if r.Parent != "" {
		return c.inherit(ctx)
	}
	switch {
	case first.Sender == "":
		return api.Invalidf("give a requester, such as slack:U123, or events, or a parent")
	case r.Requester != "" && r.Requester != first.Sender:
		return api.Invalidf("the first event's sender, %s, is the requester; leave requester out", first.Sender)
	}
	if run.Class, err = policy.ParseClass(string(r.Class)); err == nil {
		run.Class, err = policy.ClassFor(first.Sender, run.Class)
	}
	if err != nil {
		return api.Invalidf("%v", err)
	}
	if run.Requester, run.TriggeredBy = run.Class.Requester(first.Sender); run.TriggeredBy == "" {
		run.RequesterName = cmp.Or(first.Name, r.RequesterName)
	}
	return checkName(run.RequesterName)
}

func (c *creation) inherit(ctx context.Context) (err error) {
	r, run := c.request, c.run
	if c.parent, err = c.Find(ctx, r.Parent); api.CodeOf(err) == api.NotFound {
		return api.Invalidf("the parent, %.80q, is no run", r.Parent)
	} else if err != nil {
		return err
	}
	if cmp.Or(r.Requester, c.parent.Requester) != c.parent.Requester || cmp.Or(r.Class, c.parent.Class) != c.parent.Class {
		return api.Invalidf("a child run takes its parent's requester and class, %s and %s; leave both out", c.parent.Requester, c.parent.Class)
	}
	run.Parent, run.Class, run.Steerers = c.parent.ID, c.parent.Class, slices.Clone(c.parent.Steerers)
	run.Requester, run.RequesterName, run.TriggeredBy = c.parent.Requester, c.parent.RequesterName, c.parent.TriggeredBy
	return nil
}

// admit refuses the run unless its first sender may ask. Later senders lend no
// rights, and those who are refused are left out.
func (c *creation) admit(ctx context.Context) error {
	asker := policy.Caller{Principal: c.first().Sender, Roles: c.first().Roles}
	if c.parent != nil {
		asker = policy.Caller{Principal: cmp.Or(c.parent.TriggeredBy, c.parent.Requester), Roles: c.request.RequesterRoles}
	}
	// A parent's admission stands, but a permission on one repository says nothing of another.
	inherited := c.parent != nil && (c.parent.RepoID == c.run.RepoID || !c.Config.Callers.NeedsPermission(asker))
	if !inherited && !c.callers.admits(ctx, asker.Principal, asker.Roles) {
		return c.callers.refuse(ctx, api.Record{
			Kind: api.KindRun, Requester: c.run.Requester, Repo: c.run.Repo, RepoID: c.run.RepoID, Branch: c.run.Branch,
		}, asker.Principal)
	}
	events := c.callers.admitted(ctx, c.request.Events)
	for _, event := range events {
		if err := addSteerer(c.run, event); err != nil {
			return err
		}
	}
	c.prompt = c.callers.render(ctx, events)
	return nil
}
