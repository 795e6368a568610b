package push

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/policy"
)

// readRefusedPack finds out what a push that was refused for its refs tried to bring,
// so that its record names the commits and the foreign identities. The push holds
// one of its run's slots meanwhile. The refusal stands whatever happens here.
func (p *Push) readRefusedPack(ctx context.Context) {
	if !p.fromSandbox() || !p.refsRefused || p.request.Pack == nil {
		return
	}
	judgement, err := p.judgeRefusedPack(ctx)
	if err != nil {
		p.pipeline.Log.InfoContext(ctx, "could not read the pack of a refused push", "run", p.Run.ID, "error", err)
		return
	}
	p.refusedPack = judgement
	if err := p.scanRefusedPack(ctx, judgement.Judged); err != nil {
		p.pipeline.Log.Info("could not scan all of a refused push", "run", p.Run.ID, "error", err)
	}
}

// judgeRefusedPack looks at each new commit alone, since the pack need not connect to anything.
func (p *Push) judgeRefusedPack(ctx context.Context) (*policy.Judgement, error) {
	if err := p.receivePack(ctx); err != nil {
		return nil, err
	}
	rules, err := p.pipeline.Repos.Policy(ctx, p.Run.Repository())
	if err != nil {
		return nil, err
	}
	rule := judge.NewRule(p.Run, rules)
	rule.Start, err = p.pipeline.Store.StartState(ctx, p.Run.ID)
	if err != nil {
		return nil, err
	}
	commits := p.newCommitsOfPack(rule)
	suspects := slices.DeleteFunc(slices.Clone(commits), rule.MayPass)
	judgement := rule.Judge(policy.HistoryOf(suspects...))
	return &policy.Judgement{Judged: commits, Findings: judgement.Findings, Observed: judgement.Observed}, nil
}

// newCommitsOfPack returns those that the mirror lacks and that can be read, up to what a record keeps.
func (p *Push) newCommitsOfPack(rule *policy.Rule) []*policy.Commit {
	var commits []*policy.Commit
	for object := range p.quarantine.Pack.Objects() {
		if len(commits) == maxRefusedCommits {
			break
		}
		if object.Type != plumbing.CommitObject || object.Size > p.limits.MaxCommitBytes || p.mirror.Has(object.ID) {
			continue
		}
		raw, err := p.quarantine.Graph.Raw(object.ID)
		if err != nil {
			continue
		}
		commit, err := rule.ParseCommit(object.ID, raw)
		if err != nil {
			continue
		}
		commits = append(commits, commit)
	}
	return commits
}
