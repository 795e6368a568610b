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

func decisionsFor(op api.Operation) decisions {
	switch op {
	case api.OpenDraft, api.EditPullRequest:
		return decisions{proceed, proceed, proceed}
	case api.OpenReady, api.MarkReady:
		return decisions{deny, askShipGate, askShipGate}
	case api.Comment, api.CommentAsReview, api.ReplyToReview:
		return decisions{proceedOnOwn, proceed, park}
	case api.AddLabels, api.RemoveLabel, api.SetLabels:
		return decisions{proceed, proceed, park}
	case api.CloseIssue, api.ReopenIssue:
		return decisions{proceed, proceed, proceed}
	case api.CreateIssue, api.EditIssue, api.AddAssignees, api.RemoveAssignees, api.SetAssignees,
		api.AddReviewers, api.RemoveReviewers, api.RerunFailedJobs:
		return decisions{deny, proceed, park}
	default:
		return decisions{deny, deny, deny}
	}
}

// decideOperation says what becomes of an operation in the run's own repository, under APIWrite.
func decideOperation(class policy.Class, op api.Operation) decision {
	switch class {
	case policy.Autonomous:
		return decisionsFor(op).autonomous
	case policy.Trusted, policy.Schedule:
		return decisionsFor(op).trusted
	case policy.Untrusted:
		return decisionsFor(op).untrusted
	default:
		return deny
	}
}
