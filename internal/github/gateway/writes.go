package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

// write is one way to change something: a REST route below the repository, and the mutations
// that mean the same. A mutation is first put into the route's words, so both get one answer.
type write struct {
	route     string
	mutations string
	keys      string // of the route's body; any other is denied
	// operation is what the write asks for. With parse, that depends on its input, and this is the usual one.
	operation api.Operation
	parse     func(*call, context.Context, input) ([]api.Change, error)
}

var writes = []write{
	{
		route: "POST pulls", mutations: "createPullRequest", keys: "title body head base draft",
		operation: api.OpenDraft, parse: (*call).parseNewPull,
	},
	{
		route: "PATCH pulls/{number}", mutations: "updatePullRequest", keys: "title body base state labels assignees",
		operation: api.EditPullRequest, parse: (*call).parseEdit,
	},
	{
		mutations: "markPullRequestReadyForReview",
		operation: api.MarkReady,
	},
	{
		route: "POST issues/{number}/comments", mutations: "addComment", keys: "body",
		operation: api.Comment,
	},
	{
		route: "POST pulls/{number}/reviews", mutations: "addPullRequestReview",
		keys:      "body event commit_id comments",
		operation: api.CommentAsReview, parse: (*call).parseReview,
	},
	{
		route: "POST pulls/{number}/comments/{id}/replies", keys: "body",
		operation: api.ReplyToReview, parse: (*call).parseReply,
	},
	{
		route: "POST pulls/{number}/comments", mutations: "addPullRequestReviewThreadReply addPullRequestReviewThread",
		keys:      "body in_reply_to commit_id path line side start_line start_side position subject_type",
		operation: api.CommentOnLines, parse: (*call).parseReviewComment,
	},
	{
		route: "PATCH issues/comments/{id}", mutations: "updateIssueComment", keys: "body",
		operation: api.EditComment, parse: (*call).parseIssueCommentEdit,
	},
	{
		route: "PATCH pulls/comments/{id}", mutations: "updatePullRequestReviewComment", keys: "body",
		operation: api.EditComment, parse: (*call).parseReviewCommentEdit,
	},
	{
		mutations: "resolveReviewThread", keys: "thread",
		operation: api.ResolveThread,
	},
	{
		mutations: "unresolveReviewThread", keys: "thread",
		operation: api.UnresolveThread,
	},
	{
		route: "POST issues/{number}/labels", mutations: "addLabelsToLabelable", keys: "labels",
		operation: api.AddLabels,
	},
	{
		route: "DELETE issues/{number}/labels/{name}", mutations: "removeLabelsFromLabelable", keys: "labels",
		operation: api.RemoveLabel, parse: (*call).parseRemovedLabels,
	},
	{
		route: "POST issues", mutations: "createIssue", keys: "title body labels assignees",
		operation: api.CreateIssue,
	},
	{
		route: "PATCH issues/{number}", mutations: "updateIssue closeIssue reopenIssue",
		keys:      "title body state state_reason labels assignees",
		operation: api.EditIssue, parse: (*call).parseEdit,
	},
	{
		route: "POST issues/{number}/assignees", mutations: "addAssigneesToAssignable", keys: "assignees",
		operation: api.AddAssignees,
	},
	{
		route: "DELETE issues/{number}/assignees", mutations: "removeAssigneesFromAssignable", keys: "assignees",
		operation: api.RemoveAssignees,
	},
	{
		mutations: "replaceActorsForAssignable", keys: "assignees",
		operation: api.SetAssignees,
	},
	{
		route: "POST pulls/{number}/requested_reviewers", mutations: "requestReviews requestReviewsByLogin",
		keys:      "reviewers team_reviewers",
		operation: api.AddReviewers,
	},
	{
		route: "DELETE pulls/{number}/requested_reviewers", keys: "reviewers team_reviewers",
		operation: api.RemoveReviewers,
	},
	{
		route:     "POST actions/runs/{id}/rerun-failed-jobs",
		operation: api.RerunFailedJobs,
	},

	// No class may do these. They are listed so that their denials name a way out.
	{
		route: "PUT pulls/{number}/merge", mutations: "mergePullRequest enablePullRequestAutoMerge enqueuePullRequest",
		operation: api.Merge,
	},
	{
		route: "PUT pulls/{number}/update-branch", mutations: "updatePullRequestBranch",
		operation: api.UpdateBranch,
	},
	{
		route: "POST pulls/{number}/reviews/{id}/events", mutations: "submitPullRequestReview addPullRequestReviewComment",
		operation: api.PendingReview,
	},
}

// otherWrite stands for every write that the table lacks.
var otherWrite = write{operation: api.OtherOperation}

