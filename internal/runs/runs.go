// Package runs creates runs and keeps them: their credential, their lifetime,
// who steers them and who approves them. Start at [Service.Create]. A run's
// requester, class and pairs are stamped there, and nothing changes them after.
package runs

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/readlog"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/runs/freezes"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/runs/rights"
	"github.com/gitdoor/gitdoor/internal/runs/strangers"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Service is the runs of a door. Its config has PublicURL filled in.
type Service struct {
	Signer     *signing.Signer
	Secrets    *secrets.Scanner
	Config     *config.Source
	Store      *store.Store
	App        *githubapp.App
	Upstream   *upstream.Client
	Mirrors    *mirror.Set
	Repos      *repos.Directory
	Bindings   *bindings.Service
	Rights     *rights.Service
	Freezes    *freezes.Service
	Reads      *readlog.Log
	Strangers  *strangers.Service
	Judge      *judge.Judge
	Reconciler *reconcile.Reconciler
	Metrics    *metrics.Metrics
}

// Find returns a run as it is stored.
func (s *Service) Find(ctx context.Context, id api.RunID) (*store.Run, error) {
	run, err := s.Store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, api.Errorf(http.StatusNotFound, api.NotFound, "there is no run %.80q", id)
	}
	return run, err
}

// FindWriter is Find for what only a run with a branch can do.
func (s *Service) FindWriter(ctx context.Context, id api.RunID) (*store.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if run.Access != api.Write {
		return nil, api.Errorf(http.StatusConflict, policy.ReadOnly, "run %s only reads, so it has no branch", id)
	}
	if !run.HasBranch() {
		return nil, api.Errorf(http.StatusConflict, api.BranchAbsent,
			"run %s has a branch prefix, and no branch; make the call for one of GET /v1/runs?parent=%[1]s", id)
	}
	return run, nil
}

// View returns a run as the API shows it.
func (s *Service) View(ctx context.Context, run *store.Run) api.Run {
	view := run.Run
	view.State = run.StateAt(time.Now())
	rules := s.Repos.KnownPolicy(ctx, run.Repository())
	view.Policy = run.Modes(rules.Modes)
	view.TrailerKeys = rules.TrailerKeys
	view.CoAuthors = rules.CoAuthors
	view.RemoteURL = s.Config.For(ctx).PublicURL + "/" + string(run.Repo) + ".git"
	return view
}

// OwnView returns a token's run as its sandbox sees it, with the others that the token reaches.
func (s *Service) OwnView(ctx context.Context, owner *store.Run) (api.OwnRun, error) {
	group, err := s.Group(ctx, owner)
	if err != nil {
		return api.OwnRun{}, err
	}
	views := make([]api.OwnRun, len(group))
	for i, run := range group {
		views[i], err = s.ownView(ctx, run)
		if err != nil {
			return api.OwnRun{}, err
		}
	}
	own := views[0]
	own.Group = views[1:]
	return own, nil
}

func (s *Service) ownView(ctx context.Context, run *store.Run) (api.OwnRun, error) {
	rewrites, err := s.Store.Audit(ctx, api.AuditFilter{Run: run.ID, Kind: api.KindRewrite, Limit: search.MaxLimit})
	if err != nil {
		return api.OwnRun{}, err
	}
	own := api.OwnRun{Run: s.View(ctx, run), UpstreamPrefixes: s.Config.For(ctx).GitHub.URLPrefixes()}
	own.Metadata = nil // it is the bot's own
	for _, record := range slices.Backward(rewrites.Records) {
		if record.Outcome == api.Applied || record.Outcome == api.Unknown {
			own.Rewrites = append(own.Rewrites, api.Move{Old: record.Refs[0].Old, New: record.Refs[0].New})
		}
	}
	return own, nil
}

// Get returns one run.
func (s *Service) Get(ctx context.Context, id api.RunID) (api.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return api.Run{}, err
	}
	view := s.View(ctx, run)
	escaped, err := s.Store.EscapedFrom(ctx, id)
	for _, commit := range escaped {
		view.Escaped = append(view.Escaped, commit.EscapedCommit)
	}
	return view, err
}

// List returns a page of runs, newest first.
func (s *Service) List(ctx context.Context, filter api.RunFilter) (api.RunPage, error) {
	runs, next, err := s.Store.Runs(ctx, filter)
	if err != nil {
		return api.RunPage{}, err
	}
	page := api.RunPage{Runs: []api.Run{}, NextCursor: next}
	for _, run := range runs {
		page.Runs = append(page.Runs, s.View(ctx, run))
	}
	return page, nil
}

