package admin

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/authlog"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// This file keeps a narrowed key within its bounds. Each call meets checkRouteBounds, and each body checkBodyBounds.
// What a list may show is in visible.go.

// routeBounds has the routes that a narrowed key may use, with what its path must meet. It may use no other.
var routeBounds = map[string]func(*Server, *call) error{
	"POST /v1/runs":                   (*Server).anyPath,
	"GET /v1/runs":                    (*Server).anyPath,
	"POST " + endRunsPath:             (*Server).anyPath,
	"GET /v1/runs/{id}":               (*Server).maySeeRun,
	"GET /v1/runs/{id}/actions":       (*Server).maySeeRun,
	"POST /v1/runs/{id}/acknowledge":  (*Server).maySeeRun,
	"DELETE /v1/runs/{id}":            (*Server).mayEndRun,
	"POST /v1/runs/{id}/renew":        (*Server).mayDriveRun,
	"POST /v1/runs/{id}/events":       (*Server).mayDriveRun,
	"POST /v1/runs/{id}/approvals":    (*Server).mayDriveRun,
	"POST /v1/runs/{id}/rejections":   (*Server).mayDriveRun,
	"POST /v1/runs/{id}/grants":       (*Server).mayDriveRun,
	"POST /v1/runs/{id}/rewrite":      (*Server).mayDriveRun,
	"POST /v1/runs/{id}/pull-request": (*Server).mayDriveRun,
	"GET /v1/actions":                 (*Server).anyPath,
	"POST /v1/freezes":                (*Server).anyPath,
	"GET /v1/freezes":                 (*Server).anyPath,
	"DELETE /v1/freezes/{id}":         (*Server).mayLiftFreeze,
	"GET /v1/bindings":                (*Server).mayUseBindings,
	"PUT /v1/bindings/{principal}":    (*Server).mayChangeBinding,
	"DELETE /v1/bindings/{principal}": (*Server).mayChangeBinding,
	"GET /v1/audit":                   (*Server).anyPath,
}

func (s *Server) checkRouteBounds(c *call, route Route) error {
	if !c.key.Bounds.IsNarrowed() {
		return nil
	}
	check, known := routeBounds[route.Pattern]
	if !known {
		return s.outside(c, "this is about the whole door; use GET /v1/audit, or set bindings one by one")
	}
	return check(s, c)
}

// outside counts and returns the refusal of a call that leaves its key's bounds.
func (s *Server) outside(c *call, format string, args ...any) error {
	s.AuthLog.Failed(c.Context(), authlog.Forbidden.On(c.listener), "")
	return api.Errorf(http.StatusForbidden, api.Forbidden,
		"the key %q is narrowed, and %s", c.key.Name, fmt.Sprintf(format, args...))
}

func (*Server) anyPath(*call) error { return nil }

// visibleRun answers for a run outside the bounds as for one that does not exist.
func (s *Server) visibleRun(c *call, id api.RunID) (*store.Run, error) {
	run, err := s.Runs.Find(c.Context(), id)
	if err != nil {
		return nil, err
	}
	if !c.key.Bounds.HasRun(run.Run) {
		return nil, api.Errorf(http.StatusNotFound, api.NotFound, "there is no run %.80q", id)
	}
	return run, nil
}

func (s *Server) maySeeRun(c *call) error {
	_, err := s.visibleRun(c, c.run())
	return err
}

// groupOf returns all the runs that share a token with this one. A change of one can pass to the others.
func (s *Server) groupOf(c *call, id api.RunID) ([]*store.Run, error) {
	run, err := s.visibleRun(c, id)
	if err != nil {
		return nil, err
	}
	owner, err := s.Runs.Find(c.Context(), run.TokenOwner())
	if err != nil {
		return nil, err
	}
	group, err := s.Runs.Group(c.Context(), owner)
	if err != nil {
		return nil, err
	}
	for _, member := range group {
		if !c.key.Bounds.HasRun(member.Run) {
			return nil, s.outside(c, "run %s shares its token with a run outside its bounds; use a wider key", id)
		}
	}
	return append(group, run), nil // it may have ended
}

func (s *Server) mayEndRun(c *call) error {
	_, err := s.groupOf(c, c.run())
	return err
}

func (s *Server) mayDriveRun(c *call) error { return s.mayDrive(c, c.run()) }

