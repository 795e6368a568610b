// Package rewrite makes the identities on a run's branch true: it rebuilds the
// offending commits from the mirror and sends them in one push, leased on the
// old tip. Start at [Service.Rewrite]. It needs no sandbox, and no live run.
package rewrite

import (
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/relay"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Service rewrites branches.
type Service struct {
	*runs.Service
	Relay *relay.Relay
}

// Verified is a branch on which, as upstream had it a moment ago, every commit passes.
type Verified struct {
	api.Rewrite
	Run   *store.Run
	Pull  *githubapp.Pull // the open pull request, if any
	Ahead bool            // the branch has commits that its base lacks
}

// Rewrite rewrites a run's branch or, in a dry run, says what that would do.
func (s *Service) Rewrite(ctx context.Context, key api.KeyName, id api.RunID, request api.RewriteRequest) (result api.Rewrite, err error) {
	err = s.Hold(ctx, key, id, request.DryRun, func(ctx context.Context) error {
		verified, err := s.Verify(ctx, key, id, request)
		result = verified.Rewrite
		return err
	})
	return result, err
}

// Hold calls do while nothing else can happen on the run's branch through any
// door. Unless it is for a dry run it first turns the run to reject, so that no
// late push can undo what do achieves. A caller who hangs up does not stop do.
func (s *Service) Hold(ctx context.Context, key api.KeyName, id api.RunID, dryRun bool, do func(context.Context) error) error {
	run, err := s.FindWriter(ctx, id)
	if err == nil && !dryRun {
		err = s.Tighten(ctx, key, run)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Config.Limits.RequestTimeout)
	defer cancel()
	held, unlock, err := s.Store.LockWithin(ctx, s.Config.Limits.QueueTimeout, run.RepoID, run.Branch)
	if err != nil {
		return err
	}
	defer unlock()
	return do(held)
}

// Verify is Rewrite for a caller inside Hold.
func (s *Service) Verify(ctx context.Context, key api.KeyName, id api.RunID, request api.RewriteRequest) (Verified, error) {
	run, err := s.Find(ctx, id)
	if err != nil {
		return Verified{}, err
	}
	a := &attempt{Service: s, key: key, request: request, Verified: Verified{Run: run}}
	if err = a.checkLatest(ctx); err == nil {
		err = s.Relay.AwaitRecorded(ctx, run.Repository(), run.Branch)
	}
	if err == nil {
		err = a.try(ctx)
	}
	if errors.Is(err, errMoved) && request.ExpectedTip.IsZero() {
		err = a.try(ctx)
	}
	if err != nil && !a.stored && api.CodeOf(err) != policy.Unavailable {
		err = errors.Join(err, a.auditRefusal(ctx, err))
	}
	result := metrics.Clean
	if request.DryRun {
		result = metrics.DryRun
	} else if len(a.Rewritten) > 0 {
		result = metrics.Rewritten
	}
	s.Metrics.Rewrites.Inc(metrics.ResultOf(result, err))
	return a.Verified, err
}

var errMoved = api.Errorf(http.StatusConflict, api.BranchMoved, "the branch moved while it was being rewritten, and nothing that was pushed to it is lost; call again")

// attempt is one call's state.
type attempt struct {
	*Service
	Verified
	key       api.KeyName
	request   api.RewriteRequest
	judgement *policy.Judgement
	stored    bool // the last try has its audit record
}

func (a *attempt) checkLatest(ctx context.Context) error {
	latest, err := a.Store.LatestWriteRun(ctx, a.Run.RepoID, a.Run.Branch)
	if err != nil || latest.ID == a.Run.ID {
		return err
	}
	return &api.Error{Status: http.StatusConflict, Code: api.Superseded, Run: latest.ID,
		Message: "run " + string(latest.ID) + " was created on this branch later, so the branch is its to rewrite"}
}

func (a *attempt) try(ctx context.Context) error {
	var (
		group    errgroup.Group
		branches upstream.Branches
		repo     = a.Run.Repository()
	)
	a.stored, a.judgement = false, nil
	group.Go(func() (err error) {
		branches, err = a.Upstream.Branches(ctx, repo, a.Run.Branch, a.Run.Base)
		return err
	})
	open, err := a.App.OpenPulls(ctx, repo, a.Run.Branch)
	if err = errors.Join(err, group.Wait()); err != nil {
		return err
	}
	a.Pull = judge.PullOf(a.Run, open)
	return judge.Decided(a.Mirrors.With(ctx, repo, func(m *mirror.Mirror) error {
		c, err := a.Judge.Open(ctx, a.Run, m, branches)
		if err != nil {
			return err
		}
		if _, err := c.Follow(ctx, a.Pull); err != nil {
			return err
		}
		return a.rewrite(ctx, c, m)
	}))
}

func (a *attempt) rewrite(ctx context.Context, c *judge.Case, m *mirror.Mirror) (err error) {
	run, tip, expected := c.Run, c.Tip(), a.request.ExpectedTip
	a.Run = run
	switch refusal := judge.RefRule(run, c.Policy, c.Branches).Check(policy.Update{Ref: run.Branch.Ref(), New: tip}); {
	case tip.IsZero():
		return api.Errorf(http.StatusConflict, api.BranchAbsent, "%s is not upstream: the run pushed nothing, or the branch was deleted", run.Branch)
	case !expected.IsZero() && expected != tip:
		return api.Errorf(http.StatusConflict, api.BranchMoved, "%s is at %s, not at the expected %s", run.Branch, tip, expected)
	case refusal != nil:
		return refusal
	}
	if a.judgement, err = c.Whole(ctx, tip); err != nil {
		return err
	}
	if refusal := a.judgement.Unmendable(run.Branch, run.Base); refusal != nil {
		return refusal
	}
	plan, err := NewPlan(c, a.judgement, tip, a.Config.Limits.MaxReauthoredCommits)
	if err != nil {
		return err
	}
	a.Verified.Rewrite, a.DryRun = plan.Rewrite, a.request.DryRun
	if a.Ahead, err = c.Ahead(ctx, tip); err != nil {
		return err
	}
	if !a.DryRun && len(plan.Rewritten) > 0 {
		return a.send(ctx, c, m, plan)
	}
	return a.Store.Update(ctx, func(tx *store.Tx) error {
		if _, err := tx.Append(a.record(policy.Accepted)); err != nil || a.DryRun {
			return err
		}
		return errors.Join(c.Save(tx), tx.ClearRecorded(run.ID))
	})
}

func (a *attempt) record(verdict policy.Verdict) api.Record {
	record := judge.Record(api.KindRewrite, a.Run)
	record.Key, record.Verdict, record.Reason = a.key, verdict, a.Summary
	if a.request.DryRun {
		record.Action = "dry-run"
	}
	if a.judgement != nil {
		judge.Describe(&record, a.Run, a.judgement)
	}
	return record
}

func (a *attempt) auditRefusal(ctx context.Context, refusal error) error {
	record := a.record(policy.Refused)
	record.Code, record.Reason = api.CodeOf(refusal), refusal.Error()
	return a.Store.Update(ctx, func(tx *store.Tx) error {
		if _, err := tx.Append(record); err != nil || record.Code != api.BranchAbsent {
			return err
		}
		return tx.ClearRecorded(a.Run.ID)
	})
}
