package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/auditpage"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/policy"
)

// admit finds a call's caller, and refuses unless they have a grant for the route, and it is within their bounds.
func (s *Server) admit(c *call, route Route) error {
	if len(route.Grants) == 0 || auditpage.IsAsset(c.URL.Path) {
		return nil
	}
	caller, err := s.Auth.Authenticate(c.Context(), credential(c.Request), route.Grants)
	c.Request = c.WithContext(audit.WithKey(c.Context(), caller.Key.Name, caller.Subject))
	if err != nil {
		return s.refuseCredential(c, route, err)
	}
	c.caller = caller
	c.key = caller.Key
	if !c.key.HasAny(route.Grants...) {
		return s.refuseKey(c, route)
	}
	s.AuthLog.KeyUsed(c.Context())
	if err := sameOrigin.Check(c.Request); err != nil {
		return api.Errorf(http.StatusForbidden, api.Forbidden, "a page of another site may not make this call: %v", err)
	}
	return s.checkRouteBounds(c, route)
}

// sameOrigin matters behind a sign-in proxy, which adds a person's token to whatever their browser sends.
var sameOrigin = http.NewCrossOriginProtection()

func isPage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, pagePath) }

// credential returns the request's Bearer token. The read-only page also takes
// a Basic password, since that is what a browser can ask for; the API does not,
// so that no other site can make a browser call it.
func credential(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok && isPage(r) {
		return password
	}
	return httpx.BearerToken(r)
}

const noSelfBinding = "; nobody can claim a login for themselves: an identity admin sets the binding"

func changesBindings(c *call, route Route) bool {
	return route.Grants[0] == config.IdentityWrite && c.Method != http.MethodGet
}

// refuseCredential writes nothing to the audit log, or anyone could fill that.
func (s *Server) refuseCredential(c *call, route Route, err error) error {
	refusal, isRefusal := errors.AsType[*auth.Refusal](err)
	if !isRefusal {
		return err
	}
	if authlog.HasCredential(c.Request) {
		s.AuthLog.Failed(c.Context(), refusal.Cause.On(c.listener), "")
	}
	problem := *refusal.Problem
	if problem.Status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	switch {
	case refusal != auth.ErrUnknown:
	case c.listener == authlog.Git:
		problem.Message = "send as Authorization: Bearer a job's ID token to create a run, and its job_token after that"
	case isPage(c.Request):
		problem.Message = "this door has no such key. A run's token is not one"
	default:
		problem.Message = fmt.Sprintf(
			"send an API key with the grant %s as Authorization: Bearer; a run's token is not one", route.Grants[0])
	}
	if changesBindings(c, route) {
		problem.Message += noSelfBinding
	}
	return &problem
}

func (s *Server) refuseKey(c *call, route Route) error {
	s.AuthLog.Failed(c.Context(), authlog.Forbidden.On(c.listener), "")
	needed := route.Grants[0]
	refusal := api.Errorf(http.StatusForbidden, api.Forbidden, "the key %q lacks the grant %s", c.key.Name, needed)
	if isPage(c.Request) {
		refusal.Message = fmt.Sprintf("the key %q cannot read the audit log: it lacks the grant %s", c.key.Name, needed)
	}
	if !changesBindings(c, route) {
		return refusal
	}
	refusal.Message += noSelfBinding
	_, err := s.Store.Append(c.Context(), api.Record{
		Kind:    api.KindBinding,
		Action:  "refused",
		Verdict: policy.Refused,
		Code:    refusal.Code,
		Reason:  fmt.Sprintf("%s %.300q without the grant %s", c.Method, c.URL.Path, needed),
	})
	return errors.Join(refusal, err)
}

// askForKey refuses a request for the page. A browser asks for a password again only after a 401, so it gets
// one even for a valid key. Behind a sign-in proxy no password would help, so there it is asked for none.
func (s *Server) askForKey(c *call, problem *api.Error) {
	status := problem.Status
	if _, _, typed := c.BasicAuth(); typed && status == http.StatusForbidden {
		status = http.StatusUnauthorized
	}
	if !auth.IsIDToken(httpx.BearerToken(c.Request)) {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="gitdoor: any name, and an audit:read key as the password"`)
	}
	var why string
	if credential(c.Request) != "" {
		why = strings.ToUpper(problem.Message[:1]) + problem.Message[1:] + "."
	}
	auditpage.AskForKey(c.w, s.Log, status, why)
}