// edit changes a run and fills in the change's audit record. If it leaves the
// record's Action empty, nothing has changed, and nothing is stored.
type edit func(tx *store.Tx, run *store.Run, record *api.Record) error

// change stores an edit of a run and its audit record in one transaction.
func (s *Service) change(ctx context.Context, id api.RunID, key api.KeyName, edit edit) (*store.Run, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		run, err = tx.Run(id)
		if err != nil {
			return err
		}
		record := run.Record(api.KindRun)
		record.Key = key
		err = edit(tx, run, &record)
		if err != nil {
			return err
		}
		if record.Action == "" {
			return nil
		}
		record.Steerers = run.Steerers
		if _, err := tx.Append(record); err != nil {
			return err
		}
		return tx.SaveRun(run)
	})
	return run, err
}

// ForceRejectMode makes a run reject, for good, what it would have recorded.
func (s *Service) ForceRejectMode(ctx context.Context, key api.KeyName, id api.RunID) error {
	run, err := s.Find(ctx, id)
	if err != nil {
		return err
	}
	if run.Strict {
		return nil
	}
	_, err = s.change(ctx, id, key, func(_ *store.Tx, run *store.Run, record *api.Record) error {
		if !run.Strict {
			run.Strict = true
			record.Action = "turned-to-reject"
		}
		return nil
	})
	return err
}

// Renew extends a live run, never shortens it, and replaces its token if asked.
func (s *Service) Renew(ctx context.Context, key api.KeyName, id api.RunID, renew api.Renew) (api.Lease, error) {
	ttl, err := lifetime(renew.TTLSeconds, s.Config.For(ctx).Limits.MaxRunTTL)
	if err != nil {
		return api.Lease{}, err
	}
	if err := s.checkRenewal(ctx, key, id, renew); err != nil {
		return api.Lease{}, err
	}
	var token Token
	run, err := s.change(ctx, id, key, func(tx *store.Tx, run *store.Run, record *api.Record) error {
		if err := run.CheckLive(tx.Now); err != nil {
			return err
		}
		record.Action = "renewed"
		if expiry := tx.Now.Add(ttl); expiry.After(run.ExpiresAt) {
			run.ExpiresAt = stamp(expiry)
		}
		if renew.RotateToken {
			token = newToken()
			run.TokenHash = token.hash()
			record.Reason = "its token was replaced"
		}
		if renew.RequesterRoles != nil {
			run.Roles = renew.RequesterRoles
		}
		record.ExpiresAt = run.ExpiresAt
		return changeChildren(tx, run, func(child *store.Run) error {
			if run.ExpiresAt.After(child.ExpiresAt) {
				child.ExpiresAt = run.ExpiresAt
			}
			return nil
		})
	})
	if err != nil {
		return api.Lease{}, err
	}
	return s.lease(ctx, run, token), nil
}

// checkRenewal asks again what was asked when the run was created.
func (s *Service) checkRenewal(ctx context.Context, key api.KeyName, id api.RunID, renew api.Renew) error {
	run, err := s.Find(ctx, id)
	if err != nil {
		return err
	}
	if run.ShareToken {
		return api.Invalidf("run %s lives by the token of run %s; renew that one", id, run.TokenRun)
	}
	if err := run.CheckLive(time.Now()); err != nil {
		return err
	}
	roles := run.Roles
	if renew.RequesterRoles != nil {
		roles = renew.RequesterRoles
	}
	callers := s.newCallerCheck(ctx, run, key)
	if roles == nil {
		callers.callers = nil // nobody knows by which role a run of format 1 was allowed
	}
	asker, act := rights.Asker(run)
	err = callers.may(ctx, asker, roles, act)
	if isUndecided(err) || api.CodeOf(err) == policy.Frozen {
		return nil // its requests are refused meanwhile, but it must not expire, and its token may need replacing
	}
	return callers.audit(ctx, run.Record(api.KindRun), asker, err)
}

// lifetime checks a request's ttl_seconds. Zero asks for the default.
func lifetime(seconds int64, maxTTL time.Duration) (time.Duration, error) {
	const defaultTTL = 12 * time.Hour
	maxSeconds := int64(maxTTL / time.Second)
	switch {
	case seconds == 0:
		return min(defaultTTL, maxTTL), nil
	case seconds < 0 || seconds > maxSeconds:
		return 0, api.Invalidf("ttl_seconds must be from 1 to %d (limits.max_run_ttl), not %d", maxSeconds, seconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

// stamp returns a time as a run stores it.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
