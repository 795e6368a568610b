package admin

import (
	"context"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
)

func (s *Server) listActions(c *call) error {
	actions, err := s.Runs.Actions(c.Context(), c.run())
	return answer(c, http.StatusOK, actions, err)
}

func (s *Server) listAllActions(c *call) error {
	filter, err := filterOf(c, api.ParseActionFilter)
	if err != nil {
		return err
	}
	if filter.Run != "" {
		if _, err := s.visibleRun(c, filter.Run); err != nil {
			return err
		}
	}
	seesRun := s.runSight(c)
	actions, next, err := pages[store.Action]{
		read: func(cursor string, limit int) ([]store.Action, string, error) {
			filter.Cursor = cursor
			filter.Limit = limit
			return s.Store.Actions(c.Context(), filter)
		},
		isShown:  func(action store.Action) (bool, error) { return seesRun(action.Run) },
		position: func(action store.Action) int64 { return action.Position },
	}.fill(filter.Cursor, filter.Limit)
	list := api.ActionList{Actions: []api.Action{}, NextCursor: next}
	for _, action := range actions {
		list.Actions = append(list.Actions, action.Action)
	}
	return answer(c, http.StatusOK, list, err)
}

func (s *Server) approve(c *call) error {
	return onRun(s, c, func(ctx context.Context, key api.KeyName, id api.RunID, asked api.Approval) (api.Approval, error) {
		asked.Outcome, asked.OutcomeReason = "", ""
		approval, err := s.Runs.Approve(ctx, key, id, asked)
		if err == nil && approval.Action != "" {
			approval.Outcome, approval.OutcomeReason = s.Gateway.MakeApproved(ctx, id, approval.Action)
		}
		return approval, err
	})
}
