package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

const install = "on the App's page choose Install App, and select the repositories that runs work on"

func (r *report) github(ctx context.Context, cfg *config.Config, options Options) {
	app, err := door.NewApp(cfg.GitHub, nil)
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
	if cfg.GitHub.Workflows {
		needed["workflows"] = "write"
	}
	r.permissions(info.Permissions, needed)
	repos := options.Repos
	if len(repos) == 0 {
		installed, err := app.Installed(ctx)
		if err != nil {
			r.fail("installation", err.Error(), install)
		} else if len(installed) == 0 {
			r.fail("installation", "the App is installed on no repository, or its installations are suspended",
				install)
		}
		repos = slices.Concat(cfg.Prewarm, cfg.OverriddenRepos(), installed)
	}
	slices.Sort(repos)
	repos = slices.Compact(repos)
	reports := make([]report, len(repos))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range repos {
		group.Go(func() error {
			reports[i].repository(ctx, app, name, options.Branch, needed)
			return nil
		})
	}
	_ = group.Wait()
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

// blockingRules are the types of ruleset rule that get in a run's way, and what each stops.
var blockingRules = map[string]string{
	"non_fast_forward":            "the rewrite's force push",
	"required_signatures":         "unsigned commits, which the rewrite makes",
	"pull_request":                "every push once the branch exists",
	"update":                      "every push once the branch exists",
	"required_status_checks":      "every push of commits that have not passed the checks",
	"creation":                    "the first push",
	"commit_author_email_pattern": "pushes, unless it admits noreply addresses",
	"committer_email_pattern":     "pushes, unless it admits the bot's noreply address",
}

func (r *report) repository(
	ctx context.Context, app *githubapp.App, name policy.RepoName, branch policy.Branch, needed map[string]string,
) {
	check := string(name)
	repo, installation, err := findInstallation(ctx, app, name)
	missing := difference(needed, installation.Permissions)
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
		r.rulesets(ctx, app, repo, branch)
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

func (r *report) rulesets(ctx context.Context, app *githubapp.App, repo policy.Repo, branch policy.Branch) {
	check := string(repo.Name)
	rules, err := app.BranchRules(ctx, repo, branch)
	if err != nil {
		r.warn(check, "could not read its rulesets: "+err.Error(),
			"check by hand that nothing blocks a force push to a run's branch")
		return
	}
	rules = slices.DeleteFunc(rules, func(rule string) bool { return blockingRules[rule] == "" })
	for _, rule := range rules {
		r.warn(check, fmt.Sprintf("the rule %s covers %s, and stops %s", rule, branch, blockingRules[rule]),
			"give runs a branch prefix such as agent/, and exclude agent/**/* from that ruleset")
	}
	if len(rules) == 0 {
		r.ok(check, "installed, and no ruleset hinders a run on %s", branch)
	}
}
