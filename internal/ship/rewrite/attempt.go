package rewrite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// attempt is one try at a rewrite, under the branch's lock.
type attempt struct {
	service      *Service
	key          api.KeyName
	request      api.RewriteRequest
	run          *store.Run
	precondition Precondition

	branches  upstream.Branches
	judgement *policy.Judgement // of the branch before the rewrite
	pull      *githubapp.Pull
	result    api.Rewrite
	audited   bool // it has its record, or the precondition's owner makes one
}

func (a *attempt) rewrite(ctx context.Context) error {
	s := a.service
	if err := a.checkFrozen(ctx); err != nil {
		return err
	}
	if err := a.checkLatestRun(ctx); err != nil {
		return err
	}
	if err := s.Reconciler.AwaitRecorded(ctx, a.run.Repository(), a.run.Branch); err != nil {
		return err
	}
	if err := a.askUpstream(ctx); err != nil {
		return err
	}
	// With starts again on a new mirror if this one turns out to be damaged.
	err := s.Mirrors.With(ctx, a.run.Repository(), func(*mirror.Mirror) error { return a.planAndPush(ctx) })
	return explain.AsRefusal(err)
}

func (a *attempt) checkFrozen(ctx context.Context) error {
	return a.service.Runs.Freezes.Check(ctx, a.run.Repository(), a.run.People()...)
}

func (a *attempt) checkLatestRun(ctx context.Context) error {
	latest, err := a.service.Store.LatestWriteRun(ctx, a.run.RepoID, a.run.Branch)
	if err != nil {
		return err
	}
	if latest.ID == a.run.ID {
		return nil
	}
	return &api.Error{
		Status:  http.StatusConflict,
		Code:    api.Superseded,
		Run:     latest.ID,
		Message: "run " + string(latest.ID) + " was created on this branch later, so the branch is its to rewrite",
	}
}

// askUpstream reads the branch's tip and its pull request, both at once.
func (a *attempt) askUpstream(ctx context.Context) error {
	run := a.run
	var group errgroup.Group
	group.Go(func() (err error) {
		a.branches, err = a.service.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
		return err
	})
	open, err := a.service.App.OpenPulls(ctx, run.Repository(), run.Branch)
	if err := errors.Join(err, group.Wait()); err != nil {
		return err
	}
	a.pull = judge.PullOf(run, open)

	tip := a.branches.Tips[run.Branch]
	if tip.IsZero() {
		return api.Errorf(http.StatusConflict, api.BranchAbsent,
			"%s is not upstream: the run pushed nothing, or the branch was deleted", run.Branch)
	}
	if expected := a.request.ExpectedTip; !expected.IsZero() && expected != tip {
		return api.Errorf(http.StatusConflict, api.BranchMoved,
			"%s is at %s, not at the expected %s", run.Branch, tip, expected)
	}
	return nil
}

func (a *attempt) locked() push.LockedBranch {
	return push.LockedBranch{Run: a.run, Branches: a.branches, Pull: a.pull}
}

func (a *attempt) planAndPush(ctx context.Context) error {
	judged, err := a.service.Pushes.PlanRewrite(ctx, a.locked())
	// This follows the judging, so that it also sees a prune that ran meanwhile.
	if err := cmp.Or(a.service.Store.CheckNotPruned(ctx, a.run.ID), err); err != nil {
		return err
	}
	a.judgement = judged.Judgement
	if judged.Declined != nil {
		return judged.Declined
	}
	if err := a.precondition(ctx, Branch{Case: judged.Case, Pull: a.pull, Ahead: judged.Ahead}); err != nil {
		a.audited = true
		return err
	}
	a.result = judged.Rewrite
	a.result.DryRun = a.request.DryRun
	if len(judged.Rewritten) > 0 && !a.request.DryRun {
		return a.push(ctx, judged.Plan)
	}
	err = a.service.Store.Update(ctx, func(tx *store.Tx) error {
		if !a.request.DryRun {
			if err := judged.Case.Save(tx); err != nil {
				return err
			}
		}
		_, err := tx.Append(a.record(policy.Accepted))
		return err
	})
	if err != nil {
		return err
	}
	if a.request.DryRun {
		return nil
	}
	return a.service.Reconciler.Clear(ctx, a.run)
}

// push sends the rebuilt commits through the pipeline, and verifies that the branch shows them.
func (a *attempt) push(ctx context.Context, plan push.Plan) error {
	s := a.service
	if err := a.checkFrozen(ctx); err != nil { // the judging may have taken long
		return err
	}
	var messages bytes.Buffer
	answer, err := s.Pushes.PushRewrite(ctx, a.locked(), plan, a.record(policy.Accepted), &messages)
	if err != nil {
		return fmt.Errorf("the rebuilt commits were not pushed: %w", err)
	}
	a.audited = true
	if answer.Err != nil {
		return fmt.Errorf("push the rewritten branch: %w", answer.Err)
	}

	now, err := s.Upstream.Branches(ctx, a.run.Repository(), a.run.Branch)
	if err != nil {
		return fmt.Errorf("verify the rewritten branch: %w", err)
	}
	switch tip := now.Tips[a.run.Branch]; {
	case tip == plan.Tip:
		return s.Reconciler.Clear(ctx, a.run)
	case tip == plan.OldTip && answer.Outcome == api.UpstreamRefused:
		words := policy.Escape(strings.Join(strings.Fields(messages.String()), " "))
		return api.Errorf(http.StatusConflict, api.UpstreamRefusal,
			"upstream refused the rewritten branch: %s. %.2000s", answer.Reason, words)
	}
	return errMoved
}

func (a *attempt) record(verdict policy.Verdict) api.Record {
	record := a.run.Record(api.KindRewrite)
	record.Key = a.key
	record.Verdict = verdict
	record.Reason = a.result.Summary
	if a.request.DryRun {
		record.Action = "dry-run"
	}
	if a.judgement != nil {
		push.Describe(&record, a.run, a.judgement)
	}
	return record
}

func (a *attempt) auditRefusal(ctx context.Context, refusal error) error {
	record := a.record(policy.Refused)
	record.Code = api.CodeOf(refusal)
	record.Reason = refusal.Error()
	_, err := a.service.Store.Append(ctx, record)
	if err != nil {
		return err
	}
	if record.Code != api.BranchAbsent {
		return nil
	}
	return a.service.Reconciler.Clear(ctx, a.run)
}
