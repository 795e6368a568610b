package api

import (
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// RewriteRequest is the body of POST /v1/runs/{id}/rewrite.
type RewriteRequest struct {
	ExpectedTip oid.ID `json:"expected_tip,omitzero"`
	DryRun      bool   `json:"dry_run,omitempty"`
}

// Rewrite says what a rewrite did or, in a dry run, would do.
type Rewrite struct {
	OldTip    oid.ID      `json:"old_tip"`
	Tip       oid.ID      `json:"tip"`
	Commits   int         `json:"commits"` // how many are the run's
	Summary   string      `json:"summary"`
	Rewritten []Rewritten `json:"rewritten"` // parents first
	DryRun    bool        `json:"dry_run,omitempty"`
}

// Rewritten is one rebuilt commit. It has no findings if only a parent changed.
type Rewritten struct {
	Old      oid.ID           `json:"old"`
	New      oid.ID           `json:"new"`
	Findings []policy.Finding `json:"findings"`
}

// PullRequestRequest is the body of POST /v1/runs/{id}/pull-request. On an
// edit, a field that is left out stays as it is.
type PullRequestRequest struct {
	Title string  `json:"title,omitempty"` // for a new one, the subject of its first commit if this is empty
	Body  *string `json:"body,omitempty"`
	Draft *bool   `json:"draft,omitempty"` // a new pull request is a draft unless this is false
	// Labels and Reviewers are added to those that it has. A reviewer is a login, or a team as ORG/SLUG.
	Labels    []string `json:"labels,omitempty"`
	Reviewers []string `json:"reviewers,omitempty"`
}

// PullRequest is the pull request that was opened or edited.
type PullRequest struct {
	Number   int     `json:"number"`
	URL      string  `json:"url"`
	Draft    bool    `json:"draft"`
	Created  bool    `json:"created"`
	Assignee string  `json:"assignee"` // empty if the requester is unbound or cannot be assigned
	Rewrite  Rewrite `json:"rewrite"`
	// TextKept is set if a person opened it, so that its title and body were left as they are.
	TextKept bool `json:"text_kept,omitempty"`
}
