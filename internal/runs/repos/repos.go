// Package repos turns the names by which repositories are asked for into their
// ids, their policy, and what a run may do to them. Names change hands, so
// nothing is decided by a name alone.
package repos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// Directory answers questions about repositories. It is safe for concurrent use.
type Directory struct {
	config *config.Source
	app    *githubapp.App

	resolving  sync.Mutex
	resolved   map[policy.RepoName]policy.RepoID     // each name that has been under `repos`; guarded by resolving
	configured *lru.Cache[*config.Config, namesByID] // of the last few configs, which requests may still be reading
	// retryAt is when to ask again about the names that a reload has added, if GitHub has not answered for them all.
	retryAt atomic.Pointer[time.Time]
}

// namesByID is the names under a config's `repos`.
type namesByID map[policy.RepoID][]policy.RepoName

// New returns the directory of the App's repositories.
func New(cfg *config.Source, app *githubapp.App) *Directory {
	d := &Directory{config: cfg, app: app, resolved: map[policy.RepoName]policy.RepoID{}}
	d.configured, _ = lru.New[*config.Config, namesByID](4) // fails only for a size of 0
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
	if due := d.retryAt.Load(); due != nil && time.Now().After(*due) && d.retryAt.CompareAndSwap(due, nil) {
		go d.retryOverrides()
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

// resolveOverrides needs GitHub's answer for a door's first config. After that, a name that cannot be looked
// up holds by name until it can. That leaves a renamed repository with the policy that it had before the reload.
func (d *Directory) resolveOverrides(ctx context.Context, cfg *config.Config) (namesByID, error) {
	d.resolving.Lock()
	defer d.resolving.Unlock()
	if configured, ok := d.configured.Get(cfg); ok {
		return configured, nil
	}
	isReload := d.configured.Len() > 0
	ctx = context.WithoutCancel(ctx)
	if isReload {
		const timeout = 2 * time.Second // every request waits for this
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	configured, err := d.lookUpOverrides(ctx, cfg, d.resolved)
	if err != nil && !isReload {
		return nil, err
	}
	d.keep(cfg, configured, err)
	return configured, nil
}

// retryOverrides does not hold the lock while it waits for GitHub, so that a reload need not wait for it.
func (d *Directory) retryOverrides() {
	ctx := context.Background()
	cfg := d.config.For(ctx)
	d.resolving.Lock()
	resolved := maps.Clone(d.resolved)
	d.resolving.Unlock()
	configured, err := d.lookUpOverrides(ctx, cfg, resolved)
	d.resolving.Lock()
	defer d.resolving.Unlock()
	d.keep(cfg, configured, err)
}

// keep needs d.resolving.
func (d *Directory) keep(cfg *config.Config, configured namesByID, failure error) {
	const retryAfter = 5 * time.Second
	for id, names := range configured {
		for _, name := range names {
			d.resolved[name] = id
		}
	}
	d.configured.Add(cfg, configured)
	if failure != nil {
		d.retryAt.Store(new(time.Now().Add(retryAfter)))
	}
}

// lookUpOverrides asks GitHub only about the names that are not resolved.
// It returns what it has found even with an error.
func (d *Directory) lookUpOverrides(
	ctx context.Context, cfg *config.Config, resolved map[policy.RepoName]policy.RepoID,
) (namesByID, error) {
	ctx = allowance.ForDoor(ctx)
	names := cfg.OverriddenRepos()
	ids := make([]policy.RepoID, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		ids[i] = resolved[name]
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
	err := group.Wait()
	configured := namesByID{}
	for i, id := range ids {
		if id != 0 {
			configured[id] = append(configured[id], names[i])
		}
	}
	return configured, err
}
