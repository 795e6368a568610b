package api

import (
	"time"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// RunID names a run. It is no secret.
type RunID string

// Access is what a run may do to its repository.
type Access string

// The kinds of access.
const (
	Write Access = "write"
	Read  Access = "read"
)

// State says whether a run's token still works.
type State string

// The states of a run.
const (
	Live    State = "live"
	Ended   State = "ended"
	Expired State = "expired"
)

// CreateRun is the body of POST /v1/runs. It takes one of Requester, Events and Parent.
type CreateRun struct {
	Repo           policy.RepoName      `json:"repo"`
	Branch         policy.Branch        `json:"branch,omitempty"`
	BranchPrefix   BranchPrefix         `json:"branch_prefix,omitempty"` // in place of Branch
	Base           policy.Branch        `json:"base,omitempty"`
	Requester      policy.Principal     `json:"requester,omitempty"`
	RequesterName  string               `json:"requester_name,omitempty"`
	RequesterRoles []string             `json:"requester_roles,omitempty"`
	Events         []Event              `json:"events,omitempty"`
	Parent         RunID                `json:"parent,omitempty"`
	ShareToken     bool                 `json:"share_token,omitempty"` // the parent's token reaches this run
	Metadata       map[string]string    `json:"metadata,omitempty"`    // the bot's own, such as a link to the thread
	Class          policy.Class         `json:"class,omitempty"`
	Access         Access               `json:"access,omitempty"`
	ReadRepos      []policy.RepoPattern `json:"read_repos,omitempty"`
	Sources        []policy.Source      `json:"sources,omitempty"`
	Carry          []oid.ID             `json:"carry,omitempty"`
	Drop           []oid.ID             `json:"drop,omitempty"`
	AllowPaths     []policy.PathPattern `json:"allow_paths,omitempty"`
	AllowSecrets   []policy.SecretID    `json:"allow_secrets,omitempty"`
	Admit          []string             `json:"admit,omitempty"`
	Issue          int                  `json:"issue,omitempty"`
	TTLSeconds     int64                `json:"ttl_seconds,omitempty"`

	// IdempotencyKey is sent as the Idempotency-Key header.
	IdempotencyKey string `json:"-"`
}

// Run is one piece of agent work.
type Run struct {
	ID            RunID                    `json:"id"`
	State         State                    `json:"state"`
	Repo          policy.RepoName          `json:"repo"`
	RepoID        policy.RepoID            `json:"repo_id"`
	Branch        policy.Branch            `json:"branch,omitempty"`
	BranchPrefix  BranchPrefix             `json:"branch_prefix,omitempty"` // in place of Branch
	Base          policy.Branch            `json:"base,omitempty"`
	Access        Access                   `json:"access"`
	ReadRepos     []policy.RepoPattern     `json:"read_repos,omitempty"`
	Sources       []policy.Source          `json:"sources,omitempty"`
	Carry         []oid.ID                 `json:"carry,omitempty"`
	Drop          []oid.ID                 `json:"drop,omitempty"`
	AllowPaths    []policy.PathPattern     `json:"allow_paths,omitempty"`
	AllowSecrets  []policy.SecretID        `json:"allow_secrets,omitempty"`
	Admit         []string                 `json:"admit,omitempty"`
	Issue         int                      `json:"issue,omitempty"` // an autonomous run may comment on it
	Requester     policy.Principal         `json:"requester"`
	RequesterName string                   `json:"requester_name,omitempty"`
	Account       policy.Account           `json:"account,omitzero"` // the requester's binding, if any
	Class         policy.Class             `json:"class"`
	TriggeredBy   policy.Principal         `json:"triggered_by,omitempty"`
	Parent        RunID                    `json:"parent,omitempty"`
	ShareToken    bool                     `json:"share_token,omitempty"` // the parent's token reaches this run
	Metadata      map[string]string        `json:"metadata,omitempty"`    // the bot's own, such as a link to the thread
	Steerers      []policy.Person          `json:"steerers,omitempty"`
	Author        policy.Pair              `json:"author"`
	Committer     policy.Pair              `json:"committer"`
	SigningKey    string                   `json:"signing_key,omitempty"` // the committer's public key, if the door signs
	Policy        policy.Modes             `json:"policy"`
	TrailerKeys   []policy.TrailerKey      `json:"trailer_keys,omitzero"`
	CoAuthors     []policy.CoAuthorPattern `json:"coauthors,omitempty"`
	Escaped       []EscapedCommit          `json:"escaped,omitempty"`      // only where one run is asked for
	PullRequest   string                   `json:"pull_request,omitempty"` // its URL
	StartTip      oid.ID                   `json:"start_tip,omitzero"`
	RemoteURL     string                   `json:"remote_url"`
	CreatedAt     time.Time                `json:"created_at"`
	ExpiresAt     time.Time                `json:"expires_at"`
	EndedAt       time.Time                `json:"ended_at,omitzero"`
	Notice        string                   `json:"notice,omitempty"` // for an unbound requester: how to get a binding
}

// Lease is a run with its credential, which is shown only when it is made.
type Lease struct {
	Run
	Token  string            `json:"token,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	Prompt string            `json:"prompt,omitempty"` // for a run made from events
}

// The variables of Lease.Env that gitdoor-sandbox reads.
const (
	EnvURL   = "GITDOOR_URL"
	EnvToken = "GITDOOR_TOKEN"
)

// Renew is the body of POST /v1/runs/{id}/renew.
type Renew struct {
	TTLSeconds     int64    `json:"ttl_seconds,omitempty"`
	RequesterRoles []string `json:"requester_roles,omitzero"` // in place of those that the run was created with
	RotateToken    bool     `json:"rotate_token,omitempty"`
}

// RunFilter is the query of GET /v1/runs. Zero fields match everything.
type RunFilter struct {
	Repo      policy.RepoName
	Branch    policy.Branch
	Requester policy.Principal
	State     State
	Parent    RunID
	Cursor    string
	Limit     int
}

// RunPage is the answer of GET /v1/runs, newest first.
type RunPage struct {
	Runs       []Run  `json:"runs"`
	NextCursor string `json:"next_cursor"`
}

// Event is a message that starts or steers a run.
type Event = policy.Event

// Steer is the answer of POST /v1/runs/{id}/events.
type Steer struct {
	Prompt string `json:"prompt"`
}

// Approval is the body and the answer of POST /v1/runs/{id}/approvals.
type Approval struct {
	Approver policy.Principal `json:"approver"`
	Name     string           `json:"name,omitempty"`
	Roles    []string         `json:"roles,omitempty"`
	Class    policy.Class     `json:"class"`
	Tip      oid.ID           `json:"tip,omitzero"`
	Action   ActionID         `json:"action,omitempty"` // in place of Tip

	// An answer has these if the call sent the action's write to GitHub.
	Outcome       Outcome `json:"outcome,omitempty"`
	OutcomeReason string  `json:"outcome_reason,omitempty"` // the URL of what was written, or why it was not
}
