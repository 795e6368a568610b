package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// writeTimeout ends a write before the reconciler takes its door for dead.
const writeTimeout = 5 * time.Minute

// performAll makes the changes in order until one fails, and stores each one's outcome.
func (c *call) performAll(ctx context.Context, p *plan, records []api.Seq) (result, error) {
	// A sandbox that hangs up must not keep the door from learning the outcome.
	request := ctx
	ctx = context.WithoutCancel(ctx)
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()

	var last result
	var failure error
	for i, change := range p.changes {
		outcome := api.NotForwarded
		reason := "an earlier change of the same call failed, or the call was cut"
		if failure == nil && i > 0 {
			failure = context.Cause(request) // the run has ended or is frozen, or its sandbox has left
		}
		if failure == nil {
			last, failure = c.perform(limited, p.subject, change, records[i])
			outcome, reason = outcomeOf(last, failure)
		}
		creates := listingOf[change.Operation] != ""
		if !creates && outcome != api.NotForwarded {
			c.forgetAnswers(ctx, change)
		}
		c.noteProgress(ctx, p, outcome, reason, outcome == api.UpstreamRefused && !isUnsent(failure))
		if creates && outcome == api.Applied && request.Err() != nil {
			c.missed.Add(c.digestOf(change), last)
		}
		err := c.Store.Settle(ctx, records[i], outcome, reason)
		if err != nil {
			// Telling the sandbox would make it repeat a write that was made.
			c.Log.ErrorContext(ctx, "could not store the outcome of a write",
				"seq", records[i], "outcome", outcome, "error", err)
		}
	}
	return last, failure
}

// outcomeOf gives as the reason of a success the address of what was written.
func outcomeOf(done result, err error) (outcome api.Outcome, reason string) {
	if err == nil {
		return api.Applied, done.url()
	}
	problem := explain.ToSandbox(asAPIError(err))
	_, refusedByGitHub := errors.AsType[*githubapp.CallError](err)
	_, rateLimited := errors.AsType[*allowance.LimitError](err)
	_, lacksPermission := errors.AsType[*githubapp.PermissionError](err)
	switch {
	case lacksPermission:
		return api.NotForwarded, problem.Error()
	case refusedByGitHub || rateLimited || problem.Code == api.UpstreamRefusal:
		return api.UpstreamRefused, problem.Error()
	case isUnsent(err):
		return api.NotForwarded, problem.Error()
	case problem.Code == policy.Unavailable || problem.Code == api.HeadMismatch || problem.Code == api.BranchMoved:
		return api.Unknown, problem.Error() // the last two can come after the pull request was opened
	default:
		return api.NotForwarded, problem.Error()
	}
}

// isUnsent reports whether a change failed before GitHub could act on it.
func isUnsent(err error) bool {
	_, unsent := errors.AsType[*githubapp.UnsentError](err)
	return unsent
}

// perform makes the change that has this record.
func (c *call) perform(ctx context.Context, about subject, change api.Change, record api.Seq) (result, error) {
	if isPullRequestCall(change.Operation) {
		return c.submit(ctx, change)
	}
	if change.Thread != "" {
		resolves := change.Operation == api.ResolveThread
		thread := map[string]any{"node_id": change.Thread, "resolved": resolves}
		return result{http.StatusOK, thread}, c.App.SetResolved(ctx, c.run.Repository(), change.Thread, resolves)
	}
	if listingOf[change.Operation] != "" {
		return c.createOnce(ctx, about, change, record)
	}
	return c.sendChange(ctx, about, c.asSent(ctx, about, change))
}

// asSent adds to a change what the door fills in.
func (c *call) asSent(ctx context.Context, about subject, change api.Change) api.Change {
	change = c.attributed(ctx, about, change)
	if change.Operation == api.CommentOnLines {
		change.Commit = cmp.Or(change.Commit, about.head("sha"))
		change.Body = &change.Lines[0].Body
	}
	return change
}

