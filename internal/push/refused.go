package push

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/policy"
)

// readRefusedPack finds out what a push that was refused for its refs tried to bring,
// so that its record names the commits and the foreign identities. The push holds
// one of its run's slots meanwhile. The refusal stands whatever happens here.
func (s *sandboxPush) readRefusedPack(ctx context.Context) {
	if !s.refsRefused || s.request.Pack == nil {
		return
	}
	err := s.receive(ctx)
	if err == nil {
		err = s.pushes[0].describeRefusedPack(ctx)
	}
	if err != nil {
		s.pipeline.Log.InfoContext(ctx, "could not read the pack of a refused push", "run", s.run.ID, "error", err)
	}
}

// describeRefusedPack looks at each new commit alone, since the pack need not connect to anything.
func (p *Push) describeRefusedPack(ctx context.Context) error {
	rules, err := p.pipeline.Repos.Policy(ctx, p.Run.Repository())
	if err != nil {
		return err
	}
	rule := judge.NewRule(p.Run, rules)
	rule.Start, err = p.pipeline.Store.StartState(ctx, p.Run.ID)
	if err != nil {
		return err
	}
	commits := p.newCommitsOfPack(rule)
	suspects := slices.DeleteFunc(slices.Clone(commits), rule.MayPass)
	judgement := rule.Judge(policy.HistoryOf(suspects...))
	p.refusedPack = &policy.Judgement{Judged: commits, Findings: judgement.Findings, Observed: judgement.Observed}
	return p.scanRefusedPack(ctx, rules, commits)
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

// scanRefusedPack puts the secrets of a push that was refused for its refs in its record.
func (p *Push) scanRefusedPack(ctx context.Context, rules config.Policy, commits []*policy.Commit) error {
	tips := lists.Map(p.newTips(), p.quarantine.Graph.Peel)
	// This holds the trees to the limits. Nothing is forwarded, so an object that no tip reaches does no harm.
	err := p.quarantine.CheckConnectivity(ctx, tips, judge.HistoryLimits(p.limits))
	if err != nil && api.CodeOf(err) != policy.StrayObject {
		return err
	}
	graph := p.quarantine.Graph
	allowed := secrets.Policy{Mode: rules.Secrets, Allowed: p.Run.AllowSecrets}
	scan, err := p.pipeline.Secrets.Begin(ctx, graph, allowed, rules.SecretExemptPaths)
	if err != nil {
		return err
	}
	defer scan.Describe(&p.content)
	return p.pipeline.Secrets.Limit(ctx, func(ctx context.Context) error {
		for _, commit := range commits {
			err := graph.FileChanges(ctx, commit.Links, func(changes []history.FileChange) error {
				return scan.Add(ctx, secrets.Commit{ID: commit.ID, Changes: changes, Earlier: commit.Parents})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
