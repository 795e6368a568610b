package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/runs"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// checkRefs refuses the whole push if any ref is refused.
func (p *pushing) checkRefs(rule policy.RefRule) error {
	var gravest *policy.Refusal
	seen, perRef := map[policy.Ref]bool{}, map[policy.Ref]*policy.Refusal{}
	for _, u := range p.reply.push.Updates {
		refusal := rule.Check(u)
		if refusal == nil && seen[u.Ref] {
			refusal = &policy.Refusal{Code: policy.RefNotAllowed, Reason: "the push names this ref twice"}
		}
		if seen[u.Ref] = true; refusal == nil {
			continue
		}
		if perRef[u.Ref] = refusal; gravest == nil || refusal.Code == policy.DefaultBranch {
			gravest = refusal
		}
	}
	if gravest == nil {
		return nil
	}
	p.perRef = perRef
	return gravest
}

// judge runs under the branch's lock, on the run and upstream as they are now.
func (p *pushing) judge(ctx context.Context, m *mirror.Mirror, q *mirror.Quarantine, u policy.Update) (*judge.Case, *policy.Judgement, error) {
	run, err := p.Store.Run(ctx, p.run.ID)
	if err != nil {
		return nil, nil, storeFailure(err)
	}
	_, knowsBase := p.branches.Tips[run.Base]
	if time.Since(p.branches.At) > freshFor || !knowsBase || p.branches.Tips[run.Branch] != u.Old {
		if p.branches, err = p.Upstream.Branches(ctx, p.Repo, run.Branch, run.Base); err != nil {
			return nil, nil, err
		}
	}
	c, err := p.Judge.Open(ctx, run, m, p.branches)
	if err == nil {
		err = p.checkRefs(judge.RefRule(run, c.Policy, p.branches))
	}
	switch {
	case err != nil:
	case q != nil:
		err = c.Admit(ctx, q, u.New)
	default:
		err = p.checkDeletion(ctx, c, u)
	}
	if err != nil {
		return nil, nil, err
	}
	judgement, err := c.Push(ctx, u)
	return c, judgement, err
}

func (p *pushing) checkDeletion(ctx context.Context, c *judge.Case, u policy.Update) error {
	created, err := p.Store.Tips(ctx, c.Run.ID, store.FirstTip)
	switch branch := c.Run.Branch; {
	case err != nil:
		return storeFailure(err)
	case c.Tip().IsZero():
		return &policy.Refusal{Code: policy.RefNotAllowed, Reason: string(branch) + " is not upstream, so there is nothing to delete"}
	case len(created) == 0: // a person made it after the run began
		return policy.RefRule{Branch: branch}.Check(u)
	case c.Tip() != u.Old: // given an old id that it lacks, git deletes a ref wherever it stands
		return unavailable(string(branch) + " has moved since git asked for it")
	}
	return nil
}

// storeVerdict decides inside the transaction, so that a run that was ended or
// turned to reject a moment ago is seen as such. A refusal is left to refuse.
func (p *pushing) storeVerdict(ctx context.Context, c *judge.Case, j *policy.Judgement) (seq api.Seq, warning *policy.Refusal, err error) {
	var refusal *policy.Refusal
	record := p.record
	err = p.Store.Update(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(p.run.ID)
		if err != nil {
			return err
		}
		record.Steerers = run.Steerers
		record.Verdict, warning = j.Decide(judge.Modes(run, c.Policy), run.Branch, c.Run.Base)
		if refusal = runs.CheckLive(run, tx.Now); refusal == nil && run.TokenHash != p.run.TokenHash {
			refusal = &policy.Refusal{Code: policy.RunEnded, Reason: "the run's token was replaced during the push", Hints: []string{"push again with the new token"}}
		} else if refusal == nil && record.Verdict == policy.Refused {
			refusal = warning
		}
		if refusal != nil {
			return c.Save(tx)
		}
		judge.Describe(&record, run, j)
		if record.Outcome = api.Unknown; warning != nil {
			record.Code, record.Reason = warning.Code, warning.Reason
			err = tx.AddRecorded(run, j.Offenders())
		}
		if u := record.Refs[0]; u.Old.IsZero() && c.Tip().IsZero() && err == nil {
			err = tx.AddTip(run.ID, store.FirstTip, u.New)
		}
		if err = errors.Join(err, c.Save(tx), tx.VoidApproval(run.ID)); err == nil {
			seq, err = tx.Append(record)
		}
		return err
	})
	if err == nil && refusal == nil {
		p.record = record
		return seq, warning, nil
	}
	p.record.Verdict = policy.Refused
	if judge.Describe(&p.record, p.run, j); refusal != nil {
		return 0, nil, refusal
	}
	return 0, nil, storeFailure(err)
}
