package push

import (
	"context"
	"io"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// forward sends the updates, encoded anew, and the same pack upstream.
func (b *batch) forward(ctx context.Context, quiet bool, messages io.Writer) {
	var protection pushProtection
	push := upstream.Push{Quiet: quiet, Text: io.MultiWriter(&protection, messages)}
	if b.quarantine != nil {
		push.Pack = b.quarantine.Pack
	}
	for _, p := range b.pushes {
		push.Updates = append(push.Updates, p.Update)
	}
	// The outcomes are stored as soon as upstream reports them, while its hooks may still be talking.
	b.pipeline.Upstream.Push(ctx, b.repo(), push, func(answers []upstream.Result) {
		b.pipeline.notePushProtection(answers, &protection)
		b.storeOutcomes(ctx, answers)
	})
}

// storeOutcomes stores what became of each branch, and moves the pack into the mirror if upstream took them all.
func (b *batch) storeOutcomes(ctx context.Context, answers []upstream.Result) {
	// This must happen even if ctx is what cut the push short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	b.outcomes = map[policy.Ref]upstream.Result{}
	allApplied := true
	for i, p := range b.pushes {
		answer := p.settle(ctx, answers[i])
		b.outcomes[p.Update.Ref] = answer
		allApplied = allApplied && answer.Outcome == api.Applied
	}
	if allApplied && b.quarantine != nil {
		b.quarantine.Accept(b.newTips()...)
	}
	for _, p := range b.pushes {
		p.storeOutcome(ctx)
	}
}

// settle returns what became of the branch, for which it asks upstream if the answer was lost.
func (p *Push) settle(ctx context.Context, answer upstream.Result) upstream.Result {
	repo := p.Run.Repository()
	if answer.Outcome == api.Unknown {
		now, err := p.pipeline.Upstream.Branches(ctx, repo, p.Run.Branch)
		if err == nil && now.Tips[p.Run.Branch] == p.Update.New {
			answer = upstream.Result{Outcome: api.Applied, Reason: "upstream's answer was lost, and the branch shows the push"}
		}
	}
	if answer.Outcome != api.Applied || !p.isFastForward(ctx) {
		// The branch may have lost its recorded commits, or never got them.
		p.pipeline.Reconciler.RecheckLater(repo.ID, p.Run.Branch)
	}
	return answer
}

// storeOutcome leaves an outcome that is still unknown to the reconciler.
func (p *Push) storeOutcome(ctx context.Context) {
	answer := p.outcomes[p.Update.Ref]
	if answer.Err != nil {
		p.pipeline.Log.ErrorContext(ctx, "could not forward a push",
			"run", p.Run.ID, "outcome", answer.Outcome, "error", answer.Err)
	}
	p.pipeline.Metrics.Outcomes.Inc(answer.Outcome)
	if answer.Outcome == api.Unknown {
		return
	}
	if err := p.pipeline.Reconciler.StoreOutcome(ctx, p.record, answer); err != nil {
		p.pipeline.Log.ErrorContext(ctx, "could not store an outcome; it will be settled later",
			"seq", p.record.Seq, "outcome", answer.Outcome, "error", err)
	}
	if p.target.Child == nil || answer.Outcome == api.Applied {
		return
	}
	if err := p.pipeline.Store.Update(ctx, p.endChild); err != nil {
		p.pipeline.Log.ErrorContext(ctx, "could not end a run that has no branch", "run", p.Run.ID, "error", err)
	}
}

// endChild ends the run that was made for a branch which upstream did not take.
func (p *Push) endChild(tx *store.Tx) error {
	child, err := tx.Run(p.Run.ID)
	if err != nil {
		return err
	}
	if !child.EndedAt.IsZero() {
		return nil
	}
	return tx.EndRun(child, "", "upstream did not take its first push")
}

// isFastForward says no if it cannot tell, which costs one extra request upstream.
func (p *Push) isFastForward(ctx context.Context) bool {
	if p.Update.Old.IsZero() {
		return true
	}
	reaches, _ := p.Case.Graph.Reaches(ctx, p.Update.New, p.Update.Old)
	return reaches
}
