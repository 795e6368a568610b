package push

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// decide gives the verdict on a push that no check has refused outright.
//
// The run may be turned to reject a moment after this. That is safe: the rewrite
// that turns it waits for the branch's lock, and so sees what this push did.
func (p *Push) decide() {
	modes := p.Run.Modes(p.Case.Policy.Modes)
	p.result.Verdict, p.result.Refusal = p.Judgement.Decide(modes)
	// After a dry run the sandbox may want to fix even what a push would let through.
	mayFixNext := p.result.Verdict == policy.Refused || p.result.Verdict == policy.Recorded && p.request.DryRun
	if declined := p.declineReauthoring(); declined != nil && mayFixNext && p.Judgement.Mendable() {
		p.result.Refusal.Hints = slices.Insert(declined.Hints, 0, "fix declines: "+declined.Reason)
	}
	p.stopJudging()
}

// storeVerdicts stores an audit record for each branch of a push that is about to be
// forwarded, all or none. Nothing reaches upstream without one.
func (b *batch) storeVerdicts(ctx context.Context) error {
	if !b.ignoreHangUp() {
		return context.Canceled
	}
	defer b.time(metrics.Store)()
	for _, p := range b.pushes {
		p.result.Record = p.record(p.result.Verdict, p.result.Refusal)
	}
	judged := map[*Push]store.Run{}
	err := b.pipeline.Store.Update(ctx, func(tx *store.Tx) error {
		for _, p := range b.pushes {
			judged[p] = *p.Run
			if err := p.saveVerdict(ctx, tx); err != nil {
				return p.blame(err)
			}
		}
		return nil
	})
	if err != nil {
		for p, run := range judged {
			*p.Run = run // no child was made
		}
		return err
	}
	if b.fromSandbox() {
		for _, p := range b.pushes {
			b.pipeline.Metrics.Push(p.result.Record)
		}
		// Give back the call that listed the refs: the branch's lock already paces forwarded pushes.
		quota.RefundUpstream(ctx, 1)
	}
	return nil
}

// saveVerdict stores the branch's record and what its case learnt, and first its run if that is new.
func (p *Push) saveVerdict(ctx context.Context, tx *store.Tx) (err error) {
	record := &p.result.Record
	if p.target.Child != nil {
		child, err := p.target.Child.Save(ctx, tx, p.Run)
		if err != nil {
			return err
		}
		*p.Run = *child // the case has the same pointer
		record.Run = child.ID
	}
	if err := p.Case.Save(tx); err != nil {
		return err
	}
	if err := p.Case.SaveForwarded(tx, p.Judgement); err != nil {
		return err
	}
	if p.request.Rewrite != nil {
		record.Outcome = api.Unknown
		record.Seq, err = tx.Append(*record)
		return err
	}
	record.Seq, err = tx.AppendPending(p.Run, *record)
	return err
}

// record returns the branch's audit record. why is nil if the verdict is Accepted.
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
	updates := []policy.Update{p.Update}
	if p.refsRefused {
		updates = p.request.Updates
	}
	for _, update := range updates {
		update.Ref = policy.Ref(policy.Escape(string(update.Ref)))
		record.Refs = append(record.Refs, update)
	}
	if p.quarantine != nil {
		record.Bytes = p.quarantine.Pack.Size()
	}
	if judgement := cmp.Or(p.Judgement, p.refusedPack); judgement != nil {
		Describe(&record, p.Run, judgement)
		record.Content = p.result.Content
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
	for _, commit := range j.History.Dropped {
		record.Dropped = append(record.Dropped, api.Authored{Commit: commit.ID, Pair: commit.Author.Escaped()})
	}
	record.OtherAuthors = []api.Authored{}
	for _, commit := range judged {
		record.Commits = append(record.Commits, commit.ID)
		if commit.Author != run.Author {
			record.OtherAuthors = append(record.OtherAuthors, api.Authored{Commit: commit.ID, Pair: commit.Author.Escaped()})
		}
	}
}

// storeRefusals audits a sandbox's push that stopped with this error, for each of its runs.
// One that stopped at its refs has one record, since a refused ref has no run.
func (b *batch) storeRefusals(ctx context.Context, cause error) {
	if b.refsRefused {
		b.pushes[0].storeRefusal(ctx, cause)
		return
	}
	for _, p := range b.pushes {
		if b.refusals != nil && b.refusals[p.Update.Ref] == nil {
			p.storeRefusal(ctx, SiblingRefused)
		} else {
			p.storeRefusal(ctx, cause)
		}
	}
}

// storeRefusal audits a refusal. If that fails, the push is refused all the same.
func (p *Push) storeRefusal(ctx context.Context, cause error) {
	log := p.pipeline.Log.With("run", p.Run.ID)
	if explain.IsFailure(cause) && !errors.Is(cause, context.Canceled) {
		log.ErrorContext(ctx, "could not decide", "error", cause)
	}
	record := p.record(policy.Refused, explain.Push(cause))
	record.Outcome = api.NotForwarded
	if quota.IsExceeded(cause) {
		p.pipeline.Metrics.PushPastShare()
	} else {
		p.pipeline.Metrics.Push(record)
	}
	err := p.pipeline.Store.AppendRefusal(ctx, p.Run, record)
	if p.Judgement != nil && !p.tentative {
		err = errors.Join(err, p.pipeline.Store.Update(context.WithoutCancel(ctx), p.Case.Save))
	}
	if err != nil {
		log.ErrorContext(ctx, "could not audit a refused push", "code", record.Code, "reason", record.Reason, "error", err)
	}
}

// Refuse audits a sandbox's push that is refused before it can be run: its
// commands cannot be read, its run has ended, or it is for another repository.
func (pipeline *Pipeline) Refuse(ctx context.Context, run *store.Run, updates []policy.Update, cause error) {
	b := &batch{pipeline: pipeline, request: Request{Run: run, Updates: updates}, refsRefused: true}
	p := &Push{Run: run, batch: b}
	p.storeRefusal(ctx, cause)
}
