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
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/share"
	"github.com/gitdoor/gitdoor/policy"
)

// Directory answers questions about repositories. It is safe for concurrent use.
type Directory struct {
	config *config.Source
	app    *githubapp.App

	resolving  sync.Mutex
	configured atomic.Pointer[map[policy.RepoID][]policy.RepoName] // the names under `repos`

	apiCalls *share.Rate
	lookups  *lru.Cache[policy.RepoName, time.Time] // when each name was last paid for
}

// New returns the directory of the App's repositories.
func New(cfg *config.Source, app *githubapp.App) *Directory {
	d := &Directory{config: cfg, app: app, apiCalls: share.NewAPICalls()}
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
	if d.configured.Load() == nil {
		if err := d.resolveOverrides(ctx); err != nil {
			return config.Policy{}, fmt.Errorf("look up the repositories named in the config: %w", err)
		}
	}
	return d.KnownPolicy(ctx, repo), nil
}

// KnownPolicy is Policy without a call to GitHub, so for showing and not for deciding.
func (d *Directory) KnownPolicy(ctx context.Context, repo policy.Repo) config.Policy {
	names := []policy.RepoName{repo.Name}
	if configured := d.configured.Load(); configured != nil {
		names = append(names, (*configured)[repo.ID]...)
	}
	return d.config.For(ctx).PolicyFor(names...)
}

func (d *Directory) resolveOverrides(ctx context.Context) error {
	d.resolving.Lock()
	defer d.resolving.Unlock()
	if d.configured.Load() != nil {
		return nil
	}
	names := d.config.For(ctx).OverriddenRepos()
	ids := make([]policy.RepoID, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		group.Go(func() error {
			found, err := d.app.Repository(ctx, name)
			if _, refused := errors.AsType[*githubapp.RefusedError](err); refused || errors.Is(err, githubapp.ErrNotFound) {
				return nil // its override still holds by name
			}
			ids[i] = found.ID
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	byID := map[policy.RepoID][]policy.RepoName{}
	for i, id := range ids {
		byID[id] = append(byID[id], names[i])
	}
	d.configured.Store(&byID)
	return nil
}