// input is what a write was given, in REST's words. A nil field was not given.
type input struct {
	subject subject // the issue or pull request that the route names, if any
	id      int64   // the route's {id}

	Title         *string
	Body          *string
	Head          *string
	Base          *string
	Draft         bool
	State         *string
	StateReason   string `json:"state_reason"`
	Event         string
	InReplyTo     int64 `json:"in_reply_to"`
	Labels        []string
	Assignees     []string
	Reviewers     []string
	TeamReviewers []string `json:"team_reviewers"`
	Thread        string
	CommitID      string `json:"commit_id"`
	Comments      []api.LineComment
	// place has the keys of one comment on lines, but for its body.
	place api.LineComment
}

// changes returns what the write asks for.
func (c *call) changes(ctx context.Context, w write, in input) ([]api.Change, error) {
	if w.parse != nil {
		return w.parse(c, ctx, in)
	}
	change := api.Change{
		Operation: w.operation,
		Number:    in.subject.Number,
		Title:     in.Title,
		Body:      in.Body,
		Labels:    in.Labels,
		Users:     slices.Concat(in.Assignees, in.Reviewers), // no write takes both
		Teams:     in.TeamReviewers,
		Thread:    in.Thread,
	}
	if w.operation == api.RerunFailedJobs {
		change.WorkflowRun = in.id
	}
	if w.operation == api.Comment && isBlank(in.Body) {
		return nil, api.Invalidf("a comment needs a body")
	}
	return []api.Change{change}, nil
}

// isBlank finds a body that GitHub would refuse if the door's line did not fill it.
func isBlank(body *string) bool { return body == nil || strings.TrimSpace(*body) == "" }

func (c *call) parseNewPull(_ context.Context, in input) ([]api.Change, error) {
	if in.Head == nil || !isBranchOf(c.run, *in.Head) {
		return nil, api.Deniedf("this run opens a pull request only from its own branch; use --head %s", c.run.Branch)
	}
	if in.Base == nil || *in.Base != string(c.run.Base) {
		return nil, api.Deniedf("this run opens a pull request only into its own base; use --base %s", c.run.Base)
	}
	operation := api.OpenReady
	if in.Draft {
		operation = api.OpenDraft
	}
	return []api.Change{{Operation: operation, Title: in.Title, Body: in.Body}}, nil
}

// isBranchOf reports whether a pull request's head, with or without its owner, is the run's branch.
func isBranchOf(run *store.Run, head string) bool {
	owner, branch, hasOwner := strings.Cut(head, ":")
	if !hasOwner {
		owner, branch = run.Repo.Owner(), head
	}
	return run.HasBranch() && strings.EqualFold(owner, run.Repo.Owner()) && branch == string(run.Branch)
}

// parseEdit goes by what the number is, not by the route: GitHub edits a pull request as an issue too.
func (c *call) parseEdit(_ context.Context, in input) ([]api.Change, error) {
	var changes []api.Change
	add := func(change api.Change) {
		change.Number = in.subject.Number
		changes = append(changes, change)
	}
	if in.Base != nil && *in.Base != string(c.run.Base) {
		add(api.Change{Operation: api.ChangeBase})
	}
	switch {
	case in.Title == nil && in.Body == nil:
	case in.subject.isPull:
		add(api.Change{Operation: api.EditPullRequest, Title: in.Title, Body: in.Body})
	default:
		add(api.Change{Operation: api.EditIssue, Title: in.Title, Body: in.Body})
	}
	if in.Labels != nil {
		add(api.Change{Operation: api.SetLabels, Labels: in.Labels})
	}
	if in.Assignees != nil {
		add(api.Change{Operation: api.SetAssignees, Users: in.Assignees})
	}
	switch {
	case in.State == nil:
	case in.subject.isPull:
		return nil, api.Deniedf("a run cannot close or reopen a pull request; a person can do that on GitHub")
	case strings.EqualFold(*in.State, "closed"):
		add(api.Change{Operation: api.CloseIssue, StateReason: strings.ToLower(in.StateReason)})
	case strings.EqualFold(*in.State, "open"):
		add(api.Change{Operation: api.ReopenIssue})
	default:
		return nil, api.Invalidf("state is open or closed")
	}
	return changes, nil
}

// parseRemovedLabels returns a change for each label, since GitHub removes one in a call.
func (c *call) parseRemovedLabels(_ context.Context, in input) ([]api.Change, error) {
	var changes []api.Change
	for _, label := range in.Labels {
		if !isPlainSegment(label) {
			return nil, api.Deniedf(
				"a label's name cannot go into a path; set the labels with PATCH issues/%d", in.subject.Number)
		}
		changes = append(changes, api.Change{
			Operation: api.RemoveLabel, Number: in.subject.Number, Labels: []string{label},
		})
	}
	return changes, nil
}
