package sandboxclient

import (
	"context"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// Job is the run of a job of GitHub Actions, with the few calls that its job token can make.
type Job struct {
	api.Lease
	client Client
}

// StartJob exchanges a job's ID token for a run, on the door's git listener. A nil client is http.DefaultClient.
func StartJob(ctx context.Context, client *http.Client, doorURL, idToken string, run api.CreateJobRun) (*Job, error) {
	door := Client{URL: doorURL, Key: idToken, HTTP: client}
	lease, err := send[api.JobLease](ctx, &door, http.MethodPost, api.JobRunsPath, nil, run)
	if err != nil {
		return nil, err
	}
	door.Key = lease.JobToken
	return &Job{lease.Lease, door}, nil
}

// Renew extends the run.
func (j *Job) Renew(ctx context.Context, renew api.RenewJobRun) (api.Lease, error) {
	return send[api.Lease](ctx, &j.client, http.MethodPost, jobRunPath(j.ID)+"/renew", nil, renew)
}

// OpenDraft opens or edits the pull request of the run, or of a child that a push has made.
func (j *Job) OpenDraft(ctx context.Context, id api.RunID, draft api.JobDraft) (api.PullRequest, error) {
	return send[api.PullRequest](ctx, &j.client, http.MethodPost, jobRunPath(id)+"/pull-request", nil, draft)
}

// End ends the run, with its children.
func (j *Job) End(ctx context.Context) error {
	_, err := call[struct{}](ctx, &j.client, http.MethodDelete, jobRunPath(j.ID), nil, nil)
	return err
}

func jobRunPath(id api.RunID) string {
	return api.JobRunsPath + strings.TrimPrefix(runPath(id), "/v1/runs")
}
