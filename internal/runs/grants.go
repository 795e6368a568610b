package runs

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// A run's grants are read with the run, for each request, so they are bounded.
const (
	maxSources      = 100
	maxCarry        = 1000
	maxDrop         = 1000
	maxAllowPaths   = 100
	maxReadRepos    = 1000
	maxAdmit        = 100
	maxAllowSecrets = 1000
)

// addGrants checks the grants, and adds to the run those that it lacks.
func addGrants(run *api.Run, grants api.Grants) error {
	if run.Access != api.Write && grants.ForPushes() {
		return api.Invalidf("a run that only reads pushes nothing, so it takes no grants but read_repos and admit")
	}
	return cmp.Or(
		addParsed(&run.ReadRepos, grants.ReadRepos, policy.ParseRepoPattern, maxReadRepos,
			"have %d read_repos at most; use a pattern"),
		addNew(&run.Admit, grants.Admit, maxAdmit, "admit %d items at most; add their authors to callers.github.allow"),
		addParsed(&run.Sources, grants.Sources, policy.ParseSource, maxSources,
			"have %d sources at most; use a pattern"),
		addNew(&run.Carry, grants.Carry, maxCarry, "carry %d listed commits at most; make their branch a source"),
		addNew(&run.Drop, grants.Drop, maxDrop, "drop %d listed commits at most; have a person reset the branch"),
		addParsed(&run.AllowPaths, grants.AllowPaths, policy.ParsePathPattern, maxAllowPaths,
			"have %d allow_paths at most; name their directory"),
		addParsed(&run.AllowSecrets, grants.AllowSecrets, policy.ParseSecretID, maxAllowSecrets,
			"have %d allow_secrets at most; the door's operator can exempt a directory"),
	)
}

func addParsed[T ~string](list *[]T, texts []T, parse func(string) (T, error), limit int, tooMany string) error {
	values := make([]T, len(texts))
	for i, text := range texts {
		value, err := parse(string(text))
		if err != nil {
			return api.Invalidf("%v", err)
		}
		values[i] = value
	}
	return addNew(list, values, limit, tooMany)
}

// addNew adds the values that the list lacks. tooMany ends the sentence "a run can", and takes the limit.
func addNew[T comparable](list *[]T, values []T, limit int, tooMany string) error {
	for _, value := range values {
		*list = lists.AppendNew(*list, value)
		if len(*list) > limit {
			return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded, "a run can "+tooMany, limit)
		}
	}
	return nil
}

// Grant adds to what a live run may do. Its token stays.
func (s *Service) Grant(ctx context.Context, key api.KeyName, id api.RunID, grants api.Grants) (api.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return api.Run{}, err
	}
	if grants.Empty() {
		return api.Run{}, api.Invalidf("give something to grant, such as sources, carry, drop or allow_paths")
	}
	if err := run.CheckLive(time.Now()); err != nil {
		return api.Run{}, err
	}
	// This is on a copy, to refuse a bad grant before asking upstream.
	if err := addGrants(&run.Run, grants); err != nil {
		return api.Run{}, err
	}
	if err := s.AdmitAskerAnew(ctx, key, run, api.KindRun); err != nil {
		return api.Run{}, err
	}
	pinned, err := s.pinGrants(ctx, run, grants)
	if err != nil {
		return api.Run{}, err
	}
	admitted, err := s.Strangers.Admit(ctx, run, grants.Admit)
	if err != nil {
		return api.Run{}, err
	}
	run, err = s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if err := run.CheckLive(tx.Now); err != nil {
			return err
		}
		if err := addGrants(&run.Run, grants); err != nil {
			return err
		}
		run.Admitted = lists.AppendNew(run.Admitted, admitted...)
		record.Action = "granted"
		record.Grants = &grants
		record.Commits = pinned.Granted()
		if err := tx.AddToStartState(id, pinned); err != nil {
			return err
		}
		return changeChildren(tx, run, func(child *store.Run) error {
			if !child.MadeByPush || child.Parent != id {
				return nil
			}
			if err := addGrants(&child.Run, grants); err != nil {
				return err
			}
			return tx.AddToStartState(child.ID, pinned)
		})
	})
	if err != nil {
		return api.Run{}, err
	}
	return s.View(ctx, run), nil
}

func (s *Service) pinGrants(ctx context.Context, run *store.Run, grants api.Grants) (policy.StartState, error) {
	var pinned policy.StartState
	if !grants.ForPushes() {
		return pinned, nil
	}
	branches, err := s.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
	if err != nil {
		return pinned, err
	}
	err = s.Mirrors.With(ctx, run.Repository(), func(m *mirror.Mirror) error {
		branch, err := s.Judge.Open(ctx, run, m, branches)
		if err != nil {
			return err
		}
		pinned, err = branch.PinGrants(ctx, grants)
		return err
	})
	return pinned, err
}

// Acknowledge records that someone has dealt with a run's escaped commits. They
// stay on the run, and leave the gauge and the top of the page.
func (s *Service) Acknowledge(
	ctx context.Context, key api.KeyName, id api.RunID, ack api.Acknowledge,
) (api.Run, error) {
	if _, err := s.Find(ctx, id); err != nil {
		return api.Run{}, err
	}
	reason, err := freezes.ParseReason(ack.Reason)
	if err != nil {
		return api.Run{}, err
	}
	_, err = s.change(ctx, id, key, func(tx *store.Tx, _ *store.Run, record *api.Record) (err error) {
		record.Commits, err = tx.AcknowledgeEscaped(id)
		if len(record.Commits) > 0 { // acknowledging again changes nothing
			record.Action = "acknowledged"
			record.Reason = reason
		}
		return err
	})
	if err != nil {
		return api.Run{}, err
	}
	run, err := s.Get(ctx, id)
	if err != nil {
		return api.Run{}, err
	}
	if len(run.Escaped) == 0 {
		return api.Run{}, api.Invalidf("run %s has no escaped commit", id)
	}
	return run, s.Reconciler.SetGauges(ctx)
}
