package admin

import (
	"context"
	_ "embed"
	"io"
	"net/http"
	"net/url"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/policy"
)

//go:embed openapi.yaml
var openAPI []byte

const pagePath = "/audit"

// Routes lists everything that the listener serves.
func Routes() []Route {
	var (
		bot      = []config.Scope{config.RunsWrite}
		identity = []config.Scope{config.IdentityWrite}
		incident = []config.Scope{config.IncidentWrite}
		reviewer = []config.Scope{config.AuditRead}
	)
	return []Route{
		{"POST /v1/runs", bot, (*Server).createRun},
		{"GET /v1/runs", append(bot, config.AuditRead, config.IncidentWrite), (*Server).listRuns},
		{"POST " + endRunsPath, incident, (*Server).endRuns},
		{"GET /v1/runs/{id}", append(bot, config.AuditRead, config.IncidentWrite), (*Server).getRun},
		{"DELETE /v1/runs/{id}", append(bot, config.IncidentWrite), (*Server).endRun},
		{"POST /v1/runs/{id}/renew", bot, (*Server).renew},
		{"POST /v1/runs/{id}/events", bot, (*Server).steer},
		{"GET /v1/runs/{id}/actions", append(bot, config.AuditRead), (*Server).listActions},
		{"POST /v1/runs/{id}/approvals", bot, (*Server).approve},
		{"POST /v1/runs/{id}/rejections", bot, (*Server).reject},
		{"POST /v1/runs/{id}/grants", bot, (*Server).grant},
		{"POST /v1/runs/{id}/acknowledge", incident, (*Server).acknowledge},
		{"POST /v1/runs/{id}/rewrite", bot, (*Server).rewrite},
		{"POST /v1/runs/{id}/pull-request", bot, (*Server).submitPullRequest},
		{"GET /v1/actions", append(bot, config.AuditRead), (*Server).listAllActions},
		{"POST /v1/freezes", incident, (*Server).freeze},
		{"GET /v1/freezes", append(incident, config.AuditRead, config.RunsWrite), (*Server).listFreezes},
		{"DELETE /v1/freezes/{id}", incident, (*Server).unfreeze},
		{"GET /v1/bindings", append(identity, config.AuditRead, config.RunsWrite), (*Server).listBindings},
		{"POST /v1/bindings", identity, (*Server).importBindings},
		{"PUT /v1/bindings/{principal}", identity, (*Server).putBinding},
		{"DELETE /v1/bindings/{principal}", identity, (*Server).deleteBinding},
		{"GET /v1/audit", reviewer, (*Server).listAudit},
		{"GET /v1/openapi.yaml", nil, (*Server).describe},
		{"GET /healthz", nil, (*Server).alive},
		{"GET /readyz", nil, (*Server).ready},
		{"GET /metrics", nil, (*Server).metrics},
		{"GET " + pagePath, reviewer, (*Server).page},
		{"GET " + pagePath + "/", reviewer, (*Server).page},
		{"GET /{$}", nil, (*Server).home},
	}
}

func (c *call) run() api.RunID { return api.RunID(c.PathValue("id")) }

// answer sends a value, unless there is an error to return.
func answer[T any](c *call, status int, value T, err error) error {
	if err != nil {
		return err
	}
	httpx.WriteJSON(c.w, status, value)
	return nil
}

