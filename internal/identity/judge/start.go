package judge

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// CaptureStartState returns the start state of a run that is being created.
//
//	o───B───o───o   the base; B is the boundary
//	     \
//	      S───S   the branch: the start commits
func (c *Case) CaptureStartState(ctx context.Context) (policy.StartState, error) {
	tip := c.Tip()
	c.seen[store.BaseTip] = c.BaseTip()
	grants := api.Grants{Sources: slices.Concat(c.Policy.Sources, c.Run.Sources), Carry: c.Run.Carry, Drop: c.Run.Drop}
	start, err := c.PinGrants(ctx, grants)
	if err != nil {
		return start, err
	}
	if tip.IsZero() && c.BaseTip() == c.defaultTip() {
		return start, nil // so the usual run does not wait for a cold mirror
	}
	if err := c.ensure(ctx, tip, c.BaseTip(), c.defaultTip()); err != nil {
		return start, err
	}
	err = c.checkUnrewritten(ctx)
	if err != nil {
		return start, err
	}
	if tip.IsZero() {
		return start, nil
	}
	commits, err := c.log(ctx, []oid.ID{tip}, c.BaseTip())
	if err != nil {
		return start, err
	}
	start.Tip = tip
	if len(commits) == 0 {
		start.Boundary = []oid.ID{tip}
	}
	listed := policy.Set{}
	for _, commit := range commits {
		for _, parent := range commit.Parents {
			if !listed[parent] {
				listed[parent] = true
				start.Boundary = append(start.Boundary, parent)
			}
		}
		original, err := c.original(ctx, commit)
		if err != nil {
			return start, err
		}
		listed[commit.ID] = true
		start.Commits = append(start.Commits, *original)
	}
	return c.afterLastRun(ctx, start, commits)
}

// afterLastRun takes over what the branch's last run knew, or would find out.
//
// Recorded, forged and unvouched commits block no run, but neither does a run trust them, unless
// it lists them in carry. The branch's other commits are then kept one by one, so that a rewrite
// reaches those beneath them. And what a colleague added to one of the requester's commits stays protected.
func (c *Case) afterLastRun(
	ctx context.Context, start policy.StartState, commits []*policy.Commit,
) (policy.StartState, error) {
	if len(commits) == 0 {
		return start, nil
	}
	recorded, err := c.recordedAmong(ctx, commits)
	if err != nil {
		return start, err
	}
	last, rule, err := c.readLastRun(ctx)
	if err != nil {
		return start, err
	}
	domain := c.judge.Config.For(ctx).GitHub.NoreplyDomain
	var trusted []policy.Original
	for i, commit := range commits {
		origin := last.origins[commit.ID]
		isDoubted := origin.Standing == policy.Forged || origin.Standing == policy.Unvouched || origin.Proven
		switch {
		case recorded[commit.ID] != "":
		case slices.Contains(c.Run.Carry, commit.ID) || !isDoubted:
			original := start.Commits[i]
			original.Droppable = !holdsColleaguesChange(rule, commit, origin, domain)
			trusted = append(trusted, original)
		case origin.Standing == policy.Forged:
			c.foundByBot = append(c.foundByBot, commit.ID)
		case origin.Standing == policy.Unvouched && last.tipUnlisted:
			refusal := errTipUnlisted(c.Run.Branch)
			return start, api.Errorf(http.StatusServiceUnavailable, refusal.Code, "%s", refusal.Sentence())
		}
	}
	if len(trusted) < len(commits) {
		start.Commits = nil
		start.Kept = trusted
	} else {
		start.Kept = slices.DeleteFunc(trusted, func(o policy.Original) bool { return o.Droppable })
	}
	return start, nil
}

// readLastRun returns what has arrived on the branch since its last run began, and that run's rule, which may be nil.
func (c *Case) readLastRun(ctx context.Context) (*arrivals, *policy.Rule, error) {
	last, err := c.judge.Store.LatestWriteRun(ctx, c.Run.RepoID, c.Run.Branch)
	if errors.Is(err, store.ErrNotFound) {
		return &arrivals{}, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	rule, err := c.wholeRule(ctx, last)
	if err != nil {
		return nil, nil, err
	}
	a, err := c.arrivalsOf(ctx, last, c.Tip())
	return a, rule, err
}

// holdsColleaguesChange reports whether the commit has the last requester's name, though somebody else pushed it so.
func holdsColleaguesChange(last *policy.Rule, commit *policy.Commit, origin policy.Origin, noreplyDomain string) bool {
	if last == nil || !last.IsRequesters(commit.Author) {
		return false
	}
	if commit.Committer == last.Bot {
		return slices.ContainsFunc(last.OriginalsOf(commit), func(original *policy.Original) bool {
			return isKeptAsPushed(last, original.ID)
		})
	}
	isColleagues := !last.IsRequesters(commit.Committer) && !policy.IsGitHubCommitter(commit.Committer, noreplyDomain)
	return isColleagues && (origin.PastTheDoor || isKeptAsPushed(last, commit.ID))
}
