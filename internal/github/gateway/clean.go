package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// cleaner makes a REST answer fit for a sandbox.
type cleaner struct {
	name     policy.RepoName
	repo     json.Number // the id of the repository that the answer is about
	upstream string      // the root of GitHub's API, with its last slash
	door     string      // the same on the door
}

func (c *call) cleaner(ctx context.Context, repo target) cleaner {
	return cleaner{
		name:     repo.Name,
		repo:     json.Number(strconv.FormatInt(int64(repo.ID), 10)),
		upstream: strings.TrimSuffix(c.Config.For(ctx).GitHub.APIURL, "/") + "/",
		door:     c.restRoot(ctx),
	}
}

func (c *call) restRoot(ctx context.Context) string {
	return c.Config.For(ctx).PublicURL + restPrefix + "/"
}

// clean changes a decoded value in place, and returns what should stand under its key.
func (c cleaner) clean(key string, value any) any {
	switch v := value.(type) {
	case string:
		return c.cleanText(key, v)
	case []any:
		for i, item := range v {
			v[i] = c.clean("", item)
		}
		if key == "pull_requests" { // those of a run or a check, which anyone can open into their own fork
			return slices.DeleteFunc(v, isIntoOtherRepository)
		}
	case map[string]any:
		if holdsRepository(key) && v["id"] != any(c.repo) {
			return nil // as GitHub shows a fork that was deleted
		}
		for name, field := range v {
			v[name] = c.clean(name, field)
		}
	}
	return value
}

// isElsewhere reports whether an issue that has not been cleaned is another repository's.
func (c cleaner) isElsewhere(issue any) bool {
	fields, _ := issue.(map[string]any)
	address, _ := fields["repository_url"].(string)
	return !strings.EqualFold(address, c.upstream+"repos/"+string(c.name))
}

func isIntoOtherRepository(cleaned any) bool {
	pull, _ := cleaned.(map[string]any)
	base, _ := pull["base"].(map[string]any)
	return base["repo"] == nil
}

func holdsRepository(key string) bool {
	return key == "repo" || key == "parent" || key == "source" || strings.HasSuffix(key, "repository")
}

func (c cleaner) cleanText(key, text string) any {
	// In a private repository, each of these holds a credential of GitHub's.
	if key == "temp_clone_token" || key == "download_url" {
		return nil
	}
	// gh follows these addresses, and can reach only the door.
	below, isAPI := strings.CutPrefix(text, c.upstream)
	if key == "parent_issue_url" && !strings.HasPrefix(strings.ToLower(below), "repos/"+string(c.name.Lower())+"/") {
		return nil
	}
	if isAPI && (key == "url" || key == "href" || strings.HasSuffix(key, "_url")) {
		return c.door + below
	}
	return text
}

var linkForm = regexp.MustCompile(`<([^>]*)>; rel="(\w+)"`)

// writeLinks points the links to other pages at the door. Each is the request as
// it was asked, with GitHub's place in the list.
func (c *call) writeLinks(ctx context.Context, upstream http.Header, p path, asked url.Values) {
	var links []string
	for _, link := range linkForm.FindAllStringSubmatch(upstream.Get("Link"), -1) {
		address, err := url.Parse(link[1])
		if err != nil {
			continue
		}
		query := address.Query()
		if asked.Has("q") {
			query.Set("q", asked.Get("q"))
		}
		links = append(links, "<"+withQuery(c.restRoot(ctx)+p.String(), query)+`>; rel="`+link[2]+`"`)
	}
	if len(links) > 0 {
		c.w.Header().Set("Link", strings.Join(links, ", "))
	}
}