// mayDrive asks for all that the run's sandbox was granted, since whoever drives a run can have that.
func (s *Server) mayDrive(c *call, id api.RunID) error {
	if !c.key.Bounds.IsNarrowed() {
		return nil
	}
	group, err := s.groupOf(c, id)
	if err != nil {
		return err
	}
	for _, run := range group {
		if err := s.checkNames(c, reflect.ValueOf([]any{run.ReadRepos, run.Sources})); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) mayLiftFreeze(c *call) error {
	id := api.FreezeID(c.PathValue("id"))
	all, err := s.Runs.Freezes.List(c.Context())
	if err != nil {
		return err
	}
	for _, freeze := range c.visibleFreezes(all.Freezes) {
		if freeze.ID == id {
			return s.mayFreeze(c, freeze.CreateFreeze)
		}
	}
	return api.Errorf(http.StatusNotFound, api.NotFound, "no freeze %.80q is in force", id)
}

func (s *Server) mayFreeze(c *call, freeze api.CreateFreeze) error {
	bounds := c.key.Bounds
	if bounds.Surfaces != nil || bounds.Classes != nil {
		return s.outside(c, "a freeze holds for every surface and class; end the runs instead, or use a wider key")
	}
	if freeze.Repo == "" {
		return s.outside(c, "a freeze with no repo holds in every repository; give one, or use a wider key")
	}
	return nil
}

func (s *Server) mayUseBindings(c *call) error {
	if c.key.Bounds.Repos != nil || c.key.Bounds.Classes != nil {
		return s.outside(c, "a binding holds for every repository and class; use a key that has at most surfaces")
	}
	return nil
}

func (s *Server) mayChangeBinding(c *call) error {
	if err := s.mayUseBindings(c); err != nil {
		return err
	}
	principal, err := c.principal()
	if err != nil {
		return err
	}
	return s.mayRebind(c, principal)
}

// mayRebind refuses a principal who is outside the bounds, or whose binding also has a name that is.
func (s *Server) mayRebind(c *call, principal policy.Principal) error {
	if err := s.checkName(c, principal); err != nil {
		return err
	}
	binding, err := s.Store.Binding(c.Context(), principal)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if !c.seesAllOf(binding) {
		return s.outside(c, "the binding of %s is also for another surface; use a wider key", principal)
	}
	return nil
}

// checkBodyBounds holds to the bounds each name in a body, and then what the body implies.
func (s *Server) checkBodyBounds(c *call, body any) error {
	if !c.key.Bounds.IsNarrowed() {
		return nil
	}
	if approval, isApproval := body.(api.Approval); isApproval {
		approval.Class = "" // that of the person's answer, and of no run
		body = approval
	}
	if err := s.checkNames(c, reflect.ValueOf(body)); err != nil {
		return err
	}
	switch body := body.(type) {
	case api.CreateRun:
		return s.mayCreate(c, body)
	case api.CreateFreeze:
		return s.mayFreeze(c, body)
	}
	return nil
}

func (s *Server) mayCreate(c *call, request api.CreateRun) error {
	if request.Parent != "" {
		err := s.mayDrive(c, request.Parent)
		if api.CodeOf(err) == api.NotFound {
			return api.Invalidf("the parent, %.80q, is no run", request.Parent)
		}
		return err
	}
	asker := request.Requester
	if len(request.Events) > 0 {
		asker = request.Events[0].Sender
	}
	class, err := policy.ClassFor(asker, request.Class)
	if err != nil {
		return api.Invalidf("%v", err)
	}
	return s.checkName(c, class)
}

// checkNames goes by types and not by fields, so that a new field cannot be forgotten.
func (s *Server) checkNames(c *call, value reflect.Value) error {
	var parts []reflect.Value
	switch value.Kind() {
	case reflect.String:
		if value.Len() > 0 {
			return s.checkName(c, value.Interface())
		}
	case reflect.Pointer, reflect.Interface:
		parts = append(parts, value.Elem())
	case reflect.Slice:
		for _, item := range value.Seq2() {
			parts = append(parts, item)
		}
	case reflect.Struct:
		for _, field := range value.Fields() {
			parts = append(parts, field)
		}
	}
	for _, part := range slices.DeleteFunc(parts, func(v reflect.Value) bool { return !v.IsValid() }) {
		if err := s.checkNames(c, part); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) checkName(c *call, name any) error {
	bounds := c.key.Bounds
	switch name := name.(type) {
	case policy.Principal:
		if !bounds.HasPerson(name) {
			return s.outside(c, "%s is not among its surfaces", name.Surface())
		}
	case policy.Class:
		if !bounds.HasClass(name) {
			return s.outside(c, "%.40q is not among its classes", name)
		}
	case policy.RepoName:
		return s.checkRepos(c, string(name))
	case policy.RepoPattern:
		return s.checkRepos(c, string(name))
	case policy.Source:
		if repo, _, _ := name.Pinned(); repo != "" {
			return s.checkRepos(c, string(repo))
		}
	}
	return nil
}

// checkRepos also asks where a name leads, since GitHub follows a repository that was renamed or transferred.
func (s *Server) checkRepos(c *call, text string) error {
	bounds := c.key.Bounds
	if bounds.Repos == nil {
		return nil
	}
	pattern, err := policy.ParseRepoPattern(text)
	if err != nil {
		return api.Invalidf("%v", err)
	}
	if !bounds.HasRepos(pattern) {
		return s.outside(c, "%s is not among its repos", pattern)
	}
	if !pattern.Exact() {
		return nil
	}
	repo, err := s.Runs.Freezes.FindRepo(c.Context(), policy.RepoName(pattern))
	if api.CodeOf(err) == api.RepoNotFound {
		return nil
	}
	if err != nil {
		return err
	}
	if !bounds.HasRepo(repo.Name) {
		return s.outside(c, "%s now has a name that is not among its repos", pattern)
	}
	return nil
}
