package api

// Operation is a change that a sandbox asks for through GitHub's API, by whichever route.
type Operation string

// The operations that some class may do.
const (
	OpenDraft       Operation = "open-draft"
	EditPullRequest Operation = "edit-pull-request"
	OpenReady       Operation = "open-ready"
	MarkReady       Operation = "mark-ready"
	Comment         Operation = "comment"
	CommentAsReview Operation = "comment-as-review"
	ReplyToReview   Operation = "reply-to-review"
	CommentOnLines  Operation = "comment-on-lines"
	EditComment     Operation = "edit-comment"
	ResolveThread   Operation = "resolve-thread"
	UnresolveThread Operation = "unresolve-thread"
	AddLabels       Operation = "add-labels"
	RemoveLabel     Operation = "remove-label"
	SetLabels       Operation = "set-labels"
	CloseIssue      Operation = "close-issue"
	ReopenIssue     Operation = "reopen-issue"
	CreateIssue     Operation = "create-issue"
	EditIssue       Operation = "edit-issue"
	AddAssignees    Operation = "add-assignees"
	RemoveAssignees Operation = "remove-assignees"
	SetAssignees    Operation = "set-assignees"
	AddReviewers    Operation = "add-reviewers"
	RemoveReviewers Operation = "remove-reviewers"
	RerunFailedJobs Operation = "rerun-failed-jobs"
)

// Operations that no class may do. They have names so that a denial can say what was asked.
const (
	Merge          Operation = "merge"
	JudgeReview    Operation = "approve-or-request-changes"
	PendingReview  Operation = "pending-review"
	ChangeBase     Operation = "change-base"
	UpdateBranch   Operation = "update-branch"
	OtherOperation Operation = "other"
)
