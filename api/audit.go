package api

import (
	"time"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Kind is what a record is about.
type Kind string

// The kinds of record.
const (
	KindPush        Kind = "push"
	KindRewrite     Kind = "rewrite"
	KindFix         Kind = "fix"
	KindRun         Kind = "run"
	KindBinding     Kind = "binding"
	KindEvent       Kind = "event"
	KindApproval    Kind = "approval"
	KindPullRequest Kind = "pull-request"
	KindRead        Kind = "read"
	KindFreeze      Kind = "freeze"
	KindLFS         Kind = "lfs"
	KindClock       Kind = "clock"
	KindConfig      Kind = "config"
	KindExport      Kind = "export"
	KindRestore     Kind = "restore"
)

// The actions of KindRestore.
const (
	RestoredAction = "restored" // a door has started on a backup
	ResumedAction  = "resumed"  // a key has read across that with After
)

// Outcome is what became of a write upstream.
type Outcome string

// The outcomes. A write is Unknown from its verdict until upstream's answer.
const (
	Applied         Outcome = "applied"
	UpstreamRefused Outcome = "upstream-refused"
	NotForwarded    Outcome = "not-forwarded"
	Unknown         Outcome = "unknown"
)

// Seq is a record's place in the audit chain, from 1.
type Seq int64

// KeyName is the name of an API key in the config file.
type KeyName string

// Subject is the person, pod or job that an ID token names.
type Subject string

// Record is one entry of the audit log.
type Record struct {
	Seq       Seq              `json:"seq"`
	Time      time.Time        `json:"time"`
	Kind      Kind             `json:"kind"`
	Action    string           `json:"action,omitempty"` // such as "created" or "renamed"
	Key       KeyName          `json:"key,omitempty"`    // the API key that asked
	Subject   Subject          `json:"subject,omitempty"`
	Run       RunID            `json:"run,omitempty"`
	Requester policy.Principal `json:"requester,omitempty"`
	Steerers  []policy.Person  `json:"steerers,omitempty"`
	Sender    policy.Principal `json:"sender,omitempty"` // who steered, approved or set the run off
	Repo      policy.RepoName  `json:"repo,omitempty"`
	RepoID    policy.RepoID    `json:"repo_id,omitempty"`
	Branch    policy.Branch    `json:"branch,omitempty"`

	Verdict       policy.Verdict `json:"verdict,omitempty"`
	Code          policy.Code    `json:"code,omitempty"`
	Reason        string         `json:"reason,omitempty"`
	Outcome       Outcome        `json:"outcome,omitempty"`
	OutcomeReason string         `json:"outcome_reason,omitempty"` // upstream's words, or how it was settled

	Refs      []policy.Update  `json:"refs,omitempty"`    // names are escaped
	Commits   []oid.ID         `json:"commits,omitempty"` // those judged
	Author    policy.Pair      `json:"author,omitzero"`   // the pairs expected
	Committer policy.Pair      `json:"committer,omitzero"`
	Findings  []policy.Finding `json:"findings,omitempty"`
	Carried   []policy.Carried `json:"carried,omitempty"`
	Dropped   []Authored       `json:"dropped,omitempty"` // other people's commits, under the grant drop
	Rewritten []Move           `json:"rewritten,omitempty"`
	Bytes     int64            `json:"bytes,omitempty"` // of a pack or an LFS object
	Content   Content          `json:"content,omitzero"`

	Freeze    *Freeze   `json:"freeze,omitempty"`
	Created   *Run      `json:"created,omitempty"`   // a new run, with all that it was granted
	ExpiresAt time.Time `json:"expires_at,omitzero"` // after a renewal
	// OtherAuthors has each of Commits whose author is not Author. It is empty if there
	// is none, and nil in a record that judged nothing or that was stored in format 1.
	OtherAuthors []Authored `json:"other_authors,omitzero"`
	SenderName   string     `json:"sender_name,omitempty"` // of an approver
	Edits        []Edit     `json:"edits,omitempty"`       // what a call changed in a pull request

	Grants      *Grants       `json:"grants,omitempty"`
	Binding     *Binding      `json:"binding,omitempty"`
	PullRequest string        `json:"pull_request,omitempty"` // its URL
	ActionID    ActionID      `json:"action_id,omitempty"`    // a write that it parks, decides or makes
	Digest      policy.Digest `json:"digest,omitempty"`       // of a write through the API, by which a repeat is known
	LFSObject   string        `json:"lfs_object,omitempty"`   // its SHA-256

	Config ConfigChange `json:"config,omitzero"`
	Origin
}

// Authored is a commit and its author, escaped.
type Authored struct {
	Commit oid.ID `json:"commit"`
	policy.Pair
}

// Edit is one change to a pull request.
type Edit string

// The edits. A pull request that is opened ready has MarkedReady.
const (
	TitleChanged Edit = "title"
	BodyChanged  Edit = "body"
	MarkedReady  Edit = "ready"
	MarkedDraft  Edit = "draft"
)

// AuditFilter is the query of GET /v1/audit. Zero fields match everything.
type AuditFilter struct {
	Run       RunID
	Repo      policy.RepoName
	Branch    policy.Branch    // the run's, or one that a push named
	Requester policy.Principal // stands for its aliases too
	Person    policy.Principal // as requester, steerer or sender, under any alias and in any case
	Code      policy.Code
	Verdict   policy.Verdict
	Kind      Kind
	Commit    string  // an id, old or rewritten, or its first 7 or more digits
	Email     string  // a foreign address, in any case
	Key       KeyName // in any case
	Request   RequestID
	Since     time.Time
	Until     time.Time // only records from before this
	After     *Seq      // only records after this one, and the oldest first
	Cursor    string
	Limit     int
	Export    bool // the first page is recorded as the start of an export
}

// AuditPage is the answer of GET /v1/audit, newest first unless the filter has After.
type AuditPage struct {
	Records    []Record `json:"records"`
	NextCursor string   `json:"next_cursor"`
	// Notices say, for a person, what the list may lack, and what was searched if it is empty.
	Notices []string `json:"notices,omitempty"`
}
