package runs

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/auth"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
)

var errNoHolder = api.Errorf(http.StatusNotFound, api.NotFound,
	"no run has this token, so it opens nothing here; it may be cut short, or another door's")

// Holder returns the run whose token this is, or was until it was replaced. It admits nobody.
func (s *Service) Holder(ctx context.Context, token Token) (api.RunID, error) {
	id, err := s.Store.TokenHolder(ctx, token.hash())
	if errors.Is(err, store.ErrNotFound) {
		return "", errNoHolder
	}
	return id, err
}

// leakedFrom returns the run whose token or job token this is, if the key may know of it.
func (s *Service) leakedFrom(ctx context.Context, key config.APIKey, token string) (api.RunID, error) {
	run, err := auth.JobToken(token).Run(ctx, s.Store)
	if errors.Is(err, store.ErrNotFound) {
		var id api.RunID
		id, err = s.Holder(ctx, Token(token))
		if err != nil {
			return "", err
		}
		run, err = s.Find(ctx, id)
	}
	if err != nil {
		return "", err
	}
	if !key.Bounds.HasRun(run.Run) {
		return "", errNoHolder
	}
	return run.ID, nil
}

// EndByToken ends the run whose token this is or was, with the children that share it.
// The answer names the run even if it had ended before.
func (s *Service) EndByToken(ctx context.Context, key config.APIKey, request api.EndRuns) (api.EndedRuns, error) {
	if request != (api.EndRuns{Token: request.Token, Reason: request.Reason}) {
		return api.EndedRuns{}, api.Invalidf("give a token alone, or with a reason")
	}
	owner, err := s.leakedFrom(ctx, key, strings.TrimSpace(request.Token))
	if err != nil {
		return api.EndedRuns{}, err
	}
	ended, err := s.endWhere(ctx, key, request.Reason, func(run *store.Run) bool { return run.TokenOwner() == owner })
	ended.TokenRun = owner
	return ended, err
}

// EndByKey ends each live run that has a record of a call with the request's key. Whoever
// holds that key may have the run's token, or may have steered the run or granted it more.
func (s *Service) EndByKey(ctx context.Context, key config.APIKey, request api.EndRuns) (api.EndedRuns, error) {
	if request != (api.EndRuns{Key: request.Key, Reason: request.Reason}) {
		return api.EndedRuns{}, api.Invalidf("give a key alone, or with a reason")
	}
	isKnown, err := s.hasRecord(ctx, api.AuditFilter{Key: request.Key})
	if err != nil {
		return api.EndedRuns{}, err
	}
	if !isKnown {
		return api.EndedRuns{}, api.Errorf(http.StatusNotFound, api.NotFound,
			"no record names this key; give its name as the config file has it")
	}
	touched, err := s.liveRunsOfKey(ctx, request.Key)
	if err != nil {
		return api.EndedRuns{}, err
	}
	return s.endWhere(ctx, key, request.Reason, func(run *store.Run) bool { return touched[run.ID] })
}

func (s *Service) liveRunsOfKey(ctx context.Context, key api.KeyName) (map[api.RunID]bool, error) {
	touched := map[api.RunID]bool{}
	filter := api.RunFilter{State: api.Live, Limit: search.MaxLimit}
	for {
		live, next, err := s.Store.Runs(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, run := range live {
			touched[run.ID], err = s.hasRecord(ctx, api.AuditFilter{Run: run.ID, Key: key})
			if err != nil {
				return nil, err
			}
		}
		if next == "" {
			return touched, nil
		}
		filter.Cursor = next
	}
}

func (s *Service) hasRecord(ctx context.Context, filter api.AuditFilter) (bool, error) {
	filter.Limit = 1
	page, err := s.Store.Audit(ctx, filter)
	return len(page.Records) > 0, err
}
