package api

import (
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// FreezeID names a freeze.
type FreezeID string

// CreateFreeze is the body of POST /v1/freezes. With neither Repo nor Principal
// it stops everything; with both, that person in that repository.
type CreateFreeze struct {
	Reason    string           `json:"reason"`
	Repo      policy.RepoName  `json:"repo,omitempty"`
	Principal policy.Principal `json:"principal,omitempty"` // stands for its aliases too
}

// Freeze stops new runs, and every sandbox and pull request call, in its scope.
type Freeze struct {
	ID FreezeID `json:"id"`
	CreateFreeze
	RepoID    policy.RepoID `json:"repo_id,omitempty"`
	Key       KeyName       `json:"key"` // that made it
	CreatedAt time.Time     `json:"created_at"`
	// Notice, only in the answer that makes the freeze, says that the door knows nobody by that principal.
	Notice string `json:"notice,omitempty"`
}

// FreezeList is the answer of GET /v1/freezes: those in force, oldest first.
type FreezeList struct {
	Freezes []Freeze `json:"freezes"`
}

// EndRun is the optional body of DELETE /v1/runs/{id}.
type EndRun struct {
	Reason string `json:"reason,omitempty"`
}

// EndRuns is the body of POST /v1/runs/end. It takes one of All, Token and Key, or else Requester, Repo or both.
type EndRuns struct {
	Requester policy.Principal `json:"requester,omitempty"` // stands for its aliases too
	Repo      policy.RepoName  `json:"repo,omitempty"`
	All       bool             `json:"all,omitempty"`
	Token     string           `json:"token,omitempty"` // a run's
	Key       KeyName          `json:"key,omitempty"`   // the runs that a call with this API key created or changed
	Reason    string           `json:"reason,omitempty"`
}

// EndedRuns is the answer of POST /v1/runs/end.
type EndedRuns struct {
	Runs     []RunID `json:"runs"`                // those that were live
	TokenRun RunID   `json:"token_run,omitempty"` // the run whose Token was given, live or not
	Notice   string  `json:"notice,omitempty"`    // says that the door knows nobody by that Requester
}

// People returns those whose freeze stops the run: whoever asked for it, set it off or has steered it.
func (r Run) People() []policy.Principal {
	people := []policy.Principal{r.Requester, r.TriggeredBy}
	for _, steerer := range r.Steerers {
		people = append(people, steerer.Principal)
	}
	return people
}
