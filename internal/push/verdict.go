package push

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// storeVerdicts stores each branch's run if that is new, what its case learnt, and the record that
// appendRecord makes, all in one transaction. Nothing reaches upstream without that.
func (b *batch) storeVerdicts(ctx context.Context, appendRecord func(*store.Tx, *Push) (api.Record, error)) error {
	judged := map[*Push]store.Run{}
	err := b.pipeline.Store.Update(ctx, func(tx *store.Tx) (err error) {
		for _, p := range b.pushes {
			judged[p] = *p.Run
			if err := p.saveCase(ctx, tx); err != nil {
				return p.blame(err)
			}
			p.record, err = appendRecord(tx, p)
			if err != nil {
				return p.blame(err)
			}
		}
		return nil
	})
	if err != nil {
		for p, run := range judged {
			*p.Run = run // no child was made
		}
	}
	return err
}

func (p *Push) saveCase(ctx context.Context, tx *store.Tx) error {
	if p.target.Child != nil {
		child, err := p.target.Child.Save(ctx, tx, p.Run)
		if err != nil {
			return err
		}
		*p.Run = *child // the case has the same pointer
	}
	if err := p.Case.Save(tx); err != nil {
		return err
	}
	return p.Case.SaveForwarded(tx, p.Judgement)
}

// describe returns the audit record of a sandbox's push. why is nil if the verdict is Accepted.
func (p *Push) describe(verdict policy.Verdict, why *policy.Refusal, updates ...policy.Update) api.Record {
	record := p.Run.Record(api.KindPush)
	record.Verdict = verdict
	if why != nil {
		record.Code = why.Code
		record.Reason = why.Reason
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
		record.Content = p.content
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
		record.Findings = quota.KeepFindings(record.Findings, maxRefusedCommits)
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
func (s *sandboxPush) storeRefusals(ctx context.Context, cause error) {
	if s.refsRefused {
		s.pushes[0].storeRefusal(ctx, cause, s.request.Updates...)
		return
	}
	for _, p := range s.pushes {
		if s.refusals != nil && s.refusals[p.Update.Ref] == nil {
			p.storeRefusal(ctx, SiblingRefused, p.Update)
		} else {
			p.storeRefusal(ctx, cause, p.Update)
		}
	}
}

// storeRefusal audits a refusal. If that fails, the push is refused all the same.
func (p *Push) storeRefusal(ctx context.Context, cause error, updates ...policy.Update) {
	log := p.pipeline.Log.With("run", p.Run.ID)
	if explain.IsFailure(cause) && !errors.Is(cause, context.Canceled) {
		log.ErrorContext(ctx, "could not decide", "error", cause)
	}
	record := p.describe(policy.Refused, explain.Push(cause), updates...)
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
	p := &Push{Run: run, batch: pipeline.newBatch(ctx, run, nil)}
	p.storeRefusal(ctx, cause, updates...)
}
