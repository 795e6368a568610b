package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

const install = "on the App's page choose Install App, and select the repositories that runs work on"

func (r *report) github(ctx context.Context, cfg *config.Config, db *store.Store, options Options) {
	app, err := door.NewApp(cfg.GitHub)
	if err != nil {
		r.fail("private key", err.Error(),
			"generate a private key on the App's page, and save it as "+cfg.GitHub.PrivateKeyFile)
		return
	}
	defer app.Close()
	if file, err := os.Stat(cfg.GitHub.PrivateKeyFile); err == nil && file.Mode().Perm()&0o004 != 0 {
		r.warn("private key", "every user of this machine can read it, and so push past the door",
			"chmod 600 "+cfg.GitHub.PrivateKeyFile)
	}
	info, err := app.Info(ctx)
	if err != nil {
		r.fail("private key", err.Error(),
			"check that the key is this App's, that github.app_id and api_url are right, and this machine's clock")
		return
	}
	r.ok("private key", "GitHub knows it as the App %s", info.Slug)

	needed := map[string]string{"contents": "write", "pull_requests": "write"}
	if cfg.AnyWorkflows() {
		needed["workflows"] = "write"
	}
	r.permissions(withoutGHPermissions(info.Permissions, cfg), needed)
	targets := r.targets(ctx, cfg, app, options.Repos)
	if len(targets) == 0 {
		return // without an installation, GitHub answers nothing more
	}
	client := upstream.New(app, cfg.GitHub.GitURL, cfg.Limits.StallTimeout)
	defer client.Close()
	r.repositories(ctx, site{config: cfg, app: app, upstream: client, branch: options.Branch, needed: needed}, targets)
	r.accounts(ctx, cfg, app, db)
	r.signing(ctx, cfg, app)
}

// site is what the checks of every repository share.
type site struct {
	config   *config.Config
	app      *githubapp.App
	upstream *upstream.Client
	branch   policy.Branch
	needed   map[string]string // permissions
}

// target is a repository to check.
type target struct {
	name  policy.RepoName
	probe bool // also mint each token, and call git and LFS
}

// targets returns the repositories to check, in order of name. Those that the user
// names are probed, and so is one of each other owner's. To probe a hundred would
// mint tokens faster than GitHub's rate limit allows.
func (r *report) targets(
	ctx context.Context, cfg *config.Config, app *githubapp.App, named []policy.RepoName,
) []target {
	var installed []policy.RepoName
	if len(named) == 0 {
		named = slices.Concat(policy.ExactRepos(cfg.Prewarm), cfg.OverriddenRepos())
		installed = r.installed(ctx, app)
	}
	var targets []target
	listed := map[policy.RepoName]bool{}
	probedOwners := map[string]bool{}
	for i, name := range slices.Concat(named, installed) {
		if listed[name.Lower()] {
			continue
		}
		listed[name.Lower()] = true
		owner := name.Lower().Owner()
		targets = append(targets, target{name: name, probe: i < len(named) || !probedOwners[owner]})
		probedOwners[owner] = true
	}
	slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.name.Lower(), b.name.Lower()) })
	return targets
}

func (r *report) installed(ctx context.Context, app *githubapp.App) []policy.RepoName {
	const maxRepos = 100
	names, err := app.Installed(ctx, maxRepos)
	if err != nil {
		r.fail("installation", err.Error(), install)
	} else if len(names) == 0 {
		r.fail("installation", "the App is installed on no repository, or its installations are suspended", install)
	}
	slices.Sort(names)
	return names
}

func (r *report) repositories(ctx context.Context, s site, targets []target) {
	reports := make([]report, len(targets))
	var group errgroup.Group
	group.SetLimit(8)
	for i, t := range targets {
		group.Go(func() error {
			reports[i].repository(ctx, s, t)
			return nil
		})
	}
	_ = group.Wait() // each failure is in its report
	*r = append(*r, slices.Concat(reports...)...)
}

// difference lists the permissions in a that b does not have, as name:level.
func difference(a, b map[string]string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if a[name] != b[name] && name != "metadata" {
			names = append(names, name+":"+a[name])
		}
	}
	return strings.Join(names, ", ")
}

func (r *report) permissions(held, needed map[string]string) {
	const check = "permissions"
	missing := difference(needed, held)
	spare := difference(held, needed)
	switch {
	case missing != "":
		r.fail(check, "the App lacks "+missing,
			"add it under the App's Permissions & events, then approve it on each installation")
	case spare != "":
		r.warn(check, "the App has "+spare+", which the door never uses",
			"remove it under the App's Permissions & events, so that a leaked key can do less")
	default:
		r.ok(check, "%s", difference(needed, nil))
	}
}

func (r *report) repository(ctx context.Context, s site, t target) {
	check := string(t.name)
	repo, installation, err := findInstallation(ctx, s.app, t.name)
	missing := difference(s.needed, installation.Permissions)
	const resume = "an owner resumes it in the organization's settings"
	switch {
	case errors.Is(err, githubapp.ErrNotFound):
		r.fail(check, "there is no such repository, or the App is not installed on it", install)
	case err != nil:
		r.fail(check, err.Error(), "try again; if the installation is suspended, "+resume)
	case installation.Suspended:
		r.fail(check, "the App's installation is suspended", resume)
	case missing != "":
		r.fail(check, "the installation lacks "+missing,
			"once the App asks for it, an owner approves it in the organization's settings")
	default:
		r.gh(t.name, s.config.PolicyFor(repo.Name, t.name).API, installation)
		if t.probe && !r.probe(ctx, s, repo) {
			return
		}
		r.rulesets(ctx, s.app, repo, s.branch)
	}
}

func findInstallation(
	ctx context.Context, app *githubapp.App, name policy.RepoName,
) (policy.Repo, githubapp.Installation, error) {
	repo, err := app.Repository(ctx, name)
	if err != nil {
		return policy.Repo{}, githubapp.Installation{}, err
	}
	installation, err := app.Installation(ctx, repo.Repo)
	return repo.Repo, installation, err
}
