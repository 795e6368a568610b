package door

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/policy"
)

// prewarm fills the mirrors that the config names, and prepares their packs. A failure is
// upstream's, or the config's; it is logged, and does not keep the door unready.
func (d *Door) prewarm(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(4)
	for _, name := range d.reposToPrewarm(ctx) {
		group.Go(func() error {
			if err := d.fill(ctx, name); err != nil && ctx.Err() == nil {
				d.log.Warn("could not prewarm a mirror", "repo", name, "error", err)
			}
			return nil
		})
	}
	_ = group.Wait()
	d.warm.Store(true)
	_, _ = d.services.repos.Policy(ctx, policy.Repo{}) // or else the first request looks the overrides up
}

// reposToPrewarm returns the repositories that prewarm names, and the App's that match one of its patterns.
func (d *Door) reposToPrewarm(ctx context.Context) []policy.RepoName {
	const maxInstalled = 10_000
	patterns := d.services.config.For(ctx).Prewarm
	names := policy.ExactRepos(patterns)
	if len(names) == len(patterns) {
		return names
	}
	installed, err := d.services.app.Installed(ctx, maxInstalled)
	if err != nil && ctx.Err() == nil {
		d.log.Warn("could not list the repositories that prewarm's patterns match", "error", err)
	}
	for _, name := range installed {
		if policy.MatchRepo(patterns, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (d *Door) fill(ctx context.Context, name policy.RepoName) error {
	repo, err := d.services.repos.Find(ctx, name)
	if err != nil {
		return err
	}
	branches, err := d.services.upstream.Branches(ctx, repo)
	if err != nil {
		return err
	}
	err = d.services.mirrors.With(ctx, repo, func(m *mirror.Mirror) error {
		defer m.Warm(branches.Tips[branches.Default])
		return m.Refresh(ctx)
	})
	if err != nil {
		return err
	}
	return d.services.fetches.Prewarm(ctx, repo)
}
