package push

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Draft is a push that a sandbox only asks about. Nothing of it is forwarded, and it takes no lock.
type Draft struct {
	Run      *store.Run
	Siblings []*store.Run // see [Request]
	Tip      oid.ID
	Pack     io.Reader
}

// withDraft calls do with the draft as an update from the branch's tip upstream, ready to be judged.
func (pipeline *Pipeline) withDraft(
	ctx context.Context, draft Draft, span Span, do func(context.Context, *Push) error,
) (err error) {
	b := pipeline.newBatch(ctx, draft.Run, draft.Siblings)
	defer func() { b.close(err) }()
	p := b.add(Target{Run: draft.Run}, policy.Update{Ref: draft.Run.Branch.Ref(), New: draft.Tip}, span)
	ctx, err = b.waitForSlot(ctx)
	if err != nil {
		return err
	}
	if err := b.askUpstream(ctx); err != nil {
		return err
	}
	p.Update.Old = b.branches.Tips[p.Run.Branch]
	if err := b.prepare(ctx, draft.Pack); err != nil {
		return err
	}
	if err := p.openCaseInStack(ctx, nil); err != nil {
		return err
	}
	return do(ctx, p)
}

// Check returns the verdict that a push of the draft would get, and the commits that would mend its names.
func (pipeline *Pipeline) Check(ctx context.Context, draft Draft, span Span) (check api.Check, err error) {
	err = pipeline.withDraft(ctx, draft, span, func(ctx context.Context, p *Push) error {
		plan, err := p.planDraft(ctx, nil)
		if err != nil {
			return err
		}
		check, err = p.answer(plan)
		return err
	})
	return check, err
}

// Fix is Check for a sandbox that will use the new commits, so they are signed and audited.
// With a repair, it is about the history that the repair makes of the draft.
func (pipeline *Pipeline) Fix(ctx context.Context, draft Draft, span Span, asked *Repair) (check api.Check, err error) {
	err = pipeline.withDraft(ctx, draft, span, func(ctx context.Context, p *Push) error {
		repaired, err := p.repair(ctx, asked)
		if err != nil {
			return err
		}
		plan, err := p.planDraft(ctx, pipeline.Signer.For(p.Run.Run))
		if err != nil {
			return err
		}
		if err := repaired.addTo(ctx, &plan, p.Case.Graph); err != nil {
			return err
		}
		check, err = p.answer(plan)
		if err != nil {
			return err
		}
		if check.Mend == nil && check.Repair == nil {
			return nil
		}
		return p.auditFix(ctx, plan, repaired)
	})
	return check, err
}

func (p *Push) planDraft(ctx context.Context, sign policy.SignFunc) (Plan, error) {
	if err := p.judge(ctx, checkContent); err != nil {
		return Plan{}, err
	}
	if p.verdict == policy.Recorded { // the sandbox may want to fix even what a push would let through
		p.sayIfFixDeclines(p.why)
	}
	if p.declineRewrite() != nil {
		return Plan{}, nil
	}
	return p.plan(sign)
}

func (p *Push) answer(plan Plan) (check api.Check, err error) {
	check = api.Check{
		Verdict:  p.verdict,
		Refusal:  p.why,
		Commits:  len(p.Judgement.Judged),
		Findings: p.Judgement.Findings,
		Repair:   plan.repair,
	}
	if len(plan.objects) == 0 {
		return check, nil
	}
	if plan.repair == nil {
		check.Mend = &plan.Rewrite
	}
	check.Pack, err = plan.pack()
	return check, err
}

// auditFix audits that a sandbox is given new commits.
// Once it pushes them, nothing else would show whose names they had.
func (p *Push) auditFix(ctx context.Context, plan Plan, repaired repaired) error {
	record := p.Run.Record(api.KindFix)
	record.Verdict = policy.Accepted
	record.Reason = plan.Summary
	record.Rewritten = repaired.moves(plan)
	Describe(&record, p.Run, cmp.Or(repaired.Before, p.Judgement))
	if len(repaired.claimed) > 0 {
		record.Action = "claimed"
		record.Reason += fmt.Sprintf("; the sandbox claims %s as the run's", repaired.claimed)
	}
	if err := p.pipeline.Store.AppendGiven(ctx, p.Run, record); err != nil {
		return err
	}
	p.pipeline.Signer.Signed.Add(float64(plan.signed))
	return nil
}
