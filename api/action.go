package api

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// APIDenied is the code of a call to GitHub's API that the door does not let through.
const APIDenied policy.Code = "api-denied"

// KindAPI is the kind of a record about a sandbox's write through GitHub's API.
const KindAPI Kind = "api"

// ReadAction is the action of a record of that kind about a search or another read that held a secret.
const ReadAction = "read"

// WithheldAction is the action of a record of that kind about strangers' text that a read left out.
const WithheldAction = "withheld"

// GHHost returns the name by which gh knows the door with this URL, and whether gh can
// reach it directly. gh speaks only https, and matches no remote to a host with a port.
func GHHost(doorURL string) (host string, direct bool) {
	door, err := url.Parse(doorURL)
	if err != nil {
		return "", false
	}
	onDefaultPort := door.Port() == "" || door.Port() == "443"
	return door.Hostname(), door.Scheme == "https" && onDefaultPort && strings.Trim(door.Path, "/") == ""
}

// Change is one operation in the run's repository, with all that it would send.
// It is the same whether it was asked for over REST or GraphQL.
type Change struct {
	Operation     Operation     `json:"operation"`
	Number        int           `json:"number,omitempty"`         // of the issue or pull request
	ReviewComment int64         `json:"review_comment,omitempty"` // the id of the one that is replied to or edited
	IssueComment  int64         `json:"issue_comment,omitempty"`  // the id of the one that is edited
	Thread        string        `json:"thread,omitempty"`         // a review thread's id in GraphQL
	Commit        string        `json:"commit,omitempty"`         // the one that Lines are of
	Lines         []LineComment `json:"lines,omitempty"`
	WorkflowRun   int64         `json:"workflow_run,omitempty"`
	Title         *string       `json:"title,omitempty"`
	Body          *string       `json:"body,omitempty"`
	StateReason   string        `json:"state_reason,omitempty"`
	Labels        []string      `json:"labels,omitempty"`
	Users         []string      `json:"users,omitempty"` // assignees or reviewers, by login
	Teams         []string      `json:"teams,omitempty"` // reviewers, by slug
}

// LineComment is a comment on a file of a pull request, in the words of GitHub's REST API.
type LineComment struct {
	Path        string `json:"path"`
	Body        string `json:"body"`
	Line        int    `json:"line,omitempty"`
	Side        string `json:"side,omitempty"`
	StartLine   int    `json:"start_line,omitempty"`
	StartSide   string `json:"start_side,omitempty"`
	Position    int    `json:"position,omitempty"`
	SubjectType string `json:"subject_type,omitempty"`
}

// Summary says in one line what the change is, without its title and body.
func (c Change) Summary() string {
	summary := string(c.Operation)
	if c.Number != 0 {
		summary += fmt.Sprintf(" on #%d", c.Number)
	}
	if c.WorkflowRun != 0 {
		summary += fmt.Sprintf(" of workflow run %d", c.WorkflowRun)
	}
	if comment := max(c.ReviewComment, c.IssueComment); comment != 0 {
		summary += fmt.Sprintf(" to comment %d", comment)
	}
	if c.Thread != "" {
		summary += fmt.Sprintf(" of thread %q", c.Thread)
	}
	if len(c.Lines) > 0 {
		summary += fmt.Sprintf(" at %d places", len(c.Lines))
	}
	if c.StateReason != "" {
		summary += fmt.Sprintf(" as %q", c.StateReason)
	}
	for _, name := range slices.Concat(c.Labels, c.Users) {
		summary += fmt.Sprintf(" %q", name)
	}
	for _, team := range c.Teams {
		summary += fmt.Sprintf(" team %q", team)
	}
	return summary
}

// ActionID names an Action. It is no secret.
type ActionID string

// ActionState says how far an Action has come.
type ActionState string

// The states of an action.
const (
	ActionParked   ActionState = "parked"
	ActionApproved ActionState = "approved" // and GitHub has not got it yet
	ActionUsed     ActionState = "used"
	ActionRejected ActionState = "rejected"
)

// Action is a sandbox's request that needs a person's approval. Its texts are the sandbox's own.
type Action struct {
	ID       ActionID         `json:"id"`
	Run      RunID            `json:"run"`
	Repo     policy.RepoName  `json:"repo,omitempty"`
	State    ActionState      `json:"state"`
	Changes  []Change         `json:"changes"`
	AskedAt  time.Time        `json:"asked_at"`
	Approver policy.Principal `json:"approver,omitempty"` // or who rejected it
	Reason   string           `json:"reason,omitempty"`   // of the rejection
}

// ActionList is the answer of GET /v1/actions and of GET /v1/runs/{id}/actions, oldest first.
type ActionList struct {
	Actions    []Action `json:"actions"`
	NextCursor string   `json:"next_cursor,omitempty"`
}

// ActionFilter is the query of GET /v1/actions.
type ActionFilter struct {
	Run    RunID       // and its descendants
	State  ActionState // parked if empty; or AnyActionState
	Cursor string
	Limit  int
}

// AnyActionState is the State of a filter that takes them all.
const AnyActionState ActionState = "all"

// Rejection is the body of POST /v1/runs/{id}/rejections.
type Rejection struct {
	Action   ActionID         `json:"action"`
	Approver policy.Principal `json:"approver"` // who rejects it, and could have approved it
	Name     string           `json:"name,omitempty"`
	Roles    []string         `json:"roles,omitempty"`
	Reason   string           `json:"reason"` // which the sandbox is told
}

// Summarize joins the changes' summaries.
func Summarize(changes []Change) string {
	summaries := make([]string, len(changes))
	for i, change := range changes {
		summaries[i] = change.Summary()
	}
	return strings.Join(summaries, "; ")
}
