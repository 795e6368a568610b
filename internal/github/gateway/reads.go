package gateway

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
)

// content is what a path can answer with, besides JSON.
type content int

const (
	onlyJSON   content = iota
	diff               // a diff or a patch, if that is asked for
	file               // the file's bytes, if those are asked for
	jobLog             // text, which GitHub keeps in storage behind a redirect
	forWriters         // JSON that GitHub shows only to those who may write
	download           // bytes, which GitHub keeps in storage behind a redirect
)

// read is a path below repos/OWNER/NAME that may be read.
type read struct {
	pattern string
	content content
}

// reads leaves out what lists other repositories' things, such as timelines and forks.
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
	{"issues/{number}/sub_issues", onlyJSON},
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
	{"branches/{ref}/protection", forWriters},
	{"rules/branches/{ref...}", onlyJSON},
	{"rulesets", onlyJSON},
	{"rulesets/{id}", onlyJSON},
	{"tags", onlyJSON},
	{"commits", onlyJSON},
	{"commits/{ref}", diff},
	{"compare/{ref...}", diff},
	{"contents", file},
	{"contents/{file...}", file},
	{"readme", file},
	{"git/ref/{ref...}", onlyJSON},
	{"git/blobs/{ref}", file},
	{"git/commits/{ref}", onlyJSON},
	{"git/tags/{ref}", onlyJSON},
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
	{"actions/jobs/{id}/logs", jobLog},
	{"actions/artifacts", onlyJSON},
	{"actions/artifacts/{id}", onlyJSON},
	{"actions/artifacts/{id}/zip", download},

	{"code-scanning/alerts", forWriters},
	{"code-scanning/alerts/{number}", forWriters},
	{"code-scanning/alerts/{number}/instances", forWriters},
	{"dependabot/alerts", forWriters},
	{"dependabot/alerts/{number}", forWriters},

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
	case "user":
		bot, err := c.App.Bot(ctx)
		if err == nil {
			c.writeJSON(http.StatusOK, map[string]any{"login": bot.Login, "id": bot.ID, "type": "Bot"})
		}
		return err
	case "search/issues":
		return c.serveSearch(ctx, p, query)
	}
	name, below, inRepo := p.cutRepo()
	i := slices.IndexFunc(reads, func(r read) bool {
		_, matches := below.match(r.pattern)
		return matches
	})
	if !inRepo || i < 0 {
		return deniedRead(p, below)
	}
	if err := checkParameters(query); err != nil {
		return err
	}
	repo, err := c.readable(ctx, name)
	if err != nil {
		return err
	}

	content := reads[i].content
	if content == forWriters && !repo.mayWrite {
		return api.Deniedf("GitHub shows /%.200s only to those who may write; ask the bot for a run that writes %s", p, name)
	}
	mediaType := content.mediaType(c.r.Header.Get("Accept"))
	if mediaType == patchType {
		if err := c.checkPatch(ctx, repo, below, query); err != nil {
			return c.nameMissingPermissions(ctx, repo, err)
		}
	}
	by, err := c.ownerOfCommits(ctx, repo, below, query)
	if err != nil {
		return c.nameMissingPermissions(ctx, repo, err)
	}

	request := repo.get(withQuery(repo.path(below.String()), query))
	request.Header = c.forwardedHeaders()
	request.Download = content == download || content == jobLog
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
		c.stream(response, content == diff || content == jobLog)
		return nil
	}
	var answer any
	if err := c.decode(response.Body, &answer); err != nil {
		return err
	}
	if items, isList := answer.([]any); isList && slices.Contains(below, "sub_issues") {
		answer = slices.DeleteFunc(items, c.cleaner(ctx, repo).isElsewhere)
	}
	answer, err = c.fitForSandbox(ctx, repo, answer, by)
	if err != nil {
		return err
	}
	c.writeLinks(ctx, response.Header, p, query)
	c.writeJSON(response.StatusCode, answer)
	return nil
}

// deniedRead says what to do in place of a read that is not served.
func deniedRead(p, below path) error {
	advice := "it serves a repository's issues, pull requests, code, checks, workflow runs, alerts and releases"
	switch {
	case len(below) == 0 && p[0] == "search":
		advice = "it searches only issues and pull requests, so search code with `git grep` and commits with `git log`"
	case len(below) == 0:
		advice = "it serves what is below repos/OWNER/NAME, and nothing of accounts or organizations"
	case slices.Contains(below, "check-suites"):
		advice = "read commits/REF/check-runs, or use `gh pr checks`"
	case len(below) > 2 && below[0] == "commits" && below[len(below)-1] == "pulls":
		advice = "find a commit's pull requests with `gh pr list --search ID`"
	case len(below) > 2 && (below[0] == "branches" || below[0] == "commits"):
		advice += "; if a branch's name has a slash, write that as %2F"
	case slices.Contains(below, "timeline") || slices.Contains(below, "events"):
		advice = "that lists other repositories' things, so read the comments and reviews"
	}
	return api.Deniedf("the door does not serve GET /%.200s; %s", p, advice)
}

// parameters are those that the reads take. Another could change the form of an answer,
// as callback does, and so take it past the cleaner.
var parameters = strings.Fields(`page per_page after before sort direction state status filter since until created
	ref sha head_sha path recursive head base branch protected author committer actor assignee creator mentioned
	labels milestone type name event check_name check_suite_id app_id exclude_pull_requests severity ecosystem package
	manifest scope tool_name pr includes_parents`)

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

const patchType = "application/vnd.github.patch"

// mediaType returns what to ask GitHub for in place of JSON, or "". Other spellings of JSON
// are never asked for, since an answer that is not known to be JSON is not cleaned.
func (c content) mediaType(accept string) string {
	switch {
	case c == diff && strings.Contains(accept, "diff"):
		return "application/vnd.github.diff"
	case c == diff && strings.Contains(accept, "patch"):
		return patchType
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

// stream passes bytes on as they come. A text that is for reading loses its tag characters; a file stays whole.
func (c *call) stream(response githubapp.Response, isForReading bool) {
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Disposition", "Content-Encoding"} {
		if value := response.Header.Get(name); value != "" {
			c.w.Header().Set(name, value)
		}
	}
	var body io.Reader = response.Body
	if isForReading && response.Header.Get("Content-Encoding") == "" {
		c.w.Header().Del("Content-Length")
		body = transform.NewReader(body, tagRemover{})
	}
	c.describeShare()
	c.w.Header().Set("Content-Security-Policy", "sandbox")
	if _, err := io.Copy(c.w, body); err != nil {
		panic(http.ErrAbortHandler) // a clean end would pass half a file for the whole
	}
}
