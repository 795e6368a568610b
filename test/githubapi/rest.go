package githubapi

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Credential is in each place where GitHub would put a credential of its own.
const Credential = "a-credential-of-githubs"

const storagePath = "/api-storage/"

// route is a method and a path below a repository, as a regular expression.
type route struct {
	pattern    *regexp.Regexp
	permission string
	serve      func(repo *Repo, r *request, match []string)
}

func on(pattern, permission string, serve func(*Repo, *request, []string)) route {
	return route{regexp.MustCompile("^" + pattern + "$"), permission, serve}
}

func answer(body func(*Repo) any) func(*Repo, *request, []string) {
	return func(repo *Repo, r *request, _ []string) { r.reply(http.StatusOK, body(repo)) }
}

var routes = []route{
	on(`GET `, "", answer((*Repo).json)),
	on(`GET issues`, "issues", (*Repo).listIssues),
	on(`POST issues`, "issues", (*Repo).createIssue),
	on(`(\w+) issues/(\d+)(?:/(comments|labels|assignees)(?:/(.+))?)?`, "", (*Repo).serveIssue),
	on(`GET pulls/comments/(\d+)`, "pull_requests", func(repo *Repo, r *request, match []string) {
		id, _ := strconv.Atoi(match[1])
		r.reply(http.StatusOK, fields{"pull_request_url": fmt.Sprint(repo.api(), "/pulls/", id-ReviewCommentID(0))})
	}),
	on(`(?:POST|DELETE) pulls/\d+/(?:reviews|comments/\d+/replies|requested_reviewers)`, "pull_requests",
		answer(func(repo *Repo) any { return fields{"node_id": "X_1", "html_url": repo.url()} })),
	on(`GET (?:readme|contents/.*)`, "contents", (*Repo).serveFile),
	on(`GET actions/runs`, "actions", answer(func(repo *Repo) any {
		return fields{"total_count": 1, "workflow_runs": []any{repo.run()}}
	})),
	on(`GET actions/runs/900`, "actions", answer((*Repo).run)),
	on(`GET actions/runs/900/jobs`, "actions", answer(func(*Repo) any {
		step := fields{"number": 1, "name": "go test", "status": "completed", "conclusion": "failure"}
		return fields{"jobs": []fields{{
			"id": job, "run_id": WorkflowRun, "name": "test", "status": "completed", "conclusion": "failure",
			"steps": []fields{step},
		}}}
	})),
	on(`GET actions/workflows`, "actions", answer(func(*Repo) any { return fields{"workflows": []fields{workflow}} })),
	on(`GET actions/workflows/7`, "actions", answer(func(*Repo) any { return workflow })),
	on(`GET actions/runs/900/(logs)`, "actions", (*Repo).redirect),
	on(`POST actions/runs/900/rerun-failed-jobs`, "actions", func(_ *Repo, r *request, _ []string) {
		r.w.WriteHeader(http.StatusCreated)
	}),
	on(`GET releases/(?:latest|tags/v1)`, "contents", answer(func(repo *Repo) any {
		asset := fields{"id": 3, "name": "tool.txt", "state": "uploaded", "url": repo.api() + "/releases/assets/3"}
		return fields{"id": 2, "tag_name": "v1", "assets": []fields{asset}, "tarball_url": repo.api() + "/tarball/v1"}
	})),
	on(`GET releases/(assets)/3`, "contents", (*Repo).redirect),
	on(`GET (zipball)/.+`, "contents", (*Repo).redirect),
	on(`GET tarball/(.+)`, "contents", (*Repo).redirect),
}

