package gateway

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/gateway/search"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// content is what a path can answer with, besides JSON.
type content int

const (
	onlyJSON content = iota
	diff             // a diff or a patch, if that is asked for
	file             // the file's bytes, if those are asked for
	download         // bytes, which GitHub keeps in storage behind a redirect
)

// read is a path below repos/OWNER/NAME that may be read.
type read struct {
	pattern string
	content content
}

// reads leaves out what lists other repositories' things, such as timelines, sub-issues and forks.
var reads = []read{
	{"", onlyJSON},
	{"assignees", onlyJSON},
	{"labels", onlyJSON},
	{"labels/{name}", onlyJSON},
	{"languages", onlyJSON},
	{"milestones", onlyJSON},
	{"milestones/{number}", onlyJSON},

	{"issues", onlyJSON},
	{"issues/{number}", onlyJSON},
	{"issues/{number}/comments", onlyJSON},
	{"issues/{number}/labels", onlyJSON},
	{"issues/comments", onlyJSON},
	{"issues/comments/{id}", onlyJSON},

	{"pulls", onlyJSON},
	{"pulls/{number}", diff},
	{"pulls/{number}/comments", onlyJSON},
	{"pulls/{number}/commits", onlyJSON},
	{"pulls/{number}/files", onlyJSON},
	{"pulls/{number}/requested_reviewers", onlyJSON},
	{"pulls/{number}/reviews", onlyJSON},
	{"pulls/{number}/reviews/{id}", onlyJSON},
	{"pulls/{number}/reviews/{id}/comments", onlyJSON},
	{"pulls/comments", onlyJSON},
	{"pulls/comments/{id}", onlyJSON},

	{"branches", onlyJSON},
	{"branches/{ref}", onlyJSON},
	{"tags", onlyJSON},
	{"commits", onlyJSON},
	{"commits/{ref}", diff},
	{"compare/{ref...}", diff},
	{"contents", file},
	{"contents/{file...}", file},
	{"readme", file},
	{"git/ref/{ref...}", onlyJSON},
	{"git/trees/{ref}", onlyJSON},
	{"tarball", download},
	{"tarball/{ref...}", download},
	{"zipball", download},
	{"zipball/{ref...}", download},

	{"commits/{ref}/check-runs", onlyJSON},
	{"commits/{ref}/status", onlyJSON},
	{"commits/{ref}/statuses", onlyJSON},
	{"check-runs/{id}", onlyJSON},
	{"check-runs/{id}/annotations", onlyJSON},

	{"actions/workflows", onlyJSON},
	{"actions/workflows/{name}", onlyJSON},
	{"actions/workflows/{name}/runs", onlyJSON},
	{"actions/runs", onlyJSON},
	{"actions/runs/{id}", onlyJSON},
	{"actions/runs/{id}/artifacts", onlyJSON},
	{"actions/runs/{id}/jobs", onlyJSON},
	{"actions/runs/{id}/logs", download},
	{"actions/runs/{id}/attempts/{number}", onlyJSON},
	{"actions/runs/{id}/attempts/{number}/jobs", onlyJSON},
	{"actions/runs/{id}/attempts/{number}/logs", download},
	{"actions/jobs/{id}", onlyJSON},
	{"actions/jobs/{id}/logs", download},
	{"actions/artifacts", onlyJSON},
	{"actions/artifacts/{id}", onlyJSON},
	{"actions/artifacts/{id}/zip", download},

	{"releases", onlyJSON},
	{"releases/latest", onlyJSON},
	{"releases/tags/{ref...}", onlyJSON},
	{"releases/{id}", onlyJSON},
	{"releases/{id}/assets", onlyJSON},
	{"releases/assets/{id}", download},
}

// enterpriseVersion is what the door tells gh, which takes it for GitHub Enterprise Server.
// It is above every version at which gh turns a feature on.
const enterpriseVersion = "3.99.0"

