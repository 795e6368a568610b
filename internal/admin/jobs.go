package admin

import (
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/internal/door/config"
)

// JobRoutes lists what a job of GitHub Actions can call. They are on the git listener, which its runner can reach.
func JobRoutes() []Route {
	own := []config.Scope{auth.OwnJob}
	return []Route{
		{"POST " + api.JobRunsPath, []config.Scope{auth.StartJob}, (*Server).createJobRun},
		{"POST " + api.JobRunsPath + "/{id}/renew", own, (*Server).renewJobRun},
		{"POST " + api.JobRunsPath + "/{id}/pull-request", own, (*Server).openJobDraft},
		{"DELETE " + api.JobRunsPath + "/{id}", own, (*Server).endJobRun},
	}
}

// JobHandler returns the handler for [api.JobRunsPath] and what is below it.
func (s *Server) JobHandler() http.Handler {
	return s.handler(authlog.Git, JobRoutes(), "a job can create a run, renew it, open a draft for it and end it")
}

func (s *Server) createJobRun(c *call) error {
	request, err := readBody[api.CreateJobRun](s, c)
	if err != nil {
		return err
	}
	lease, err := s.Runs.CreateForJob(c.Context(), c.caller, request)
	return answer(c, http.StatusCreated, lease, err)
}

// checkOwnRun refuses any run but the job's own, and those that its sandbox has made by a push.
func (s *Server) checkOwnRun(c *call) error {
	run, err := s.Runs.Find(c.Context(), c.run())
	if err != nil {
		return err
	}
	own := c.caller.Run.ID
	isPushed := run.MadeByPush && run.Parent == own
	if run.ID != own && !isPushed {
		return api.Errorf(http.StatusNotFound, api.NotFound, "there is no run %.80q", run.ID)
	}
	return nil
}

func (s *Server) renewJobRun(c *call) error {
	if err := s.checkOwnRun(c); err != nil {
		return err
	}
	request, err := readBody[api.RenewJobRun](s, c)
	if err != nil {
		return err
	}
	lease, err := s.Runs.Renew(c.Context(), c.key.Name, c.run(), api.Renew{TTLSeconds: request.TTLSeconds})
	return answer(c, http.StatusOK, lease, err)
}

// openJobDraft needs a live run, unlike the bot's call: to end a run must stop its job too.
func (s *Server) openJobDraft(c *call) error {
	if err := s.checkOwnRun(c); err != nil {
		return err
	}
	request, err := readBody[api.JobDraft](s, c)
	if err != nil {
		return err
	}
	if request.Draft != nil && !*request.Draft {
		return api.Errorf(http.StatusForbidden, api.ShipDenied,
			"a job may open only drafts; a person can mark one ready on GitHub")
	}
	run, err := s.Runs.Find(c.Context(), c.run())
	if err != nil {
		return err
	}
	if err := run.CheckLive(time.Now()); err != nil {
		return err
	}
	draft := api.PullRequestRequest{Title: request.Title, Body: request.Body}
	pull, err := s.PullRequests.Submit(c.Context(), c.key.Name, run.ID, draft)
	return answer(c, http.StatusOK, pull, err)
}

func (s *Server) endJobRun(c *call) error {
	if err := s.checkOwnRun(c); err != nil {
		return err
	}
	return s.endRun(c)
}
