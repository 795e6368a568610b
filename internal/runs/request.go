package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// readRequest checks the request, and fills in as much of the run as it can.
// Of upstream it asks only the repository's id.
func (c *creation) readRequest(ctx context.Context) error {
	request := c.request
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	c.run = &store.Run{TokenSalt: rand.Text(), RequestHash: sha256.Sum256(encoded)}
	c.run.ID = api.RunID("run_" + strings.ToLower(rand.Text()[:20]))
	c.run.TokenHash = firstToken(c.key, c.run.TokenSalt).hash()
	if request.IdempotencyKey != "" {
		c.run.IdempotencyKey = fmt.Sprintf("%q %s", c.key.Name, request.IdempotencyKey)
		if c.key.OIDC != nil { // many share such a key, and each has a token of their own
			c.run.IdempotencyKey = fmt.Sprintf("%x %s", sha256.Sum256([]byte(c.key.Token)), c.run.IdempotencyKey)
		}
	}
	name, err := policy.ParseRepoName(string(request.Repo))
	if err != nil {
		return api.Invalidf("%v", err)
	}
	if err := c.checkBranchNames(ctx); err != nil {
		return err
	}
	if err := readAccess(request, &c.run.Run); err != nil {
		return api.Invalidf("%v", err)
	}
	grants := api.Grants{
		Sources:      request.Sources,
		Carry:        request.Carry,
		Drop:         request.Drop,
		AllowPaths:   request.AllowPaths,
		AllowSecrets: request.AllowSecrets,
		ReadRepos:    request.ReadRepos,
		Admit:        request.Admit,
	}
	if err := addGrants(&c.run.Run, grants); err != nil {
		return err
	}
	if err := checkMetadata(request.Metadata); err != nil {
		return err
	}
	c.run.Metadata = c.service.Secrets.RedactMap(ctx, request.Metadata)
	c.ttl, err = lifetime(request.TTLSeconds, c.config.Limits.MaxRunTTL)
	if err != nil {
		return err
	}
	if err := c.readRequester(ctx); err != nil {
		return err
	}
	repo, err := c.findRepo(ctx, name)
	if err != nil {
		return err
	}
	c.run.Repo = repo.Name
	c.run.RepoID = repo.ID
	c.callers = c.service.newCallerCheck(ctx, c.run, c.key.Name)
	return nil
}

func (c *creation) findRepo(ctx context.Context, name policy.RepoName) (policy.Repo, error) {
	if c.byPush {
		return c.parent.Repository(), nil // its name may have passed to another since
	}
	return c.service.Repos.Find(ctx, name)
}

// checkMetadata bounds what is read with the run, for each request.
func checkMetadata(metadata map[string]string) error {
	const maxBytes = 4096
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value) + 1
	}
	if size > maxBytes {
		return api.Invalidf("metadata has %d bytes, and may have %d", size, maxBytes)
	}
	return nil
}

// readAccess fills in what the run may write and read.
func readAccess(request api.CreateRun, run *api.Run) (err error) {
	run.Access = cmp.Or(request.Access, api.Write)
	if run.Access != api.Write && run.Access != api.Read {
		return fmt.Errorf("access is write or read, not %.40q", request.Access)
	}
	if request.BranchPrefix != "" {
		if request.Branch != "" || run.Access != api.Write {
			return errors.New("branch_prefix is for a write run, in place of branch")
		}
		if _, err := policy.ParseNewBranch(string(request.BranchPrefix) + "x"); err != nil {
			return fmt.Errorf("no branch can start with this branch_prefix: %w", err)
		}
		run.BranchPrefix = request.BranchPrefix
	} else if request.Branch != "" || run.Access == api.Write {
		run.Branch, err = policy.ParseBranch(string(request.Branch))
		if err != nil {
			return err
		}
	}
	if request.Base != "" {
		run.Base, err = policy.ParseBranch(string(request.Base))
		if err != nil {
			return err
		}
	}
	if request.Issue < 0 {
		return fmt.Errorf("issue is the number of an issue, not %d", request.Issue)
	}
	run.Issue = request.Issue
	return nil
}

// firstEvent stands for whoever asks for a run that has no parent.
func (c *creation) firstEvent() api.Event {
	if len(c.request.Events) > 0 {
		return c.request.Events[0]
	}
	return api.Event{Sender: c.request.Requester, Name: c.request.RequesterName, Roles: c.request.RequesterRoles}
}