func (c *call) serveRead(ctx context.Context, p path) error {
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return api.BadRequestf("the query cannot be decoded: %v", err)
	}
	switch p.String() {
	case "", "meta":
		c.writeJSON(http.StatusOK, map[string]string{"installed_version": enterpriseVersion})
		return nil
	case "rate_limit":
		c.serveRateLimit()
		return nil
	case "search/issues":
		return c.serveSearch(ctx, p, query)
	}
	name, below, inRepo := p.cutRepo()
	i := slices.IndexFunc(reads, func(r read) bool {
		_, matches := below.match(r.pattern)
		return matches
	})
	if !inRepo || i < 0 {
		return api.Deniedf("the door does not serve GET /%.200s; it serves a repository's issues, pull requests, "+
			"code, checks, workflow runs and releases. Write a slash in a branch's name as %%2F", p)
	}
	if err := checkParameters(query); err != nil {
		return err
	}
	repo, err := c.readable(ctx, name)
	if err != nil {
		return err
	}

	request := repo.get(withQuery(repo.path(below.String()), query))
	request.Header = c.forwardedHeaders()
	request.Download = reads[i].content == download
	mediaType := reads[i].content.mediaType(c.r.Header.Get("Accept"))
	if mediaType != "" {
		request.Header.Set("Accept", mediaType)
	}
	response, err := c.App.Send(ctx, request)
	if err != nil {
		return c.nameMissingPermissions(ctx, repo, err)
	}
	defer response.Body.Close()
	isJSON := strings.HasPrefix(response.Header.Get("Content-Type"), "application/json")
	if response.FromStorage || (mediaType != "" && !isJSON) {
		c.stream(response)
		return nil
	}
	var answer any
	if err := c.decode(response.Body, &answer); err != nil {
		return err
	}
	c.writeLinks(ctx, response.Header, p, query)
	c.writeJSON(response.StatusCode, c.cleaner(ctx, repo).clean("", answer))
	return nil
}

// parameters are those that the reads take. Another could change the form of an answer,
// as callback does, and so take it past the cleaner.
var parameters = strings.Fields(`page per_page after before sort direction state status filter since until created
	ref sha head_sha path recursive head base branch protected author committer actor assignee creator mentioned
	labels milestone type name event check_name check_suite_id app_id exclude_pull_requests`)

func checkParameters(query url.Values) error {
	for name, values := range query {
		if !slices.Contains(parameters, name) {
			return api.Deniedf("the door does not pass the parameter %.40q on; leave it out", name)
		}
		if (name == "ref" || name == "sha") && strings.Contains(strings.Join(values, ""), ":") {
			return api.Deniedf("a %s with a colon is in another repository; name a branch of this one", name)
		}
	}
	return nil
}

// mediaType returns what to ask GitHub for in place of JSON, or "". Other spellings of JSON
// are never asked for, since an answer that is not known to be JSON is not cleaned.
func (c content) mediaType(accept string) string {
	switch {
	case c == diff && strings.Contains(accept, "diff"):
		return "application/vnd.github.diff"
	case c == diff && strings.Contains(accept, "patch"):
		return "application/vnd.github.patch"
	case c == file && strings.Contains(accept, "raw"):
		return "application/vnd.github.raw"
	case c == download && accept == "application/octet-stream":
		return accept
	}
	return ""
}

func (c *call) forwardedHeaders() http.Header {
	header := http.Header{}
	for _, name := range []string{"X-GitHub-Api-Version", "GraphQL-Features"} {
		if value := c.r.Header.Get(name); value != "" {
			header.Set(name, value)
		}
	}
	return header
}

func withQuery(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// stream passes bytes on as they come.
func (c *call) stream(response githubapp.Response) {
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Disposition", "Content-Encoding"} {
		if value := response.Header.Get(name); value != "" {
			c.w.Header().Set(name, value)
		}
	}
	c.describeShare()
	c.w.Header().Set("Content-Security-Policy", "sandbox")
	if _, err := io.Copy(c.w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // a clean end would pass half a file for the whole
	}
}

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
		TotalCount        int              `json:"total_count"`
		IncompleteResults bool             `json:"incomplete_results"`
		Items             []map[string]any `json:"items"`
	}
	if err := c.decode(response.Body, &found); err != nil {
		return err
	}

	cleaner := c.cleaner(ctx, repo)
	listed := len(found.Items)
	found.Items = slices.DeleteFunc(found.Items, func(item map[string]any) bool {
		address, _ := item["repository_url"].(string)
		return !strings.EqualFold(address, cleaner.upstream+"repos/"+string(name))
	})
	// Unless the page shows that the search stayed in the repository, the count and the links could tell of others.
	if listed > 0 && len(found.Items) == listed {
		c.writeLinks(ctx, response.Header, p, asked)
	} else {
		found.TotalCount = len(found.Items)
	}
	for _, item := range found.Items {
		cleaner.clean("", item)
	}
	c.writeJSON(http.StatusOK, found)
	return nil
}
