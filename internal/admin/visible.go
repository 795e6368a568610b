package admin

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// This file says what the lists show to a narrowed key.

// pages is a list that is read a page at a time.
type pages[T any] struct {
	read     func(cursor string, limit int) (items []T, next string, err error)
	isShown  func(T) (bool, error)
	position func(T) int64 // as a cursor gives it
}

// fill reads on until it has a page of items that are shown, so that only the last page is short.
func (p pages[T]) fill(cursor string, limit int) (page []T, next string, err error) {
	if limit < 0 {
		return p.read(cursor, limit) // which says what is wrong
	}
	size := min(cmp.Or(limit, search.DefaultLimit), search.MaxLimit)
	page = []T{}
	for step := size + 1; ; step = min(4*step, search.MaxLimit) {
		items, next, err := p.read(cursor, step)
		if err != nil {
			return nil, "", err
		}
		for _, item := range items {
			isShown, err := p.isShown(item)
			if err != nil {
				return nil, "", err
			}
			if !isShown {
				continue
			}
			if len(page) == size {
				return page, strconv.FormatInt(p.position(page[size-1]), 10), nil
			}
			page = append(page, item)
		}
		if next == "" {
			return page, "", nil
		}
		cursor = next
	}
}

// runSight returns a function that says whether a run is within the key's bounds, and reads each run once.
func (s *Server) runSight(c *call) func(api.RunID) (bool, error) {
	known := map[api.RunID]bool{}
	return func(id api.RunID) (bool, error) {
		if !c.key.Bounds.IsNarrowed() {
			return true, nil
		}
		if isSeen, asked := known[id]; asked {
			return isSeen, nil
		}
		run, err := s.Store.Run(c.Context(), id)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		known[id] = c.key.Bounds.HasRun(run.Run)
		return known[id], nil
	}
}

func (s *Server) visibleRuns(c *call, filter api.RunFilter) (api.RunPage, error) {
	ctx := c.Context()
	if !c.key.Bounds.IsNarrowed() {
		return s.Runs.List(ctx, filter)
	}
	if err := s.checkNames(c, reflect.ValueOf(filter.Requester)); err != nil { // it would show whose alias that is
		return api.RunPage{}, err
	}
	runs, next, err := pages[*store.Run]{
		read: func(cursor string, limit int) ([]*store.Run, string, error) {
			filter.Cursor = cursor
			filter.Limit = limit
			return s.Store.Runs(ctx, filter)
		},
		isShown:  func(run *store.Run) (bool, error) { return c.key.Bounds.HasRun(run.Run), nil },
		position: func(run *store.Run) int64 { return run.Serial },
	}.fill(filter.Cursor, filter.Limit)
	views := lists.Map(runs, func(run *store.Run) api.Run { return s.Runs.View(ctx, run) })
	return api.RunPage{Runs: views, NextCursor: next}, err
}

// visibleRecords returns a page of the log, less what is not known to be within the key's bounds.
func (s *Server) visibleRecords(c *call, filter api.AuditFilter) (api.AuditPage, error) {
	ctx := c.Context()
	bounds := c.key.Bounds
	if !bounds.IsNarrowed() {
		return s.Store.Audit(ctx, filter)
	}
	if err := s.checkNames(c, reflect.ValueOf([]policy.Principal{filter.Requester, filter.Person})); err != nil {
		return api.AuditPage{}, err
	}
	if len(bounds.Repos) == 1 && bounds.Repos[0].Exact() {
		filter.Repo = cmp.Or(filter.Repo, policy.RepoName(bounds.Repos[0])) // so that the index does the work
	}
	seesRun := s.runSight(c)
	records, next, err := pages[api.Record]{
		read: func(cursor string, limit int) ([]api.Record, string, error) {
			filter.Cursor = cursor
			filter.Limit = limit
			page, err := s.Store.Audit(ctx, filter)
			return page.Records, page.NextCursor, err
		},
		isShown: func(record api.Record) (bool, error) {
			switch {
			case !bounds.HasRepo(record.Repo):
				return false, nil
			case record.Run != "":
				return seesRun(record.Run)
			case record.Binding != nil:
				return bounds.Classes == nil && c.seesAllOf(*record.Binding), nil
			}
			return bounds.Classes == nil && bounds.HasPerson(cmp.Or(record.Sender, record.Requester)), nil
		},
		position: func(record api.Record) int64 { return int64(record.Seq) },
	}.fill(filter.Cursor, filter.Limit)
	return api.AuditPage{Records: records, NextCursor: next}, err
}

// visibleFreezes keeps those that could stop one of the key's runs, and that name nothing outside its bounds.
func (c *call) visibleFreezes(all []api.Freeze) []api.Freeze {
	return slices.DeleteFunc(all, func(freeze api.Freeze) bool {
		otherRepo := freeze.Repo != "" && !c.key.Bounds.HasRepo(freeze.Repo)
		otherPerson := freeze.Principal != "" && !c.key.Bounds.HasPerson(freeze.Principal)
		return otherRepo || otherPerson
	})
}

// visibleBindings shows each binding by its names on the key's surfaces, if it has any.
func (c *call) visibleBindings(all []api.Binding) []api.Binding {
	visible := []api.Binding{}
	for _, binding := range all {
		names := lists.Filter(namesOf(binding), c.key.Bounds.HasPerson)
		if len(names) > 0 {
			binding.Principal = names[0]
			binding.Aliases = names[1:]
			visible = append(visible, binding)
		}
	}
	return visible
}

func (c *call) seesAllOf(binding api.Binding) bool {
	isOutside := func(name policy.Principal) bool { return !c.key.Bounds.HasPerson(name) }
	return !slices.ContainsFunc(namesOf(binding), isOutside)
}

func namesOf(binding api.Binding) []policy.Principal {
	return append([]policy.Principal{binding.Principal}, binding.Aliases...)
}

// hideOtherBinding takes from a conflict the name of the binding that is in the way, which may be on another surface.
func (c *call) hideOtherBinding(err error) error {
	if c.key.Bounds.Surfaces == nil || api.CodeOf(err) != api.BindingConflict {
		return err
	}
	return api.Errorf(http.StatusConflict, api.BindingConflict,
		"another binding, or the config file, has that login or principal; a key that is not narrowed is told which")
}

// hideOtherRun takes from an error the run that is in the way, if that is outside the key's bounds.
func (s *Server) hideOtherRun(c *call, err error) error {
	problem, isProblem := errors.AsType[*api.Error](err)
	if !isProblem || problem.Run == "" || !c.key.Bounds.IsNarrowed() {
		return err
	}
	if _, unseen := s.visibleRun(c, problem.Run); unseen == nil {
		return err
	}
	return api.Errorf(problem.Status, problem.Code, "a run outside this key's bounds is in the way")
}
