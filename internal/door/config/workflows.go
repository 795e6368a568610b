package config

import "slices"

// WorkflowsUnder reports whether runs may change .github/workflows in a repository that has this policy.
func (c *Config) WorkflowsUnder(p Policy) bool {
	if p.workflows != nil {
		return *p.workflows
	}
	return c.GitHub.Workflows
}

// readGitHubOverride reads the github block of an entry under repos.
func readGitHubOverride(v value) changes {
	var cs changes
	given := func(text string) (*bool, error) {
		allowed, err := boolean(text)
		return &allowed, err
	}
	v.fields(fields{"workflows": scalarKey(&cs, given, func(p *Policy) **bool { return &p.workflows })})
	return cs
}

// AnyWorkflows reports whether runs may change .github/workflows in some repository.
func (c *Config) AnyWorkflows() bool {
	return c.GitHub.Workflows || slices.ContainsFunc(c.Repos, func(o Override) bool {
		var p Policy
		o.changes.apply(&p)
		return c.WorkflowsUnder(p)
	})
}
