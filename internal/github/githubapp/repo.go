package githubapp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// Repository is a repository on which the App is installed.
type Repository struct {
	policy.Repo
	Private bool
}

// Repository returns the repository that has this name, or had it last, under
// its current name. The answer is at most a few minutes old.
func (a *App) Repository(ctx context.Context, name policy.RepoName) (Repository, error) {
	return a.repositories.get(ctx, name.Lower(), a.repositoryLoader(name))
}

// repositoryLoader returns the function that loads and refreshes one name's cache entry.
func (a *App) repositoryLoader(name policy.RepoName) loader[Repository] {
	return func(ctx context.Context) (Repository, time.Duration, error) {
		if _, err := policy.ParseRepoName(string(name)); err != nil {
			return Repository{}, 0, err
		}
		repo, err := a.repositoryNamed(ctx, name)
		if err != nil {
			return Repository{}, 0, fmt.Errorf("look up %s: %w", name, err)
		}
		return repo, lookupTTL, nil
	}
}

func (a *App) repositoryNamed(ctx context.Context, name policy.RepoName) (Repository, error) {
	in, err := a.installationAt(ctx, "repos/"+string(name))
	if err != nil {
		return Repository{}, err
	}
	return a.repositoryIn(ctx, in.ID, name)
}

// repositoryIn asks an installation what has a name. Every look-up of the name is the same
// request, so all but the first are free while the repository stays as it is.
func (a *App) repositoryIn(ctx context.Context, installation int64, name policy.RepoName) (Repository, error) {
	repo, err := a.repositoryAt(ctx, installation, "repos/"+string(name.Lower()))
	if _, limited := errors.AsType[*allowance.LimitError](err); !limited {
		return repo, err
	}
	// git must go on. A new token names its repository too, and minting is outside the installation's limit.
	_, named, mintErr := a.createToken(ctx, installation, &github.InstallationTokenOptions{
		Repositories: []string{name.Name()},
		Permissions:  &github.InstallationPermissions{Metadata: new("read")},
	})
	if mintErr != nil {
		return Repository{}, err
	}
	if len(named) != 1 || named[0].Name.Lower() != name.Lower() {
		return Repository{}, err
	}
	return named[0], nil
}

// IsPublic asks GitHub whether anyone may read the repository. The App need not be installed on it.
func (a *App) IsPublic(ctx context.Context, name policy.RepoName) (bool, error) {
	if _, err := policy.ParseRepoName(string(name)); err != nil {
		return false, err
	}
	ids, err := a.cachedInstallations(ctx)
	if err != nil {
		return false, err
	}
	if len(ids) == 0 {
		return false, errNoInstallation
	}
	repo, err := a.repositoryAt(ctx, ids[0], "repos/"+string(name)) // any token reads a public repository
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && !repo.Private, err
}

// locate asks where the repository with this id is now.
func (a *App) locate(ctx context.Context, repo policy.Repo) (name policy.RepoName, installation int64, err error) {
	err = a.inInstallation(ctx, repo, func(in Installation) error {
		found, err := a.repositoryAt(ctx, in.ID, pathByID(repo.ID))
		name = found.Name
		installation = in.ID
		return err
	})
	if err != nil {
		return "", 0, fmt.Errorf("look up %s: %w", repo.Name, err)
	}
	return name, installation, nil
}

func pathByID(id policy.RepoID) string { return fmt.Sprintf("repositories/%d", id) }

func (a *App) repositoryAt(ctx context.Context, installation int64, path string) (Repository, error) {
	var found github.Repository
	if err := a.callMetadata(ctx, installation, get(ctx, path, &found)); err != nil {
		return Repository{}, err
	}
	return a.learn(&found)
}

// learn validates a repository that GitHub sent, and records its name, which will go into URLs.
func (a *App) learn(found *github.Repository) (Repository, error) {
	name, _ := policy.ParseRepoName(found.GetFullName())
	id := policy.RepoID(found.GetID())
	if name == "" || id <= 0 {
		return Repository{}, fmt.Errorf("%w: it is not a repository: id %d, name %.120q",
			ErrBadAnswer, id, found.GetFullName())
	}
	if old, known := a.names.Peek(id); known && old != name {
		a.forgetName(old, id)
	}
	a.names.Add(id, name)
	a.confirmed.put(id, struct{}{}, NameTTL)
	return Repository{policy.Repo{ID: id, Name: name}, found.Private == nil || *found.Private}, nil
}

