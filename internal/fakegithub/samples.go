package fakegithub

import (
	"archive/zip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// This file holds what is made up so that gh has something to show. Every repository
// has the same labels, one failed workflow run and one release.

// Credential is in each place where GitHub would put a credential of its own.
const Credential = "a-credential-of-githubs"

const (
	workflowRun   = 900
	downloadsPath = "/api-storage/"
)

var (
	sampleLabels = []string{"bug", "needs review"}
	someTime     = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
)

// AllPermissions returns the permissions of an App with which every gh command works.
func AllPermissions() map[string]string {
	return map[string]string{
		"contents": "write", "pull_requests": "write", "issues": "write", "actions": "write",
		"checks": "read", "statuses": "read", "members": "read", "vulnerability_alerts": "read",
	}
}

// AddSamples adds three issues, whose titles name the repository, and a check that fails on every
// commit. Each pull request, also a later one, gets a review thread.
func (r *Repo) AddSamples() {
	defer r.server.locked()()
	for _, title := range []string{"Retries never stop", "Timeouts are short", "Logs are noisy"} {
		r.addIssue("raj", title+" in "+string(r.name), "It happens each night.").addComment("raj", "I see it too.")
	}
	r.checks = append(r.checks, Check{Name: "test", Conclusion: "failure"})
	r.hasSamples = true
	for _, p := range r.pulls {
		p.addSampleThread()
	}
}

// ReviewCommentID returns the id of the comment that begins a pull request's sample thread.
func ReviewCommentID(number int) int { return 5000 + number }

// ThreadID returns the id in GraphQL of a pull request's sample thread.
func (r *Repo) ThreadID(number int) string { return r.threadID(int64(ReviewCommentID(number))) }

func (r *Repo) threadID(firstComment int64) string {
	return fmt.Sprintf("PRRT_%d_%d", r.ID, firstComment)
}

func (p *pull) addSampleThread() {
	first := Comment{ID: int64(ReviewCommentID(p.Number)), Author: "raj", Body: "Why three?"}
	p.threads = append(p.threads, &thread{path: "retry.conf", line: 1, comments: []Comment{first}})
}

func routeSamples(api *router) {
	always := func(body any) endpoint { return func(*call) answer { return ok(body) } }
	workflow := fields{"id": 7, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active"}
	step := fields{"number": 1, "name": "go test", "status": "completed", "conclusion": "failure"}
	job := fields{
		"id": 901, "run_id": workflowRun, "name": "test", "status": "completed", "conclusion": "failure",
		"steps": []fields{step},
	}
	api.repo("GET /actions/workflows", "actions", always(fields{"workflows": []fields{workflow}}))
	api.repo("GET /actions/workflows/7", "actions", always(workflow))
	api.repo("GET /actions/runs", "actions", func(c *call) answer {
		return ok(fields{"total_count": 1, "workflow_runs": []fields{c.repo.workflowRunJSON()}})
	})
	api.repo("GET /actions/runs/900", "actions", func(c *call) answer { return ok(c.repo.workflowRunJSON()) })
	api.repo("GET /actions/runs/900/jobs", "actions", func(c *call) answer {
		if c.repo.playing != nil {
			return ok(fields{"jobs": c.repo.playing.poll()})
		}
		return ok(fields{"jobs": []fields{job}})
	})
	api.repo("GET /check-runs/{id}/annotations", "checks", always([]fields{}))
	api.repo("GET /actions/runs/900/logs", "actions", func(c *call) answer { return c.download("logs") })
	api.repo("POST /actions/runs/900/rerun-failed-jobs", "actions", func(*call) answer { return created(nil) })
	api.repo("GET /dependabot/alerts", "vulnerability_alerts", always([]fields{{"number": 1, "state": "open"}}))
	api.repo("GET /releases/latest", "contents", getRelease)
	api.repo("GET /releases/tags/v1", "contents", getRelease)
	api.repo("GET /releases/assets/3", "contents", func(c *call) answer { return c.download("assets") })
	api.repo("GET /zipball/{ref...}", "contents", func(c *call) answer { return c.download("zipball") })
	api.repo("GET /tarball/{ref...}", "contents", func(c *call) answer { return c.download(c.PathValue("ref")) })
}

func (r *Repo) workflowRunJSON() fields {
	run := fields{
		"id": workflowRun, "name": "CI", "display_title": "Retry three times", "workflow_id": 7, "run_attempt": 1,
		"status": "completed", "conclusion": "failure", "event": "push", "head_branch": r.defaultBranch,
		"created_at": someTime, "updated_at": someTime, "jobs_url": r.apiURL() + "/actions/runs/900/jobs",
	}
	if r.playing != nil {
		maps.Copy(run, progress(r.playing.polled, r.playing.polls))
	}
	if stray := r.server.stray; stray != nil {
		run["head_repository"] = stray.fullJSON()
	}
	return run
}

// playingRun is a workflow run whose clock moves on each time that its jobs are read.
type playingRun struct{ jobs, steps, polls, polled int }

// PlayWorkflowRun starts the sample workflow run again. It succeeds after so many reads of
// its jobs. The steps end evenly over that time, and no two at once, which is the costliest way.
func (r *Repo) PlayWorkflowRun(jobs, steps, polls int) {
	defer r.server.locked()()
	r.playing = &playingRun{jobs: jobs, steps: steps, polls: polls}
}

func (p *playingRun) poll() []fields {
	p.polled++
	var jobs []fields
	for j := range p.jobs {
		endOf := func(step int) int { return (step*p.jobs + j + 1) * p.polls / (p.jobs * p.steps) }
		var steps []fields
		for s := range p.steps {
			step := fields{"number": s + 1, "name": fmt.Sprint("step ", s)}
			maps.Copy(step, progress(p.polled, endOf(s)))
			steps = append(steps, step)
		}
		job := fields{"id": 901 + j, "run_id": workflowRun, "name": fmt.Sprint("job ", j), "steps": steps}
		maps.Copy(job, progress(p.polled, endOf(p.steps-1)))
		jobs = append(jobs, job)
	}
	return jobs
}

func progress(now, end int) fields {
	if now < end {
		return fields{"status": "in_progress", "conclusion": nil}
	}
	return fields{"status": "completed", "conclusion": "success"}
}

func getRelease(c *call) answer {
	api := c.repo.apiURL()
	asset := fields{"id": 3, "name": "tool.txt", "state": "uploaded", "url": api + "/releases/assets/3"}
	return ok(fields{"id": 2, "tag_name": "v1", "assets": []fields{asset}, "tarball_url": api + "/tarball/v1"})
}

// download redirects to a signed address, which takes no token.
func (c *call) download(name string) answer {
	c.header.Set("Location", c.server.GitURL+downloadsPath+url.PathEscape(name)+"?signature="+Credential)
	return answer{status: http.StatusFound}
}

// serveDownload serves a zip, an asset, or for a tarball whose ref is a number, that many zeros.
func (s *Server) serveDownload(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		s.mu.Lock()
		s.faultf("a token went to storage, at %s", r.URL.Path)
		s.mu.Unlock()
	}
	name := r.PathValue("name")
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
