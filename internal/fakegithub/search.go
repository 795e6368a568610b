package fakegithub

import "strings"

// search knows only whether the text asks for issues or for pull requests. It finds all that the token can see.
func (c *call) search(text string) (found []*Issue) {
	asksFor := func(kind string) bool {
		return strings.Contains(text, "type:"+kind) || strings.Contains(text, "is:"+kind)
	}
	for _, r := range c.visibleRepos() {
		if !asksFor("pr") {
			found = append(found, r.issues...)
		}
		if !asksFor("issue") {
			found = append(found, r.pullsAsIssues()...)
		}
	}
	return found
}

func searchIssues(c *call) answer {
	found := c.search(c.URL.Query().Get("q"))
	return ok(fields{"total_count": len(found), "items": each(page(c, found), (*Issue).json)})
}
