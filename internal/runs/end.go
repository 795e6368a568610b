package runs

import (
	"context"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// End revokes a run's token, and ends the children that share it. No verdict is
// stored for them afterwards, and a push that already has one is waited for.
// Ending a run again changes nothing.
func (s *Service) End(ctx context.Context, key api.KeyName, id api.RunID, reason string) error {
	reason, err := s.endReason(reason)
	if err != nil {
		return err
	}
	if _, err := s.Find(ctx, id); err != nil {
		return err
	}
	var family []*store.Run
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		family, err = withChildren(tx, id)
		if err != nil {
			return err
		}
		for _, run := range family {
			if !run.EndedAt.IsZero() {
				continue
			}
			if err := tx.EndRun(run, key, reason); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, run := range family {
		s.awaitPush(ctx, run)
	}
	return nil
}

// endReason returns an optional reason as the audit log keeps it.
func (s *Service) endReason(reason string) (string, error) {
	if reason == "" {
		return "", nil
	}
	reason, err := freezes.ParseReason(reason)
	if err != nil {
		return "", err
	}
	return s.Secrets.RedactField(reason), nil
}

// awaitPush waits for a push that holds the run's branch. The run has ended even if the wait fails.
func (s *Service) awaitPush(ctx context.Context, run *store.Run) {
	if !run.HasBranch() {
		return
	}
	_, unlock, err := s.Store.LockWithin(ctx, s.Config.For(ctx).Limits.QueueTimeout, run.RepoID, run.Branch)
	if err != nil {
		return
	}
	unlock()
}

// EndMany ends every live run of a person, of a repository, or of the door, with
// the children that share their tokens. It waits for no push.
func (s *Service) EndMany(ctx context.Context, key config.APIKey, request api.EndRuns) (api.EndedRuns, error) {
	if request.All == (request.Requester != "" || request.Repo != "") {
		return api.EndedRuns{}, api.Invalidf("give a requester, a repo or both; or else all, a token or a key")
	}
	var repo policy.Repo
	var person freezes.Person
	var err error
	if request.Repo != "" {
		repo, err = s.Freezes.FindRepo(ctx, request.Repo)
		if err != nil {
			return api.EndedRuns{}, err
		}
	}
	if request.Requester != "" {
		person, err = s.Freezes.FindPerson(ctx, request.Requester)
		if err != nil {
			return api.EndedRuns{}, err
		}
	}
	ended, err := s.endWhere(ctx, key, request.Reason, func(run *store.Run) bool {
		askedForIt := slices.Contains(person.Principals, run.Requester) || slices.Contains(person.Principals, run.TriggeredBy)
		isTheirs := request.Requester == "" || askedForIt
		isThere := request.Repo == "" || repo.ID == run.RepoID
		return isTheirs && isThere
	})
	ended.Notice = person.Notice
	return ended, err
}

// endWhere passes over the runs outside the key's bounds. If one would end with its parent, it ends none.
func (s *Service) endWhere(
	ctx context.Context, key config.APIKey, reason string, matches func(*store.Run) bool,
) (_ api.EndedRuns, err error) {
	reason, err = s.endReason(reason)
	if err != nil {
		return api.EndedRuns{}, err
	}
	ended := api.EndedRuns{Runs: []api.RunID{}}
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		isMeant := func(run *store.Run) bool { return key.Bounds.HasRun(run.Run) && matches(run) }
		ids, err := tx.EndRunsWhere(isMeant, key.Name, reason)
		if err != nil {
			return err
		}
		ended.Runs = append(ended.Runs[:0], ids...)
		return checkEndedInBounds(tx, key, ids)
	})
	return ended, err
}

func checkEndedInBounds(tx *store.Tx, key config.APIKey, ended []api.RunID) error {
	if !key.Bounds.IsNarrowed() {
		return nil
	}
	for _, id := range ended {
		run, err := tx.Run(id)
		if err != nil {
			return err
		}
		if !key.Bounds.HasRun(run.Run) {
			return api.Errorf(http.StatusForbidden, api.Forbidden, "the key %q is narrowed, and run %s shares its token "+
				"with a run outside its bounds, so none was ended; freeze, end the others one by one, or use a wider key",
				key.Name, run.Parent)
		}
	}
	return nil
}