var workflow = fields{"id": 7, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active"}

func (s *Server) serveREST(r *request) bool {
	if r.path == "search/issues" {
		s.serveSearch(r)
		return true
	}
	for _, repo := range s.repos {
		for _, prefix := range []string{fmt.Sprint("repositories/", repo.ID, "/"), "repos/" + repo.Name + "/"} {
			if below, found := strings.CutPrefix(r.path+"/", prefix); found {
				return repo.serve(r, strings.TrimSuffix(below, "/"))
			}
		}
	}
	return false
}

// serveSearch gives the page that is asked for, with links to the next and the last.
func (s *Server) serveSearch(r *request) {
	query := r.URL.Query()
	number := func(name string, otherwise int) int {
		n, err := strconv.Atoi(query.Get(name))
		if err != nil || n < 1 {
			return otherwise
		}
		return min(n, 100)
	}
	page := number("page", 1)
	size := number("per_page", 30)
	link := func(page int, relation string) string {
		query.Set("page", strconv.Itoa(page))
		return fmt.Sprintf("<%s/search/issues?%s>; rel=%q", s.github.APIURL, query.Encode(), relation)
	}
	found := s.search(query.Get("q"))
	last := (len(found) + size - 1) / size
	switch {
	case page < last:
		r.w.Header().Set("Link", link(page+1, "next")+", "+link(last, "last"))
	case page > last:
		r.w.Header().Set("Link", link(last, "last"))
	}
	items := []fields{}
	for _, item := range found[min((page-1)*size, len(found)):min(page*size, len(found))] {
		items = append(items, item.json())
	}
	r.reply(http.StatusOK, fields{"total_count": len(found), "items": items})
}

func (r *Repo) serve(req *request, below string) bool {
	if strings.Contains(req.Header.Get("Accept"), "diff") {
		_, _ = io.WriteString(req.w, "diff --git a/retry.conf b/retry.conf\n+retries = 3\n")
		return true
	}
	for _, route := range routes {
		match := route.pattern.FindStringSubmatch(req.Method + " " + below)
		if match == nil {
			continue
		}
		if route.permission == "" || r.permits(req, route.permission) {
			route.serve(r, req, match)
		}
		return true
	}
	return false
}

// permits answers 403 if it returns false.
func (r *Repo) permits(req *request, permission string) bool {
	level := "write"
	if req.Method == http.MethodGet {
		level = "read"
	}
	if !r.server.may(permission, level) {
		req.reply(http.StatusForbidden, fields{"message": forbidden.message})
		return false
	}
	return true
}

func (r *Repo) api() string { return r.server.github.APIURL + "/repos/" + r.Name }

func (r *Repo) json() any {
	repo := fields{
		"id": r.ID, "full_name": r.Name, "private": !strings.HasPrefix(r.Name, "public/"), "url": r.api(),
		"temp_clone_token": Credential,
	}
	if stray := r.server.Stray; stray != nil && stray != r {
		repo["parent"] = stray.json()
	}
	return repo
}

func (r *Repo) run() any {
	run := fields{
		"id": WorkflowRun, "name": "CI", "display_title": "Retry three times", "workflow_id": 7, "run_attempt": 1,
		"status": "completed", "conclusion": "failure", "event": "push", "head_branch": "main",
		"created_at": someTime, "updated_at": someTime, "jobs_url": r.api() + "/actions/runs/900/jobs",
	}
	if r.server.Stray != nil {
		run["head_repository"] = r.server.Stray.json()
	}
	return run
}

func (r *Repo) serveFile(req *request, _ []string) {
	if strings.Contains(req.Header.Get("Accept"), "raw") {
		req.w.Header().Set("Content-Type", "application/vnd.github.raw")
		_, _ = io.WriteString(req.w, "# Read me\n")
		return
	}
	req.reply(http.StatusOK, fields{
		"name": "README.md", "content": "IyBSZWFkIG1lCg==", "download_url": r.url() + "/raw?token=" + Credential,
	})
}

// listIssues gives one issue a page, and links to the next by the repository's id, as GitHub does.
func (r *Repo) listIssues(req *request, _ []string) {
	page, _ := strconv.Atoi(req.URL.Query().Get("page"))
	page = min(max(page, 1), len(r.issues))
	if page < len(r.issues) {
		next := fmt.Sprintf("%s/repositories/%d/issues?page=%d", r.server.github.APIURL, r.ID, page+1)
		req.w.Header().Set("Link", "<"+next+`>; rel="next"`)
	}
	req.reply(http.StatusOK, []fields{r.issues[page-1].json()})
}

func (i *issue) json() fields {
	answer := fields{
		"number": i.number, "node_id": i.repo.IDOf(i.number), "title": i.title, "body": i.body, "html_url": i.url(),
		"state": strings.ToLower(i.state()), "repository_url": i.repo.api(), "updated_at": someTime,
	}
	if i.pull != nil {
		answer["pull_request"] = fields{"html_url": i.url()}
	}
	return answer
}

type issueBody struct {
	Title, Body, State string
	Labels, Assignees  []string
}

func (r *Repo) createIssue(req *request, _ []string) {
	var body issueBody
	_ = json.Unmarshal(req.body, &body)
	req.reply(http.StatusCreated, r.addIssue(body.Title, body.Body).json())
}

func (r *Repo) serveIssue(req *request, match []string) {
	found := r.find(match[2])
	if found == nil {
		req.reply(http.StatusNotFound, fields{"message": "Not Found"})
		return
	}
	permission := "issues"
	if found.pull != nil {
		permission = "pull_requests"
	}
	if !r.permits(req, permission) {
		return
	}
	body := issueBody{found.title, found.body, strings.ToLower(found.state()), nil, nil}
	_ = json.Unmarshal(req.body, &body)
	switch req.Method + " " + match[3] {
	case "POST comments":
		found.comments = append(found.comments, body.Body)
		req.reply(http.StatusCreated, fields{"node_id": "IC_1", "html_url": found.url() + "#issuecomment-1"})
		return
	case "POST labels":
		found.labels = append(found.labels, body.Labels...)
	case "DELETE labels":
		name, _ := url.PathUnescape(match[4])
		found.labels = slices.DeleteFunc(found.labels, func(label string) bool { return label == name })
	case "PATCH ":
		found.title = body.Title
		found.body = body.Body
		found.closed = body.State == "closed"
	}
	req.reply(http.StatusOK, found.json())
}

func (r *Repo) redirect(req *request, match []string) {
	address := r.server.github.GitURL + storagePath + match[1] + "?signature=" + Credential
	http.Redirect(req.w, req.Request, address, http.StatusFound)
}

// serveStorage serves a zip, an asset, or for a tarball whose ref is a number, that many zeros.
func (s *Server) serveStorage(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		s.t.Errorf("a token went to storage, at %s", r.URL.Path)
	}
	name := strings.TrimPrefix(r.URL.Path, storagePath)
	size, err := strconv.Atoi(name)
	switch {
	case name == "logs" || name == "zipball":
		archive := zip.NewWriter(w)
		_, _ = io.WriteString(must(archive.Create("test/1_go test.txt")), "--- FAIL: TestRetry\n")
		_ = archive.Close()
	case err == nil:
		block := make([]byte, 64<<10)
		for ; size > 0; size -= len(block) {
			_, _ = w.Write(block[:min(size, len(block))])
		}
	default:
		_, _ = io.WriteString(w, "the bytes of "+name+"\n")
	}
}