func noContent(c *call, err error) error {
	if err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// withBody serves a call that takes a body.
func withBody[In, Out any](
	s *Server, c *call, status int, do func(context.Context, api.KeyName, In) (Out, error),
) error {
	in, err := readBody[In](s, c)
	if err != nil {
		return err
	}
	out, err := do(c.Context(), c.key.Name, in)
	return answer(c, status, out, err)
}

func (s *Server) importBindings(c *call) error {
	return withBody(s, c, http.StatusOK, s.Bindings.Import)
}

// onRun serves a call that takes a run and a body.
func onRun[In, Out any](
	s *Server, c *call, do func(context.Context, api.KeyName, api.RunID, In) (Out, error),
) error {
	return withBody(s, c, http.StatusOK, func(ctx context.Context, key api.KeyName, in In) (Out, error) {
		return do(ctx, key, c.run(), in)
	})
}

func (s *Server) renew(c *call) error             { return onRun(s, c, s.Runs.Renew) }
func (s *Server) steer(c *call) error             { return onRun(s, c, s.Runs.Steer) }
func (s *Server) reject(c *call) error            { return onRun(s, c, s.Runs.Reject) }
func (s *Server) grant(c *call) error             { return onRun(s, c, s.Runs.Grant) }
func (s *Server) acknowledge(c *call) error       { return onRun(s, c, s.Runs.Acknowledge) }
func (s *Server) rewrite(c *call) error           { return onRun(s, c, s.Rewrites.Rewrite) }
func (s *Server) submitPullRequest(c *call) error { return onRun(s, c, s.PullRequests.Submit) }

func (s *Server) createRun(c *call) error {
	const maxKeyBytes = 255
	request, err := readBody[api.CreateRun](s, c)
	if err != nil {
		return err
	}
	request.IdempotencyKey = c.Header.Get("Idempotency-Key")
	if len(request.IdempotencyKey) > maxKeyBytes {
		return api.BadRequestf("the Idempotency-Key is over %d bytes", maxKeyBytes)
	}
	lease, err := s.Runs.Create(c.Context(), c.key, request)
	if err == nil && request.IdempotencyKey != "" { // the run may be an old one, and have grown since
		err = s.mayDrive(c, lease.ID)
	}
	return answer(c, http.StatusCreated, lease, err)
}

// filterOf does not take URL.Query, which drops what it cannot decode: the filter would match more.
func filterOf[F any](c *call, parse func(url.Values) (F, error)) (filter F, err error) {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return filter, api.BadRequestf("the query cannot be decoded: %v", err)
	}
	return parse(query)
}

func (s *Server) listRuns(c *call) error {
	filter, err := filterOf(c, api.ParseRunFilter)
	if err != nil {
		return err
	}
	page, err := s.visibleRuns(c, filter)
	return answer(c, http.StatusOK, page, err)
}

func (s *Server) getRun(c *call) error {
	run, err := s.Runs.Get(c.Context(), c.run())
	return answer(c, http.StatusOK, run, err)
}

func (s *Server) endRun(c *call) error {
	request, err := readBody[api.EndRun](s, c)
	if err != nil {
		return err
	}
	return noContent(c, s.Runs.End(c.Context(), c.key.Name, c.run(), request.Reason))
}

func (s *Server) listBindings(c *call) error {
	all, err := s.Bindings.List(c.Context())
	return answer(c, http.StatusOK, api.BindingList{Bindings: c.visibleBindings(all)}, err)
}

func (c *call) principal() (policy.Principal, error) {
	principal, err := policy.ParsePrincipal(c.PathValue("principal"))
	if err != nil {
		return "", api.Invalidf("%v", err)
	}
	return principal, nil
}

func (s *Server) putBinding(c *call) error {
	principal, err := c.principal()
	if err != nil {
		return err
	}
	put, err := readBody[api.PutBinding](s, c)
	if err != nil {
		return err
	}
	binding, err := s.Bindings.Put(c.Context(), c.key.Name, principal, put)
	return answer(c, http.StatusOK, binding, err)
}

func (s *Server) deleteBinding(c *call) error {
	principal, err := c.principal()
	if err != nil {
		return err
	}
	return noContent(c, s.Bindings.Delete(c.Context(), c.key.Name, principal))
}

func (*Server) describe(c *call) error {
	c.w.Header().Set("Content-Type", "application/yaml")
	_, _ = c.w.Write(openAPI)
	return nil
}

func (*Server) alive(c *call) error {
	_, _ = io.WriteString(c.w, "ok\n")
	return nil
}

func (s *Server) ready(c *call) error {
	if err := s.Ready(c.Context()); err != nil {
		return api.Errorf(http.StatusServiceUnavailable, policy.Unavailable, "%v", err)
	}
	return s.alive(c)
}

func (s *Server) metrics(c *call) error {
	promhttp.HandlerFor(s.Metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(c.w, c.Request)
	return nil
}

func (*Server) home(c *call) error {
	http.Redirect(c.w, c.Request, pagePath, http.StatusFound)
	return nil
}
