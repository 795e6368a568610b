// Package repos turns the names by which repositories are asked for into their
// ids, their policy, and what a run may do to them. Names change hands, so
// nothing is decided by a name alone.
package repos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Directory answers questions about repositories. It is safe for concurrent use.
type Directory struct {
	config *config.Source
	app    *githubapp.App

	resolving  sync.Mutex
	resolved   map[policy.RepoName]policy.RepoID     // each name that has been under `repos`; guarded by resolving
	configured *lru.Cache[*config.Config, namesByID] // of the last few configs, which requests may still be reading

	apiCalls *quota.Rate
	lookups  *lru.Cache[policy.RepoName, time.Time] // when each name was last paid for
}

// namesByID is the names under a config's `repos`.
type namesByID map[policy.RepoID][]policy.RepoName

// New returns the directory of the App's repositories.
func New(cfg *config.Source, app *githubapp.App) *Directory {
	d := &Directory{config: cfg, app: app, apiCalls: quota.NewAPICalls(), resolved: map[policy.RepoName]policy.RepoID{}}
	d.configured, _ = lru.New[*config.Config, namesByID](4)
	d.lookups, _ = lru.New[policy.RepoName, time.Time](4096) // fails only for a size of 0
	return d
}

// Find returns the repository that has this name, or had it last.
func (d *Directory) Find(ctx context.Context, name policy.RepoName) (policy.Repo, error) {
	found, err := d.app.Repository(ctx, name)
	if errors.Is(err, githubapp.ErrNotFound) {
		err = notFound(name)
	}
	return found.Repo, err
}

func notFound(name policy.RepoName) error {
	return api.Errorf(http.StatusNotFound, api.RepoNotFound,
		"GitHub has no repository %s, or the App is not installed on it", name)
}

// Policy returns the repository's policy. An override follows its repository
// through a rename, so the first call looks the overridden names up.
func (d *Directory) Policy(ctx context.Context, repo policy.Repo) (config.Policy, error) {
	cfg := d.config.For(ctx)
	configured, ok := d.configured.Get(cfg)
	if !ok {
		var err error
		configured, err = d.resolveOverrides(ctx, cfg)
		if err != nil {
			return config.Policy{}, fmt.Errorf("look up the repositories named in the config: %w", err)
		}
	}
	return configured.policyFor(cfg, repo), nil
}

// KnownPolicy is Policy without a call to GitHub, so for showing and not for deciding.
func (d *Directory) KnownPolicy(ctx context.Context, repo policy.Repo) config.Policy {
	cfg := d.config.For(ctx)
	configured, _ := d.configured.Get(cfg)
	return configured.policyFor(cfg, repo)
}

func (n namesByID) policyFor(cfg *config.Config, repo policy.Repo) config.Policy {
	return cfg.PolicyFor(append([]policy.RepoName{repo.Name}, n[repo.ID]...)...)
}

// resolveOverrides asks GitHub only about the names that no earlier config had.
func (d *Directory) resolveOverrides(ctx context.Context, cfg *config.Config) (namesByID, error) {
	d.resolving.Lock()
	defer d.resolving.Unlock()
	if configured, ok := d.configured.Get(cfg); ok {
		return configured, nil
	}
	names := cfg.OverriddenRepos()
	ids := make([]policy.RepoID, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		ids[i] = d.resolved[name]
		if ids[i] != 0 {
			continue
		}
		group.Go(func() error {
			found, err := d.app.Repository(ctx, name)
			if _, refused := githubapp.AsRefusal(err); refused || errors.Is(err, githubapp.ErrNotFound) {
				return nil // its override still holds by name
			}
			ids[i] = found.ID
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	configured := namesByID{}
	for i, id := range ids {
		d.resolved[names[i]] = id
		configured[id] = append(configured[id], names[i])
	}
	d.configured.Add(cfg, configured)
	return configured, nil
}
