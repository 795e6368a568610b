package push

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// forward sends the update, encoded anew, and the same pack upstream.
func (p *Push) forward(ctx context.Context) {
	defer p.time(metrics.Forward)()
	if warning := p.result.Refusal; warning != nil {
		p.warn(warning)
	}
	for _, warning := range p.Warnings {
		p.warn(warning)
	}
	push := upstream.Push{Update: p.Update, Quiet: p.request.Quiet, Text: p.request.Messages}
	if p.quarantine != nil {
		push.Pack = p.quarantine.Pack
	}
	// The outcome is stored as soon as upstream reports it, while its hooks may still be talking.
	p.pipeline.Upstream.Push(ctx, p.Run.Repository(), push, func(answer upstream.Result) {
		p.result.Upstream = p.storeOutcome(ctx, answer)
	})
	answer := p.result.Upstream
	if answer.Err != nil {
		p.pipeline.Log.Error("could not forward a push", "run", p.Run.ID, "outcome", answer.Outcome, "error", answer.Err)
	}
	if !p.fromSandbox() {
		return // the admin API counts and explains a rewrite's failure
	}
	if answer.Err != nil {
		p.pipeline.Metrics.Unavailable.Inc(metrics.PushOperation)
	}
	if answer.ChangesWorkflow() {
		for _, hint := range p.workflowHints(ctx) {
			_, _ = io.WriteString(p.request.Messages, "gitdoor: hint: "+hint+"\n")
		}
	}
}

func (p *Push) warn(warning *policy.Refusal) {
	lines := warning.Lines("warning: " + string(warning.Code))
	_, _ = io.WriteString(p.request.Messages, strings.Join(lines, "\n")+"\n") // a failed write must not stop the push
}

// storeOutcome stores what became of the push, and moves its pack into the mirror
// if upstream took it. An outcome that stays unknown is left to the reconciler.
func (p *Push) storeOutcome(ctx context.Context, answer upstream.Result) upstream.Result {
	// This must happen even if ctx is what cut the push short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	repo := p.Run.Repository()
	if answer.Outcome == api.Unknown {
		now, err := p.pipeline.Upstream.Branches(ctx, repo, p.Run.Branch)
		if err == nil && now.Tips[p.Run.Branch] == p.Update.New {
			answer = upstream.Result{Outcome: api.Applied, Reason: "upstream's answer was lost, and the branch shows the push"}
		}
	}
	applied := answer.Outcome == api.Applied
	if !applied || !p.isFastForward(ctx) {
		// The branch may have lost its recorded commits, or never got them.
		p.pipeline.Reconciler.RecheckLater(repo.ID, p.Run.Branch)
	}
	if applied && p.quarantine != nil {
		p.quarantine.Accept(p.Update.New)
	}
	p.pipeline.Metrics.Outcomes.Inc(answer.Outcome)
	if answer.Outcome == api.Unknown {
		return answer
	}
	err := p.pipeline.Reconciler.StoreOutcome(ctx, p.result.Record, answer)
	if err != nil {
		p.pipeline.Log.Error("could not store an outcome; it will be settled later",
			"seq", p.result.Record.Seq, "outcome", answer.Outcome, "error", err)
	}
	return answer
}

// isFastForward says no if it cannot tell, which costs one extra request upstream.
func (p *Push) isFastForward(ctx context.Context) bool {
	if p.Update.Old.IsZero() {
		return true
	}
	reaches, _ := p.Case.Graph.Reaches(ctx, p.Update.New, p.Update.Old)
	return reaches
}