// BranchRules returns the types of the ruleset rules that bind a branch, such
// as "non_fast_forward". The branch need not exist. Classic branch protection
// is not listed: reading it takes the administration permission.
func (a *App) BranchRules(ctx context.Context, repo policy.Repo, branch policy.Branch) ([]string, error) {
	if _, err := policy.ParseBranch(string(branch)); err != nil {
		return nil, err
	}
	var types []string
	for page := 1; page != 0; {
		var rules []struct{ Type string } // go-github's own type fails on a rule that it does not know
		query := fmt.Sprintf("%s?per_page=100&page=%d", url.PathEscape(string(branch)), page)
		resp, err := a.getInRepo(ctx, repo, "/rules/branches/"+query, &rules)
		if err != nil {
			return nil, fmt.Errorf("read the rules of %s in %s: %w", branch, repo.Name, err)
		}
		for _, rule := range rules {
			types = append(types, rule.Type)
		}
		page = resp.NextPage
	}
	return types, nil
}

// getInRepo decodes the response to a GET of a path below the repository.
func (a *App) getInRepo(
	ctx context.Context, repo policy.Repo, path string, result any,
) (resp *github.Response, err error) {
	err = a.callRepo(ctx, repo, Read, func(client *github.Client, name policy.RepoName) (*github.Response, error) {
		resp, err = get(ctx, "repos/"+string(name)+path, &result)(client)
		return resp, err
	})
	return resp, err
}

// Installation is the App's installation on one account.
type Installation struct {
	ID          int64
	Permissions map[string]string // as its owner has approved them
	Suspended   bool
}

// Installation asks GitHub for the installation that covers the repository.
func (a *App) Installation(ctx context.Context, repo policy.Repo) (found Installation, err error) {
	err = a.inInstallation(ctx, repo, func(in Installation) error {
		found = in
		return nil
	})
	if err != nil {
		return Installation{}, fmt.Errorf("look up the App's installation on %s: %w", repo.Name, err)
	}
	return found, nil
}

// inInstallation calls use with the installation that the repository's name
// leads to. If that ends in ErrNotFound the name may be another's by now, so
// the id is tried: GitHub redirects to that route but does not document it.
func (a *App) inInstallation(ctx context.Context, repo policy.Repo, use func(Installation) error) error {
	name, err := policy.ParseRepoName(string(a.currentName(repo)))
	if err != nil {
		return err
	}
	useAt := func(repoPath string) error {
		in, err := a.installationAt(ctx, repoPath)
		if err != nil {
			return err
		}
		return use(in)
	}
	err = useAt("repos/" + string(name))
	if errors.Is(err, ErrNotFound) {
		return useAt(pathByID(repo.ID))
	}
	return err
}

func (a *App) installationAt(ctx context.Context, repoPath string) (Installation, error) {
	var found struct {
		Installation
		SuspendedAt *string `json:"suspended_at"`
	}
	err := a.call(a.asApp(), get(ctx, repoPath+"/installation", &found))
	found.Suspended = found.SuspendedAt != nil
	return found.Installation, err
}

// listInstallations returns the first 100 installations, less the suspended ones.
func (a *App) listInstallations(ctx context.Context) (ids []int64, err error) {
	var found []*github.Installation
	err = a.call(a.asApp(), func(client *github.Client) (resp *github.Response, err error) {
		found, resp, err = client.Apps.ListInstallations(ctx, &github.ListOptions{PerPage: 100})
		return resp, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the App's installations: %w", err)
	}
	for _, in := range found {
		if in.SuspendedAt == nil {
			ids = append(ids, in.GetID())
		}
	}
	return ids, nil
}

// Installed returns the repositories on which the App is installed, or the first limit of them.
func (a *App) Installed(ctx context.Context, limit int) ([]policy.RepoName, error) {
	ids, err := a.listInstallations(ctx)
	if err != nil {
		return nil, err
	}
	var names []policy.RepoName
	for _, id := range ids {
		names, err = a.appendInstalled(ctx, names, id, limit)
		if err != nil {
			return nil, fmt.Errorf("list the repositories of installation %d: %w", id, err)
		}
	}
	return names[:min(len(names), limit)], nil
}

func (a *App) appendInstalled(
	ctx context.Context, names []policy.RepoName, installation int64, limit int,
) ([]policy.RepoName, error) {
	const pageSize = 100
	for number := 1; len(names) < limit; number++ {
		var page github.ListRepositories
		path := fmt.Sprintf("installation/repositories?per_page=%d&page=%d", pageSize, number)
		if err := a.callMetadata(ctx, installation, get(ctx, path, &page)); err != nil {
			return nil, err
		}
		for _, found := range page.Repositories {
			repo, err := a.learn(found)
			if err != nil {
				return nil, err
			}
			names = append(names, repo.Name)
		}
		if len(page.Repositories) < pageSize {
			break
		}
	}
	return names, nil
}
