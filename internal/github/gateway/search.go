package gateway

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/gateway/search"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// confirmName is for a search, which goes by name. The name may have passed to another repository.
func (c *call) confirmName(ctx context.Context, repo target, name policy.RepoName) error {
	if repo.tokenFor.ID != repo.ID {
		return nil // a public one, which has just been looked up
	}
	current, err := c.App.ConfirmName(ctx, repo.Repo, githubapp.Read, nil)
	if err == nil && current.Lower() != name.Lower() {
		return api.Deniedf("%s has been renamed; search with repo:%s, or gh's -R", name, current)
	}
	return err
}

func (c *call) serveSearch(ctx context.Context, p path, asked url.Values) error {
	text, name, err := search.Confine(asked.Get("q"), c.run.Repo)
	if err != nil {
		return err
	}
	repo, err := c.readable(ctx, name)
	if err != nil {
		return err
	}
	if err := c.confirmName(ctx, repo, name); err != nil {
		return err
	}
	query := url.Values{"q": {text}}
	for _, name := range []string{"sort", "order", "page", "per_page", "advanced_search"} {
		if asked.Has(name) {
			query.Set(name, asked.Get(name))
		}
	}
	request := repo.get(withQuery(p.String(), query))
	request.Header = c.forwardedHeaders()
	response, err := c.App.Send(ctx, request)
	if err != nil {
		return c.nameMissingPermissions(ctx, repo, err)
	}
	defer response.Body.Close()
	var found struct {
		TotalCount        int   `json:"total_count"`
		IncompleteResults bool  `json:"incomplete_results"`
		Items             []any `json:"items"`
	}
	if err := c.decode(response.Body, &found); err != nil {
		return err
	}

	listed := len(found.Items)
	repo.Name = name
	found.Items = slices.DeleteFunc(found.Items, c.cleaner(ctx, repo).isElsewhere)
	if _, err := c.fitForSandbox(ctx, repo, found.Items, nil); err != nil {
		return err
	}
	// Unless the page shows that the search stayed in the repository, the count and the links could tell of others.
	if listed > 0 && len(found.Items) == listed {
		c.writeLinks(ctx, response.Header, p, asked)
	} else {
		found.TotalCount = len(found.Items)
	}
	c.writeJSON(http.StatusOK, found)
	return nil
}
