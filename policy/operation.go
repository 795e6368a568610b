package policy

// APIMode says how much of GitHub's API a run may use through the door.
type APIMode string

// The modes. Any other value is as APIOff.
const (
	APIOff   APIMode = "off"
	APIRead  APIMode = "read"
	APIWrite APIMode = "write"
)

// Reads reports whether the mode lets a run read.
func (m APIMode) Reads() bool { return m == APIRead || m == APIWrite }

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
	ChangeBase     Operation = "change-base"
	UpdateBranch   Operation = "update-branch"
	OtherOperation Operation = "other"
)

// Decision is what becomes of an operation.
type Decision int

// The decisions. The zero value denies.
const (
	Deny         Decision = iota
	Proceed               // it is done at once
	ProceedOnOwn          // it is done on the run's own issue and pull request, and denied elsewhere
	Park                  // it waits for a person's approval
	AskShipGate           // Ship decides, once the branch's tip is verified
)

// decisions is one row of the table of classes. Schedule shares the column of Trusted.
type decisions struct{ autonomous, trusted, untrusted Decision }

func (op Operation) decisions() decisions {
	switch op {
	case OpenDraft, EditPullRequest:
		return decisions{Proceed, Proceed, Proceed}
	case OpenReady, MarkReady:
		return decisions{Deny, AskShipGate, AskShipGate}
	case Comment, CommentAsReview, ReplyToReview:
		return decisions{ProceedOnOwn, Proceed, Park}
	case AddLabels, RemoveLabel, SetLabels:
		return decisions{Proceed, Proceed, Park}
	case CloseIssue, ReopenIssue:
		return decisions{Proceed, Proceed, Proceed}
	case CreateIssue, EditIssue, AddAssignees, RemoveAssignees, SetAssignees, AddReviewers, RemoveReviewers,
		RerunFailedJobs:
		return decisions{Deny, Proceed, Park}
	default:
		return decisions{Deny, Deny, Deny}
	}
}

// DecideOperation says what becomes of an operation in the run's own repository, under APIWrite.
func DecideOperation(class Class, op Operation) Decision {
	switch class {
	case Autonomous:
		return op.decisions().autonomous
	case Trusted, Schedule:
		return op.decisions().trusted
	case Untrusted:
		return op.decisions().untrusted
	default:
		return Deny
	}
}
