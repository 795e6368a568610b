package runs

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/policy"
)

// jobCreation is what a creation has beside the request, if that is a job's.
type jobCreation struct {
	*auth.Job
	caller auth.Caller
	token  auth.JobToken
}

// CreateForJob makes the run of a job of GitHub Actions. Its repository, requester and class are the caller's claims.
func (s *Service) CreateForJob(ctx context.Context, caller auth.Caller, asked api.CreateJobRun) (api.JobLease, error) {
	job := &jobCreation{Job: caller.Job, caller: caller}
	request := api.CreateRun{
		Repo:          job.Repo.Name,
		Requester:     job.Asker,
		RequesterName: job.Login,
		Class:         job.Class,
		Metadata:      job.Metadata,
		Branch:        asked.Branch,
		BranchPrefix:  asked.BranchPrefix,
		Base:          asked.Base,
		Issue:         asked.Issue,
		TTLSeconds:    asked.TTLSeconds,
	}
	if request.Branch == "" && request.BranchPrefix == "" {
		request.BranchPrefix = api.BranchPrefix("agent/job-" + job.WorkflowRun + "/")
	}
	c := &creation{service: s, config: s.Config.For(ctx), key: caller.Key, request: request, job: job}
	lease, err := c.createLease(ctx)
	return api.JobLease{Lease: lease, JobToken: string(job.token)}, err
}

// readJob holds a job's claims against what GitHub says, and fills in what follows from them.
func (c *creation) readJob(ctx context.Context) error {
	if c.job == nil {
		return nil
	}
	if err := c.checkJob(ctx); err != nil {
		return c.callers.audit(ctx, c.refusalRecord(), c.job.Asker, err)
	}
	c.job.token, c.run.Job = auth.NewJobToken(c.job.caller, c.run.ID)
	if c.run.Base != "" || c.run.Issue == 0 {
		return nil
	}
	head, err := c.service.App.OpenPullBranch(ctx, c.run.Repository(), c.run.Issue)
	if head != c.run.Branch {
		c.run.Base = head
	}
	return err
}

func (c *creation) checkJob(ctx context.Context) error {
	if c.run.RepoID != c.job.Repo.ID {
		return api.Errorf(http.StatusForbidden, api.Forbidden,
			"the token is for repository %d, but the App knows %s as %d; if it was just renamed, try again in 5 minutes",
			c.job.Repo.ID, c.run.Repo, c.run.RepoID)
	}
	if c.job.RefIsTrusted {
		return nil
	}
	// On any other branch, an agent may have written the workflow.
	branches, err := c.service.Upstream.Branches(ctx, c.run.Repository())
	if err != nil {
		return err
	}
	if c.job.Ref != branches.Default.Ref() {
		return api.Errorf(http.StatusForbidden, api.Forbidden,
			"the workflow runs on %.200q, which is not the default branch; use an event such as issue_comment, "+
				"or have the door's operator give that ref under the claims of actions", c.job.Ref)
	}
	return nil
}

// findAuthor returns the account whose name the run's commits carry, if there is one.
// That takes a binding, unless GitHub itself has signed who the requester is.
func (c *creation) findAuthor(ctx context.Context) (account policy.Account, found bool, err error) {
	account, bound, err := c.service.Bindings.Resolve(ctx, c.run.Requester)
	if err != nil {
		return account, false, err
	}
	id := c.run.Requester.GitHubID()
	if bound || c.job == nil || id == 0 {
		return account, bound, nil
	}
	user, err := c.service.App.UserByID(ctx, id)
	return user.Account, user.Type == "User", err
}
