package proxy

import (
	"context"
	"io"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/policy"
)

// refuse answers 200 with a reason for each ref. Any other status would make git
// drop the text and print "Everything up-to-date".
func (p *pushing) refuse(err error) {
	refusal := p.refusal(p.request, err)
	p.auditRefusal(p.request.Context(), p.record, refusal)
	_, _ = io.Copy(io.Discard, p.request.Body) // if this fails, nobody is listening
	updates := p.reply.push.Updates
	if len(updates) == 0 || !p.reply.push.Report {
		p.reply.stop()
		sayInText(p.reply.w, p.problem(p.reply.w, p.request, refusal))
		return
	}
	statuses := make([]gitwire.Status, len(updates))
	for i, u := range updates {
		own := p.perRef[u.Ref]
		if p.perRef == nil {
			own = refusal
		} else if own == nil {
			own = &policy.Refusal{Code: policy.SiblingRefused, Reason: "another ref of this push was refused, and a push is all or nothing"}
		}
		statuses[i] = gitwire.Status{Ref: u.Ref, Failure: own.Error()}
	}
	p.reply.say(refusal.Lines(string(refusal.Code)))
	p.reply.finish(statuses)
}

// auditRefusal records a refused push. If that fails, the push is refused all the same.
func (p *Proxy) auditRefusal(ctx context.Context, record api.Record, refusal *policy.Refusal) {
	record.Verdict, record.Outcome, record.Code, record.Reason = policy.Refused, api.NotForwarded, refusal.Code, refusal.Reason
	p.Metrics.Push(record)
	err := errStore
	if record.Run != "" {
		_, err = p.Store.Append(context.WithoutCancel(ctx), record)
	}
	if err != nil {
		p.log.Error("could not audit a refused push", "run", record.Run, "code", record.Code, "reason", record.Reason, "error", err)
	}
}
