// Package runs creates runs and keeps them: their credential, their lifetime,
// who steers them and who approves them. Start at [Service.Create]. A run's
// requester, class and pairs are stamped there, and nothing changes them after.
package runs

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/bindings"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Service is the runs of a door. Its Config has PublicURL filled in.
type Service struct {
	Config   *config.Config
	Store    *store.Store
	App      *githubapp.App
	Upstream *upstream.Client
	Mirrors  *mirror.Set
	Repos    *repos.Directory
	Bindings *bindings.Service
	Judge    *judge.Judge
	Metrics  *metrics.Metrics
}

// Find returns a run as it is stored.
func (s *Service) Find(ctx context.Context, id api.RunID) (*store.Run, error) {
	run, err := s.Store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(http.StatusNotFound, api.NotFound, "there is no run %.80q", id)
	}
	return run, err
}

// FindWriter is Find for what only a write run can do.
func (s *Service) FindWriter(ctx context.Context, id api.RunID) (*store.Run, error) {
	run, err := s.Find(ctx, id)
	if err == nil && run.Access != api.Write {
		return nil, api.Errorf(http.StatusConflict, policy.ReadOnly, "run %s only reads, so it has no branch", id)
	}
	return run, err
}

// View returns a run as the API shows it.
func (s *Service) View(run *store.Run) api.Run {
	view := run.Run
	view.State, view.Policy = run.StateAt(time.Now()), judge.Modes(run, s.Repos.KnownPolicy(run.Repository()))
	view.RemoteURL = s.Config.PublicURL + "/" + string(run.Repo) + ".git"
	return view
}

// Get returns one run.
func (s *Service) Get(ctx context.Context, id api.RunID) (api.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return api.Run{}, err
	}
	return s.View(run), nil
}

// List returns a page of runs, newest first.
func (s *Service) List(ctx context.Context, filter api.RunFilter) (api.RunPage, error) {
	runs, next, err := s.Store.Runs(ctx, filter)
	page := api.RunPage{Runs: []api.Run{}, NextCursor: next}
	for _, run := range runs {
		page.Runs = append(page.Runs, s.View(run))
	}
	return page, err
}

// CheckLive returns nil if the run's token works at this time.
func CheckLive(run *store.Run, now time.Time) *policy.Refusal {
	if state := run.StateAt(now); state != api.Live {
		return &policy.Refusal{Code: policy.RunEnded, Reason: "run " + string(run.ID) + " has " + string(state),
			Hints: []string{"ask the bot for a new run"}}
	}
	return nil
}

// change stores an edit of a run with its audit record, which edit may add to.
func (s *Service) change(ctx context.Context, id api.RunID, key api.KeyName, edit func(*store.Tx, *store.Run, *api.Record) error) (*store.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if run, err = tx.Run(id); err != nil {
			return err
		}
		record := judge.Record(api.KindRun, run)
		record.Key = key
		if err := edit(tx, run, &record); err != nil || record.Action == "" {
			return err
		}
		record.Steerers = run.Steerers
		_, err = tx.Append(record)
		return errors.Join(err, tx.SaveRun(run))
	})
	return run, err
}

// End revokes a run's token. No verdict is stored for the run afterwards, and a
// push that already has one is waited for. Ending it again changes nothing.
func (s *Service) End(ctx context.Context, key api.KeyName, id api.RunID) error {
	run, err := s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if run.EndedAt.IsZero() {
			run.EndedAt, record.Action = stamp(tx.Now), "ended"
		}
		return nil
	})
	if err != nil || run.Access != api.Write {
		return err
	}
	if _, unlock, err := s.Store.LockWithin(ctx, s.Config.Limits.QueueTimeout, run.RepoID, run.Branch); err == nil {
		unlock() // had the wait failed, the run would be no less ended
	}
	return nil
}

// Tighten turns a run to reject in every field, for good.
func (s *Service) Tighten(ctx context.Context, key api.KeyName, run *store.Run) error {
	if run.Strict {
		return nil
	}
	_, err := s.change(ctx, run.ID, key, func(_ *store.Tx, run *store.Run, record *api.Record) error {
		if !run.Strict {
			run.Strict, record.Action = true, "turned-to-reject"
		}
		return nil
	})
	return err
}

// Renew extends a live run, never shortens it, and replaces its token if asked.
func (s *Service) Renew(ctx context.Context, key api.KeyName, id api.RunID, renew api.Renew) (api.Lease, error) {
	ttl, err := s.lifetime(renew.TTLSeconds)
	if err != nil {
		return api.Lease{}, err
	}
	var token Token
	run, err := s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if ended := CheckLive(run, tx.Now); ended != nil {
			return ended
		}
		if record.Action = "renewed"; tx.Now.Add(ttl).After(run.ExpiresAt) {
			run.ExpiresAt = stamp(tx.Now.Add(ttl))
		}
		if renew.RotateToken {
			token = newToken()
			run.TokenHash, record.Reason = token.hash(), "its token was replaced"
		}
		return nil
	})
	if err != nil {
		return api.Lease{}, err
	}
	return s.lease(run, token), nil
}

func (s *Service) lifetime(seconds int64) (time.Duration, error) {
	const usual = 12 * time.Hour
	longest := s.Config.Limits.MaxRunTTL
	switch {
	case seconds == 0:
		return min(usual, longest), nil
	case seconds < 0 || seconds > int64(longest/time.Second):
		return 0, api.Invalidf("ttl_seconds must be from 1 to %d (limits.max_run_ttl), not %d", longest/time.Second, seconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
