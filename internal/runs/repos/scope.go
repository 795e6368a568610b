package repos

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Scope is a run, and a repository that it may read.
type Scope struct {
	Run    *store.Run
	Target upstream.Target
	Own    bool // it is the run's own repository
	// Found is what the App knows of a repository that is read as a public one. It has a name, and may have no id.
	Found policy.Repo
	// Writers are all the runs that the same token reaches, and that write this repository.
	Writers []*store.Run
}

// MayWrite reports whether the run may write the repository, which it can only its own.
func (s Scope) MayWrite() bool { return s.Own && s.Run.Access == api.Write }

// Scope returns the repository that a run means by a name, if it may read it.
func (d *Directory) Scope(ctx context.Context, run *store.Run, name policy.RepoName) (Scope, error) {
	own := Scope{Run: run, Target: upstream.Target{Repo: run.Repository()}, Own: true}
	if name.Lower() == run.Repo.Lower() {
		return own, nil
	}
	rules, err := d.Policy(ctx, run.Repository())
	if err != nil {
		return Scope{}, err
	}
	patterns := slices.Concat(run.ReadRepos, rules.ReadRepos)
	found, err := d.app.Repository(ctx, name)
	// A name that was granted as such follows its repository; a pattern does not
	// follow one that was transferred out of it.
	isName := func(pattern policy.RepoPattern) bool { return policy.RepoName(pattern).Lower() == name.Lower() }
	granted := policy.MatchRepo(patterns, found.Name) || slices.ContainsFunc(patterns, isName)
	switch {
	case err == nil && found.ID == run.RepoID:
		return own, nil
	case err == nil && granted:
		return Scope{Run: run, Target: upstream.Target{Repo: found.Repo}}, nil
	case policy.MatchRepo(patterns, name) && err != nil && !errors.Is(err, githubapp.ErrNotFound):
		return Scope{}, err
	case rules.PublicReads:
		public := upstream.Target{Repo: policy.Repo{Name: name}, Public: true}
		return Scope{Run: run, Target: public, Found: policy.Repo{ID: found.ID, Name: name}}, nil
	case policy.MatchRepo(patterns, name) && err != nil:
		return Scope{}, notFound(name)
	}
	return Scope{}, api.Errorf(http.StatusForbidden, api.Forbidden,
		"this run is for %s and may not use %s; the bot can open other repositories to a run with read_repos, "+
			"and the door's operator can open all public ones with public_reads",
		run.Repo, name)
}

// ErrThrottled says that GitHub has turned away a read of a public repository.
var ErrThrottled = errors.New("GitHub is throttling reads with no credential from the door's address")

// ExplainRead says what upstream's denial of a read with no credential means, and
// returns any other error unchanged. GitHub gives the same 401 for a repository
// that is not public as when it throttles, so this asks the API which it is.
func (d *Directory) ExplainRead(ctx context.Context, scope Scope, err error) error {
	if !scope.Target.Public || !upstream.IsDenied(err) {
		return err
	}
	public, err := d.app.IsPublic(ctx, scope.Target.Name)
	if err != nil {
		return err
	}
	if public {
		return ErrThrottled
	}
	return api.Errorf(http.StatusForbidden, api.Forbidden,
		"%s is not public, and not among this run's read_repos", scope.Target.Name)
}
