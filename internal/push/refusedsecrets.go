package push

import (
	"context"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// scanRefusedPack puts the secrets of a push that was refused for its refs in its record.
func (p *Push) scanRefusedPack(ctx context.Context, commits []*policy.Commit) error {
	rules, err := p.pipeline.Repos.Policy(ctx, p.Run.Repository())
	if err != nil {
		return err
	}
	var tips []oid.ID
	for _, update := range p.request.Updates {
		if !update.New.IsZero() {
			tips = append(tips, p.quarantine.Graph.Peel(update.New))
		}
	}
	// This holds the trees to the limits. Nothing is forwarded, so an object that no tip reaches does no harm.
	err = p.quarantine.CheckConnectivity(ctx, tips, judge.HistoryLimits(p.limits))
	if err != nil && api.CodeOf(err) != policy.StrayObject {
		return err
	}
	graph := p.quarantine.Graph
	allowed := secrets.Policy{Mode: rules.Secrets, Allowed: p.Run.AllowSecrets}
	scan, err := p.pipeline.Secrets.Begin(ctx, graph, allowed, rules.SecretExemptPaths)
	if err != nil {
		return err
	}
	defer scan.Describe(&p.result.Content)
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
