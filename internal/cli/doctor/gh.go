package doctor

import (
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// ghPermissions returns what gh needs in a mode, beyond what a push and a pull request do.
func ghPermissions(mode config.APIMode) map[string]string {
	switch mode {
	case config.APIRead:
		return map[string]string{"actions": "read", "checks": "read", "issues": "read", "statuses": "read"}
	case config.APIWrite:
		return map[string]string{"actions": "write", "checks": "read", "issues": "write", "statuses": "read"}
	default:
		return nil
	}
}

// withoutGHPermissions returns the App's permissions, less those that gh uses in some repository.
func withoutGHPermissions(held map[string]string, cfg *config.Config) map[string]string {
	modes := []config.APIMode{cfg.Policy.API}
	for _, override := range cfg.Repos {
		modes = append(modes, cfg.PolicyFor(policy.RepoName(override.Repo)).API)
	}
	rest := maps.Clone(held)
	maps.DeleteFunc(rest, func(name, level string) bool {
		return slices.ContainsFunc(modes, func(mode config.APIMode) bool {
			used := ghPermissions(mode)[name]
			return used == level || used == "write"
		})
	})
	return rest
}

// gh only warns, because the door serves whatever needs no missing permission.
func (r *report) gh(name policy.RepoName, mode config.APIMode, installation githubapp.Installation) {
	needed := ghPermissions(mode)
	maps.DeleteFunc(needed, func(name, level string) bool {
		held := installation.Permissions[name]
		return held == level || held == "write"
	})
	if len(needed) == 0 {
		return
	}
	r.warn(string(name), "some gh commands fail in a sandbox: the installation lacks "+difference(needed, nil),
		"add it under the App's Permissions & events, and approve it on the installation; or set policy.api: off")
}
