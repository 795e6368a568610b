package push

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/explain"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// decide gives the verdict on a push that no check has refused outright.
//
// The run may be turned to reject a moment after this. That is safe: the rewrite
// that turns it waits for the branch's lock, and so sees what this push did.
func (p *Push) decide() {
	modes := p.Run.Modes(p.Case.Policy.Modes)
	p.result.Verdict, p.result.Refusal = p.Judgement.Decide(modes, p.Run.Branch, p.Run.Base)
	// After a dry run the sandbox may want to fix even what a push would let through.
	mayFixNext := p.result.Verdict == policy.Refused || p.result.Verdict == policy.Recorded && p.request.DryRun
	if mayFixNext && p.Judgement.Mendable() {
		p.result.Refusal.Hints = p.foreseeFix(p.result.Refusal.Hints)
	}
	p.stopJudging()
}

// foreseeFix changes the hints about findings, to say now what `gitdoor-sandbox fix` would say if it declined.
func (p *Push) foreseeFix(hints []string) []string {
	if declined := p.declineReauthoring(); declined != nil {
		return slices.Insert(declined.Hints, 0, "`gitdoor-sandbox fix` declines: "+declined.Reason)
	}
	// Where a token has several branches, fix picks one by the local branch, whose name a push does not send.
	if p.fromSandbox() && (p.Run.MadeByPush || len(p.request.Siblings) > 1) {
		switchTo := "if your branch here has another name, first run `git switch -c " + p.Run.Branch.Quoted() + "`"
		return slices.Insert(hints, 1, switchTo)
	}
	return hints
}

// storeVerdict stores the audit record of a push that is about to be forwarded.
// Nothing reaches upstream without one.
func (p *Push) storeVerdict(ctx context.Context) error {
	if !p.ignoreHangUp() {
		return context.Canceled
	}
	defer p.time(metrics.Store)()
	record := p.record(p.result.Verdict, p.result.Refusal)
	if p.fromSandbox() {
		if err := p.pipeline.Store.Shares().SpendOnWrite(p.Run.Payer(), record); err != nil {
			return err
		}
	}
	var seq api.Seq
	err := p.pipeline.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if err := p.Case.Save(tx); err != nil {
			return err
		}
		if err := p.Case.SaveForwarded(tx, p.Judgement); err != nil {
			return err
		}
		if p.request.Rewrite != nil {
			record.Outcome = api.Unknown
			seq, err = tx.Append(record)
			return err
		}
		seq, err = tx.AppendPending(p.Run, record)
		return err
	})
	if err != nil {
		return err
	}
	record.Seq = seq
	p.result.Record = record
	if p.fromSandbox() {
		p.pipeline.Metrics.Push(record)
		// Give back the call that listed the refs: the branch's lock already paces forwarded pushes.
		share.RefundUpstream(ctx, 1)
	}
	return nil
}

// record returns the push's audit record. why is nil if the verdict is Accepted.
func (p *Push) record(verdict policy.Verdict, why *policy.Refusal) api.Record {
	if p.request.Rewrite != nil {
		record := p.request.Rewrite.Record
		record.Refs = p.request.Updates
		return record
	}
	record := p.Run.Record(api.KindPush)
	record.Verdict = verdict
	if why != nil {
		record.Code = why.Code
		record.Reason = why.Reason
	}
	for _, update := range p.request.Updates {
		update.Ref = policy.Ref(policy.Escape(string(update.Ref)))
		record.Refs = append(record.Refs, update)
	}
	if p.quarantine != nil {
		record.Bytes = p.quarantine.Pack.Size()
	}
	if judgement := cmp.Or(p.Judgement, p.refusedPack); judgement != nil {
		Describe(&record, p.Run, judgement)
		p.describeContent(&record)
	}
	return record
}

// maxRefusedCommits bounds the record of a refusal: nothing of it reached
// upstream, and a sandbox can repeat it at will.
const maxRefusedCommits = 1000

// Describe puts a judgement in a record that has its verdict.
func Describe(record *api.Record, run *store.Run, j *policy.Judgement) {
	record.Author = run.Author
	record.Committer = run.Committer
	record.Carried = j.Carried
	record.Findings = j.Findings
	if record.Kind == api.KindPush {
		record.Findings = slices.Concat(j.Findings, j.Observed)
	}
	judged := j.Judged
	if record.Verdict == policy.Refused {
		judged = judged[max(0, len(judged)-maxRefusedCommits):]
		record.Findings = record.Findings[:min(len(record.Findings), maxRefusedCommits)]
	}
	record.OtherAuthors = []api.Authored{}
	for _, commit := range judged {
		record.Commits = append(record.Commits, commit.ID)
		if commit.Author != run.Author {
			record.OtherAuthors = append(record.OtherAuthors, api.Authored{Commit: commit.ID, Pair: commit.Author.Escaped()})
		}
	}
}

// storeRefusal audits a sandbox's push that stopped with this error. If that
// fails, the push is refused all the same.
func (p *Push) storeRefusal(ctx context.Context, cause error) {
	log := p.pipeline.Log.With("run", p.Run.ID)
	if explain.IsFailure(cause) && !errors.Is(cause, context.Canceled) {
		log.Error("could not decide", "error", cause)
	}
	record := p.record(policy.Refused, explain.Push(cause))
	record.Outcome = api.NotForwarded
	if share.IsPast(cause) {
		p.pipeline.Metrics.PushPastShare()
	} else {
		p.pipeline.Metrics.Push(record)
	}
	admitted := p.pipeline.Store.Shares().AdmitRefusal(p.Run.Payer(), &record)
	if !admitted && p.Judgement == nil {
		return
	}
	err := p.pipeline.Store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		if p.Judgement != nil {
			if err := p.Case.Save(tx); err != nil {
				return err
			}
		}
		if !admitted {
			return nil
		}
		_, err := tx.Append(record)
		return err
	})
	if err != nil {
		log.Error("could not audit a refused push", "code", record.Code, "reason", record.Reason, "error", err)
	}
}

// Refuse audits a sandbox's push that is refused before it can be run: its
// commands cannot be read, its run has ended, or it is for another repository.
func (pipeline *Pipeline) Refuse(ctx context.Context, run *store.Run, updates []policy.Update, cause error) {
	p := &Push{Run: run, pipeline: pipeline, request: Request{Run: run, Updates: updates}}
	p.storeRefusal(ctx, cause)
}
