package gateway

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/ship/pullrequest"
)

// decide denies the whole plan if it would deny one change, and parks the whole if it would park one.
func (c *call) decide(ctx context.Context, p *plan) error {
	for _, change := range p.changes {
		p.operation = change.Operation
		switch decideOperation(c.run.Class, change.Operation) {
		case proceed, askShipGate: // the gate is part of the door's pull request call
		case proceedOnOwn:
			if err := c.checkOwnThread(ctx, change.Number); err != nil {
				return err
			}
		case park:
			p.parks = true
		default:
			return c.deny(change.Operation, "")
		}
		if err := c.checkOwnPull(ctx, change); err != nil {
			return err
		}
		if err := c.checkTeams(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) checkOwnThread(ctx context.Context, number int) error {
	if number == c.run.Issue {
		return nil
	}
	own, err := c.ownPull(ctx)
	if err != nil {
		return err
	}
	if number == own {
		return nil
	}
	places := "its own pull request"
	if c.run.Issue != 0 {
		places += fmt.Sprintf(" and on #%d", c.run.Issue)
	}
	return api.Deniedf("a run of class %s comments only on %s, so not on #%d", c.run.Class, places, number)
}

// checkOwnPull holds what is only for the run's own pull request to that. The
// door's pull request call asks again, under the branch's lock.
func (c *call) checkOwnPull(ctx context.Context, change api.Change) error {
	if !isPullRequestCall(change.Operation) && change.Thread == "" {
		return nil
	}
	own, err := c.ownPull(ctx)
	switch {
	case err != nil:
		return err
	case change.Thread == "":
		return pullrequest.CheckNamed(c.run, change.Number, own)
	case change.Number != own:
		return api.Deniedf("a run resolves threads only on its own pull request, so not on #%d; reply there instead",
			change.Number)
	}
	return nil
}

var errNoTeams = api.Errorf(http.StatusForbidden, api.UpstreamRefusal,
	"to name a team, the App needs the permission members:read; ask people by their logins, or %s", howToGrant)

func (c *call) checkTeams(ctx context.Context, change api.Change) error {
	if len(change.Teams) == 0 {
		return nil
	}
	installation, err := c.App.Installation(ctx, c.run.Repository())
	if err == nil && installation.Permissions["members"] == "" {
		return errNoTeams
	}
	return err
}

// deny returns the denial of an operation, with its way out. name is what the sandbox sent.
func (c *call) deny(op api.Operation, name string) error {
	switch op {
	case api.Merge:
		return api.Deniedf("no run may merge; a person merges on GitHub")
	case api.JudgeReview:
		return api.Deniedf("no run may approve a pull request or request changes; use `gh pr review --comment`")
	case api.PendingReview:
		return api.Deniedf("all runs share the bot's one pending review, so none may use it; " +
			"send the review in one call, with the event COMMENT and its comments, or post each comment by itself")
	case api.ChangeBase:
		return api.Deniedf("no run may change a pull request's base; a person can do that on GitHub")
	case api.UpdateBranch:
		return api.Deniedf("no run may make a commit through GitHub's API; use `git pull --no-rebase origin %s`, then push",
			c.run.Base)
	case api.OtherOperation:
		return api.Deniedf("the door does not serve %s; push with git, or say in a comment what a person should do. "+
			"If its class allows, a run can edit its own comments and use `gh run rerun --failed`", name)
	case api.OpenReady, api.MarkReady:
		return api.Deniedf("a run of class %s may have only a draft; use `gh pr create --draft`, "+
			"and a person can mark it ready on GitHub", c.run.Class)
	default:
		return api.Deniedf("a run of class %s may not %s; say in a comment on its pull request what a person should do",
			c.run.Class, op)
	}
}
