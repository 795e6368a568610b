package fakegithub

import (
	"maps"
	"slices"
)

// Leak lets every token reach every repository through the API, with the permissions that it has.
// Whatever then keeps a sandbox in its repository is the door's own doing.
func (s *Server) Leak() {
	defer s.locked()()
	s.leaks = true
}

// StrayTo makes every field that can hold a repository, an issue or a pull request lead to this
// repository, which needs one of each. Each made-up text then names its repository. An invalid
// query is no longer one of the Faults.
func (s *Server) StrayTo(r *Repo) {
	defer s.locked()()
	s.stray = r
}

func (c *call) sees(r *Repo) bool { return c.token.sees(r) || (r != nil && c.server.leaks) }

func (c *call) may(r *Repo, permission, level string) bool {
	leaked := c.server.leaks && includes(c.token.Permissions[permission], level)
	return leaked || c.token.may(r, permission, level)
}

// visibleRepos returns those that the call's token sees, oldest first.
func (c *call) visibleRepos() (repos []*Repo) {
	for _, id := range slices.Sorted(maps.Keys(c.server.repos)) {
		if r := c.server.repos[id]; c.sees(r) {
			r.settle()
			repos = append(repos, r)
		}
	}
	return repos
}
