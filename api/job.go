package api

import "github.com/gitdoor/gitdoor/policy"

// JobRunsPath is where, on the git listener, a job of GitHub Actions posts a [CreateJobRun], with its ID token
// as the Bearer. Below it the job token can DELETE /ID, and POST /ID/renew and /ID/pull-request.
const JobRunsPath = "/-/runs"

// CreateJobRun is all that a job chooses of its run. The rest comes from its token's claims.
type CreateJobRun struct {
	Branch       policy.Branch `json:"branch,omitempty"`
	BranchPrefix BranchPrefix  `json:"branch_prefix,omitempty"` // in place of Branch; with neither, the door picks one
	Base         policy.Branch `json:"base,omitempty"`
	Issue        int           `json:"issue,omitempty"` // the branch of an open pull request is the default Base
	TTLSeconds   int64         `json:"ttl_seconds,omitempty"`
}

// JobLease is a job's run. The sandbox gets the Lease's env, and never the JobToken.
type JobLease struct {
	Lease
	JobToken string `json:"job_token"`
}

// RenewJobRun is the body of POST /-/runs/{id}/renew.
type RenewJobRun struct {
	TTLSeconds int64 `json:"ttl_seconds,omitempty"`
}

// JobDraft is the body of POST /-/runs/{id}/pull-request.
type JobDraft struct {
	Title string  `json:"title,omitempty"`
	Body  *string `json:"body,omitempty"`
	Draft *bool   `json:"draft,omitempty"` // may only be true
}
