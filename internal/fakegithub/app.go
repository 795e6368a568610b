package fakegithub

import (
	"maps"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

func routeApp(api *router) {
	api.route("GET /app", api.asApp(api.app))
	api.route("POST /app-manifests/{code}/conversions", api.convertManifest)
	api.route("GET /app/installations", api.asApp(api.listInstallations))
	api.route("POST /app/installations/{id}/access_tokens", api.asApp(api.mint))
	api.route("GET /installation/repositories", api.asToken(api.listRepos))
	api.belowRepo("GET /installation", api.asApp(api.repoInstallation))
}

func (s *Server) app(*call) answer {
	return ok(map[string]any{
		"id": s.AppID, "slug": slug, "html_url": s.GitURL + appPath, "permissions": s.options.Permissions,
	})
}

type installationJSON struct {
	ID          int64             `json:"id"`
	Account     *github.User      `json:"account"`
	Permissions map[string]string `json:"permissions"`
	SuspendedAt *time.Time        `json:"suspended_at"`
}

func (s *Server) installationJSON(in *installation) installationJSON {
	out := installationJSON{ID: in.id, Account: &github.User{Login: &in.owner}, Permissions: s.options.Permissions}
	if in.suspended {
		out.SuspendedAt = new(wholeSecondAfter(-time.Minute))
	}
	return out
}

func (s *Server) listInstallations(c *call) answer {
	var all []installationJSON
	for _, owner := range slices.Sorted(maps.Keys(s.installations)) {
		all = append(all, s.installationJSON(s.installations[owner]))
	}
	return ok(page(c, all))
}

func (s *Server) repoInstallation(c *call) answer {
	r, moved := s.repoOf(c)
	switch {
	case r == nil || !r.installed:
		return notFound
	case moved:
		return s.redirect(c, r)
	}
	return ok(s.installationJSON(r.installation()))
}

func (s *Server) listRepos(c *call) answer {
	var all []*github.Repository
	for _, id := range slices.Sorted(maps.Keys(s.repos)) {
		if c.token.covers(s.repos[id]) {
			all = append(all, s.repos[id].json())
		}
	}
	return ok(github.ListRepositories{TotalCount: new(len(all)), Repositories: page(c, all)})
}