// readRequester decides whom the run is for, from what the bot says alone.
func (c *creation) readRequester(ctx context.Context) error {
	request := c.request
	for _, event := range request.Events {
		if err := checkEvent(event); err != nil {
			return err
		}
	}
	if request.Parent != "" {
		return c.inheritRequester(ctx)
	}
	first := c.firstEvent()
	c.run.Roles = append([]string{}, first.Roles...)
	switch {
	case request.ShareToken:
		return api.Invalidf("share_token needs a parent, whose token is to reach the run")
	case first.Sender == "":
		return api.Invalidf("give a requester, such as slack:U123, or events, or a parent")
	case request.Requester != "" && request.Requester != first.Sender:
		return api.Invalidf("the first event's sender, %s, is the requester; leave requester out", first.Sender)
	}
	asked, err := policy.ParseClass(string(request.Class))
	if err != nil {
		return api.Invalidf("%v", err)
	}
	run := c.run
	run.Class, err = policy.ClassFor(first.Sender, asked)
	if err != nil {
		return api.Invalidf("%v", err)
	}
	run.Requester, run.TriggeredBy = run.Class.Requester(first.Sender)
	if run.TriggeredBy == "" {
		run.RequesterName = cmp.Or(first.Name, request.RequesterName)
	}
	return checkName(run.RequesterName)
}

func (c *creation) inheritRequester(ctx context.Context) error {
	request := c.request
	parent, err := c.service.Find(ctx, request.Parent)
	if api.CodeOf(err) == api.NotFound {
		return api.Invalidf("the parent, %.80q, is no run", request.Parent)
	}
	if err != nil {
		return err
	}
	otherRequester := request.Requester != "" && request.Requester != parent.Requester
	otherClass := request.Class != "" && request.Class != parent.Class
	if otherRequester || otherClass {
		return api.Invalidf("a child run takes its parent's requester and class, %s and %s; leave both out",
			parent.Requester, parent.Class)
	}
	c.parent = parent
	c.run.Parent = parent.ID
	c.run.Class = parent.Class
	c.run.Steerers = slices.Clone(parent.Steerers)
	c.run.Requester = parent.Requester
	c.run.RequesterName = parent.RequesterName
	c.run.TriggeredBy = parent.TriggeredBy
	c.run.ShareToken = request.ShareToken
	c.run.Roles = append([]string{}, parent.Roles...)
	if request.RequesterRoles != nil {
		c.run.Roles = request.RequesterRoles
	}
	if request.ShareToken && c.run.Access == api.Write && parent.Access != api.Write {
		return api.Invalidf("the parent only reads, so its env has no identity for a write run that shares its token")
	}
	if c.byPush {
		c.inheritGrants()
	}
	return nil
}

// inheritGrants gives a child that a push makes all that its parent was granted.
func (c *creation) inheritGrants() {
	c.run.MadeByPush = true
	c.run.ReadRepos = c.parent.ReadRepos
	c.run.Sources = c.parent.Sources
	c.run.Carry = c.parent.Carry
	c.run.Drop = c.parent.Drop
	c.run.AllowPaths = c.parent.AllowPaths
	c.run.AllowSecrets = c.parent.AllowSecrets
	c.run.Metadata = c.parent.Metadata
}

// authorize refuses the run unless its first sender may ask. Later senders lend
// no rights, and those who are refused are left out.
func (c *creation) authorize(ctx context.Context) error {
	if err := c.admitAsker(ctx); err != nil {
		return err
	}
	events, err := c.callers.allowedEvents(ctx, c.request.Events)
	if err != nil {
		return err
	}
	for _, event := range events {
		if err := addSteerer(c.run, event); err != nil {
			return err
		}
	}
	c.prompt, err = c.callers.render(ctx, events)
	return err
}

// refusalRecord starts the record of a run that never comes to exist.
func (c *creation) refusalRecord() api.Record {
	record := c.run.Record(api.KindRun)
	record.Run = ""
	return record
}

// checkRights refuses a run that is frozen, or that its requester may not have, and audits that.
func (c *creation) checkRights(ctx context.Context) error {
	asker, _ := rights.Asker(c.run)
	return c.callers.audit(ctx, c.refusalRecord(), asker, c.service.Rights.CheckRun(ctx, c.run))
}
