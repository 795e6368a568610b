package githubapp

import (
	"context"
	"time"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// NameTTL is how long a repository's name is trusted after GitHub has confirmed it.
//
// git and most of the API address a repository by name. After a rename, a public
// repository can take the old name, and any token can read that one. So a read
// that succeeds does not show that it reached the right repository.
const NameTTL = 10 * time.Second

// WriteProbe reports whether the repository with this name takes an empty push
// with the token. A token writes to one repository only, so success confirms the name.
type WriteProbe func(context.Context, Token, policy.RepoName) bool

// ConfirmName returns the name that the repository had at most NameTTL ago. The
// access is that of the read for which the name is wanted.
//
// If the App holds a Write token for the repository, probe is tried first, which
// spares a push the REST call. It may be nil.
func (a *App) ConfirmName(
	ctx context.Context, repo policy.Repo, access Access, probe WriteProbe,
) (policy.RepoName, error) {
	// The read needs this token anyway, and minting it confirms the name.
	t, err := a.tokenForRepo(ctx, repo, access)
	if err != nil {
		return "", err
	}
	_, err = a.confirmed.get(ctx, repo.ID, func(ctx context.Context) (struct{}, time.Duration, error) {
		if a.probeName(ctx, repo, probe) {
			return struct{}{}, NameTTL, nil
		}
		named, err := a.repositoryIn(ctx, t.installation, a.currentName(repo))
		if named.ID == repo.ID || allowance.HeldBack(err) {
			return struct{}{}, NameTTL, err
		}
		_, _, err = a.locate(ctx, repo)
		return struct{}{}, NameTTL, err
	})
	return a.currentName(repo), err
}

func (a *App) probeName(ctx context.Context, repo policy.Repo, probe WriteProbe) bool {
	held, ok := a.tokens.entries.Peek(scope{repo: repo.ID, access: Write})
	if probe == nil || !ok || held.err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, a.options.Timeout)
	defer cancel()
	return probe(ctx, held.value.token, a.currentName(repo))
}

// NameWorked records that a push to the repository's current name has just been let in.
func (a *App) NameWorked(repo policy.RepoID) { a.confirmed.put(repo, struct{}{}, NameTTL) }

func (a *App) currentName(repo policy.Repo) policy.RepoName {
	if name, ok := a.names.Get(repo.ID); ok {
		return name
	}
	return repo.Name
}

// forgetName drops the cached answer that the repository with this id is called name.
func (a *App) forgetName(name policy.RepoName, id policy.RepoID) {
	a.repositories.forget(name.Lower(), func(held Repository) bool { return held.ID == id && held.Name == name })
}
