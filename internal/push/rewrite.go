package push

import (
	"bytes"
	"context"
	"io"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// LockedBranch is a run's branch, whose lock the door's rewrite holds. The run need not be live.
// It takes no slot, since the pushes in the slots may be waiting for that lock.
type LockedBranch struct {
	Run      *store.Run
	Branches upstream.Branches // what upstream said under the lock
	Pull     *githubapp.Pull   // the open pull request, whose base the run follows
}

// Planned is a branch that has been judged for a rewrite, and not yet changed.
type Planned struct {
	Plan
	Case      *judge.Case
	Judgement *policy.Judgement
	Declined  *policy.Refusal // why the commits must not be rebuilt; the plan is then empty
	Ahead     bool            // the branch has a commit that its base lacks
}

// PlanRewrite judges all the commits of the branch, and rebuilds those with findings. It stores nothing.
func (pipeline *Pipeline) PlanRewrite(ctx context.Context, branch LockedBranch) (planned Planned, err error) {
	tip := branch.Branches.Tips[branch.Run.Branch]
	p := pipeline.newRewrite(ctx, branch, tip, tip)
	defer func() { p.close(err) }()
	if err := p.judgeRewrite(ctx, branch.Pull, nil); err != nil {
		return Planned{}, err
	}
	planned = Planned{Case: p.Case, Judgement: p.Judgement, Declined: p.declineRewrite()}
	if planned.Declined != nil {
		return planned, nil
	}
	merged, err := p.Case.Graph.Reaches(ctx, p.Case.BaseTip(), tip)
	if err != nil {
		return Planned{}, err
	}
	planned.Ahead = !merged
	planned.Plan, err = p.plan(pipeline.Signer.For(p.Run.Run))
	return planned, err
}

// PushRewrite judges the rebuilt commits, stores the record as their verdict, and pushes them
// with a lease on the old tip. What upstream says to its user goes to messages.
func (pipeline *Pipeline) PushRewrite(
	ctx context.Context, branch LockedBranch, plan Plan, record api.Record, messages io.Writer,
) (answer upstream.Result, err error) {
	pack, err := plan.pack()
	if err != nil {
		return answer, err
	}
	p := pipeline.newRewrite(ctx, branch, plan.OldTip, plan.Tip)
	defer func() { p.close(err) }()
	if err := p.judgeRewrite(ctx, branch.Pull, bytes.NewReader(pack)); err != nil {
		return answer, err
	}
	if p.verdict == policy.Refused {
		return answer, p.why
	}
	record.Refs = []policy.Update{p.Update}
	record.Rewritten = plan.moves()
	record.Outcome = api.Unknown
	err = p.storeVerdicts(ctx, func(tx *store.Tx, _ *Push) (_ api.Record, err error) {
		record.Seq, err = tx.Append(record)
		return record, err
	})
	if err != nil {
		return answer, err
	}
	p.forward(ctx, true, messages)
	answer = p.outcomes[p.Update.Ref]
	if answer.Outcome == api.Applied {
		pipeline.Metrics.Foreign(metrics.RewrittenIdentity, record.Findings)
		pipeline.Signer.Signed.Add(float64(plan.signed))
	}
	return answer, nil
}

func (pipeline *Pipeline) newRewrite(ctx context.Context, branch LockedBranch, oldTip, newTip oid.ID) *Push {
	b := pipeline.newBatch(ctx, branch.Run, nil)
	b.branches = branch.Branches
	update := policy.Update{Ref: branch.Run.Branch.Ref(), Old: oldTip, New: newTip}
	return b.add(Target{Run: branch.Run}, update, WholeBranch)
}

// judgeRewrite leaves out checkContent, since a rewrite adds no content.
func (p *Push) judgeRewrite(ctx context.Context, pull *githubapp.Pull, pack io.Reader) error {
	if err := p.prepare(ctx, pack); err != nil {
		return err
	}
	if err := p.openCase(ctx); err != nil {
		return err
	}
	if _, err := p.Case.RetargetBase(ctx, pull); err != nil {
		return err
	}
	return p.judge(ctx)
}