func (c *call) sendChange(ctx context.Context, about subject, change api.Change) (result, error) {
	method, below, body := restCall(change)
	text, err := json.Marshal(body)
	if err != nil {
		return result{}, err
	}
	repo := c.ownRepo()
	request := githubapp.Call{
		Repo: repo.Repo, Access: githubapp.WriteIssues, Method: method, Path: repo.path(below), Body: text,
	}
	if about.isPull {
		request.Access = githubapp.WritePulls
	}
	if change.Operation == api.RerunFailedJobs {
		request.Access = githubapp.WriteActions
	}
	response, err := c.App.Send(ctx, request)
	if change.Operation == api.RemoveLabel && isNotFound(err) { // it is off already
		return result{http.StatusOK, about.raw["labels"]}, nil
	}
	if err != nil {
		return result{}, err
	}
	defer response.Body.Close()
	done := result{response.StatusCode, map[string]any{}}
	var answer any
	// The write was made even if its answer cannot be read.
	if c.decode(response.Body, &answer) == nil && answer != nil {
		done.body = answer
	}
	return done, nil
}

// restBody holds every key that the door ever sends in a write. A nil field is left out.
type restBody struct {
	Title            *string           `json:"title,omitzero"`
	Body             *string           `json:"body,omitzero"`
	Event            string            `json:"event,omitzero"`
	State            string            `json:"state,omitzero"`
	StateReason      string            `json:"state_reason,omitzero"`
	Labels           []string          `json:"labels,omitzero"`
	Assignees        []string          `json:"assignees,omitzero"`
	Reviewers        []string          `json:"reviewers,omitzero"`
	TeamReviewers    []string          `json:"team_reviewers,omitzero"`
	CommitID         string            `json:"commit_id,omitzero"`
	Comments         []api.LineComment `json:"comments,omitzero"`
	*api.LineComment                   // but for its body, which Body hides
}

// restCall returns the door's own call for a change, with its path below the repository.
func restCall(c api.Change) (method, below string, body restBody) {
	op := operations[c.Operation]
	body = op.body
	body.Title = c.Title
	body.Body = c.Body
	body.StateReason = c.StateReason
	body.TeamReviewers = c.Teams
	body.Labels = appendIfSent(body.Labels, c.Labels)
	body.Assignees = appendIfSent(body.Assignees, c.Users)
	body.Reviewers = appendIfSent(body.Reviewers, c.Users)
	body.CommitID = c.Commit
	if c.Operation == api.CommentOnLines {
		body.LineComment = &c.Lines[0]
	} else {
		body.Comments = c.Lines
	}
	kind := "pulls"
	if c.IssueComment != 0 {
		kind = "issues"
	}
	method, pattern, _ := strings.Cut(op.route, " ")
	values := strings.NewReplacer(
		"{number}", fmt.Sprint(c.Number),
		"{kind}", kind,
		"{comment}", fmt.Sprint(max(c.ReviewComment, c.IssueComment)),
		"{run}", fmt.Sprint(c.WorkflowRun),
		"{label}", path(c.Labels).String(), // a removal has one
	)
	return method, values.Replace(pattern), body
}

func appendIfSent(list, names []string) []string {
	if list == nil {
		return nil
	}
	return append(list, names...)
}

// submit goes through the door's own pull request call, so the rewrite, the line and the ship gate apply.
func (c *call) submit(ctx context.Context, change api.Change) (result, error) {
	request := api.PullRequestRequest{Body: change.Body}
	if change.Title != nil {
		request.Title = *change.Title
	}
	if change.Operation == api.OpenReady || change.Operation == api.MarkReady {
		request.Draft = new(false)
	}
	pull, err := c.PullRequests.SubmitForSandbox(ctx, c.run.ID, change.Number, request)
	if api.CodeOf(err) == api.ApprovalRequired {
		return result{}, api.Errorf(http.StatusForbidden, api.ApprovalRequired,
			"ready for review needs a person's approval of %s; ask the bot for it and try again, "+
				"or keep a draft, as `gh pr create --draft` opens", pull.Rewrite.Tip)
	}
	if err != nil {
		return result{}, err
	}

	done := result{status: http.StatusOK}
	if pull.Created {
		done.status = http.StatusCreated
	}
	repo := c.ownRepo()
	if c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("pulls/", pull.Number))), &done.body) != nil {
		// The write was made, so the answer is a success with what is known.
		done.body = map[string]any{"number": json.Number(fmt.Sprint(pull.Number)), "html_url": pull.URL}
	}
	return done, nil
}
