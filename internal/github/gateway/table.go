package gateway

import (
	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// decision is what becomes of an operation.
type decision int

// The decisions. The zero value denies.
const (
	deny         decision = iota
	proceed               // it is done at once
	proceedOnOwn          // it is done on the run's own issue and pull request, and denied elsewhere
	park                  // it waits for a person's approval
	askShipGate           // Ship decides, once the branch's tip is verified
)

// decisions is one row of the table of classes. Schedule shares the column of Trusted.
type decisions struct{ autonomous, trusted, untrusted decision }

var (
	anyRun      = decisions{proceed, proceed, proceed}
	shipping    = decisions{deny, askShipGate, askShipGate}
	commenting  = decisions{proceedOnOwn, proceed, park}
	labelling   = decisions{proceed, proceed, park}
	withAPerson = decisions{deny, proceed, park}
)

// operation is something that some class may do, and the door's own call for it.
type operation struct {
	decisions
	route string // below the repository
	// body is what the call sends besides the change's texts. A list in it is sent even if empty, which clears.
	body restBody
}

// pullRequestCall stands in place of a route. It goes through the rewrite and the ship gate.
const pullRequestCall = "the door's pull request call"

// threadMutation stands in place of a route for what only GraphQL can do.
const threadMutation = "the door's own mutation"

// operations denies what it lacks, so nothing can be allowed that has no call.
var operations = map[api.Operation]operation{
	api.OpenDraft:       {anyRun, pullRequestCall, restBody{}},
	api.EditPullRequest: {anyRun, pullRequestCall, restBody{}},
	api.OpenReady:       {shipping, pullRequestCall, restBody{}},
	api.MarkReady:       {shipping, pullRequestCall, restBody{}},
	api.Comment:         {commenting, "POST issues/{number}/comments", restBody{}},
	api.CommentAsReview: {commenting, "POST pulls/{number}/reviews", restBody{Event: "COMMENT"}},
	api.ReplyToReview:   {commenting, "POST pulls/{number}/comments/{comment}/replies", restBody{}},
	api.CommentOnLines:  {commenting, "POST pulls/{number}/comments", restBody{}},
	api.EditComment:     {commenting, "PATCH {kind}/comments/{comment}", restBody{}},
	api.ResolveThread:   {commenting, threadMutation, restBody{}},
	api.UnresolveThread: {commenting, threadMutation, restBody{}},
	api.AddLabels:       {labelling, "POST issues/{number}/labels", restBody{Labels: []string{}}},
	api.RemoveLabel:     {labelling, "DELETE issues/{number}/labels/{label}", restBody{}},
	api.SetLabels:       {labelling, "PATCH issues/{number}", restBody{Labels: []string{}}},
	api.CloseIssue:      {anyRun, "PATCH issues/{number}", restBody{State: "closed"}},
	api.ReopenIssue:     {anyRun, "PATCH issues/{number}", restBody{State: "open"}},
	api.CreateIssue:     {withAPerson, "POST issues", restBody{Labels: []string{}, Assignees: []string{}}},
	api.EditIssue:       {withAPerson, "PATCH issues/{number}", restBody{}},
	api.AddAssignees:    {withAPerson, "POST issues/{number}/assignees", restBody{Assignees: []string{}}},
	api.RemoveAssignees: {withAPerson, "DELETE issues/{number}/assignees", restBody{Assignees: []string{}}},
	api.SetAssignees:    {withAPerson, "PATCH issues/{number}", restBody{Assignees: []string{}}},
	api.AddReviewers:    {withAPerson, "POST pulls/{number}/requested_reviewers", restBody{Reviewers: []string{}}},
	api.RemoveReviewers: {withAPerson, "DELETE pulls/{number}/requested_reviewers", restBody{Reviewers: []string{}}},
	api.RerunFailedJobs: {withAPerson, "POST actions/runs/{run}/rerun-failed-jobs", restBody{}},
}

func isPullRequestCall(op api.Operation) bool { return operations[op].route == pullRequestCall }

// decideOperation says what becomes of an operation in the run's own repository, under APIWrite.
func decideOperation(class policy.Class, op api.Operation) decision {
	switch class {
	case policy.Autonomous:
		return operations[op].autonomous
	case policy.Trusted, policy.Schedule:
		return operations[op].trusted
	case policy.Untrusted:
		return operations[op].untrusted
	default:
		return deny
	}
}
