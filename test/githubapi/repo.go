package githubapi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

// What every repository has.
const (
	FirstIssue  = 101 // and the next two; pull requests count from 1
	WorkflowRun = 900 // it failed, in its one job
	job         = 901
	someTime    = "2026-01-02T03:04:05Z"
)

// Labels are those of every repository.
var Labels = []string{"bug", "needs review"}

// Repo is a repository of the stand-in, with its issues. Their titles name it.
type Repo struct {
	*fakegithub.Repo
	Name string

	server *Server
	issues []*issue
	onPull map[int]*issue // what the stand-in behind does not keep of a pull request
}

// issue is an issue, or a pull request.
type issue struct {
	repo        *Repo
	number      int
	title, body string
	closed      bool
	labels      []string
	assignees   []string
	comments    []string
	pull        *fakegithub.Pull
}

// Add gives a repository three issues, a failed workflow run and a release.
func (s *Server) Add(repo *fakegithub.Repo) *Repo {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Repo{Repo: repo, Name: string(repo.Name()), server: s, onPull: map[int]*issue{}}
	for _, title := range []string{"Retries never stop", "Timeouts are short", "Logs are noisy"} {
		r.addIssue(title+" in "+r.Name, "It happens each night.").comments = []string{"I see it too."}
	}
	s.repos = append(s.repos, r)
	return r
}

func (r *Repo) addIssue(title, body string) *issue {
	added := &issue{repo: r, number: FirstIssue + len(r.issues), title: title, body: body}
	r.issues = append(r.issues, added)
	return added
}

func (r *Repo) pulls() []*issue {
	var pulls []*issue
	for _, pull := range r.Pulls() {
		if r.onPull[pull.Number] == nil {
			r.onPull[pull.Number] = &issue{repo: r, number: pull.Number}
		}
		kept := r.onPull[pull.Number]
		kept.pull = &pull
		kept.title = pull.Title
		kept.body = pull.Body
		kept.closed = pull.Closed
		pulls = append(pulls, kept)
	}
	return pulls
}

func (r *Repo) find(number any) *issue {
	for _, candidate := range slices.Concat(r.issues, r.pulls()) {
		if strconv.Itoa(candidate.number) == fmt.Sprint(number) {
			return candidate
		}
	}
	return nil
}

// NodeID returns the repository's id in GraphQL.
func (r *Repo) NodeID() string { return fmt.Sprint("R_", r.ID) }

// IDOf returns the id in GraphQL of the issue or pull request with this number.
func (r *Repo) IDOf(number int) string {
	if number < FirstIssue {
		return fmt.Sprintf("PR_%d_%d", r.ID, number)
	}
	return fmt.Sprintf("I_%d_%d", r.ID, number)
}

// LabelID returns a label's id in GraphQL.
func (r *Repo) LabelID(name string) string { return fmt.Sprintf("LA_%d_%s", r.ID, name) }

// ThreadID returns the id in GraphQL of a pull request's one review thread.
func (r *Repo) ThreadID(number int) string { return fmt.Sprintf("PRRT_%d_%d", r.ID, number) }

// ReviewCommentID returns the id of the comment that begins that thread.
func ReviewCommentID(number int) int { return 5000 + number }

func (r *Repo) url() string { return "https://github.com/" + r.Name }

func (r *Repo) owner() *object {
	login, _, _ := strings.Cut(r.Name, "/")
	return &object{"Organization", r, fields{"id": "O_" + login, "login": login}}
}

func (r *Repo) labels(names []string) []*object {
	var labels []*object
	for _, name := range names {
		labels = append(labels, &object{"Label", r, fields{"id": r.LabelID(name), "name": name}})
	}
	return labels
}

func (r *Repo) object() *object {
	one := func(arguments fields) any {
		found := r.find(arguments["number"])
		switch {
		case found == nil:
			return fieldError{"NOT_FOUND", fmt.Sprint("Could not resolve to number ", arguments["number"], " of ", r.Name)}
		case found.pull == nil && !r.server.may("issues", "read"):
			return forbidden
		}
		return found.object()
	}
	only := func(typeName string) resolver {
		return func(arguments fields) any {
			found := one(arguments)
			if o, ok := found.(*object); ok && o.typeName != typeName {
				return fieldError{"NOT_FOUND", "Could not resolve to a " + typeName + " of " + r.Name}
			}
			return found
		}
	}
	_, name, _ := strings.Cut(r.Name, "/")
	people := []*object{user("raj"), user("ivy-dev")}
	return &object{"Repository", r, fields{
		"id": r.NodeID(), "databaseId": int(r.ID), "name": name, "nameWithOwner": r.Name, "owner": r.owner(),
		"url": r.url(), "description": "The repository " + r.Name, "hasIssuesEnabled": true,
		"defaultBranchRef":   &object{"Ref", r, fields{"name": "main"}},
		"labels":             r.labels(Labels),
		"assignableUsers":    people,
		"suggestedActors":    people,
		"issueOrPullRequest": one,
		"issue":              only("Issue"),
		"pullRequest":        only("PullRequest"),
		"issues": func(arguments fields) any {
			if !r.server.may("issues", "read") {
				return forbidden
			}
			return matching(r.issues, arguments)
		},
		"pullRequests": func(arguments fields) any { return matching(r.pulls(), arguments) },
	}}
}

func matching(issues []*issue, arguments fields) []*object {
	var found []*object
	for _, candidate := range issues {
		head, byHead := arguments["headRefName"].(string)
		inState := arguments["states"] == nil || strings.Contains(fmt.Sprint(arguments["states"]), candidate.state())
		if inState && (!byHead || string(candidate.pull.Head) == head) {
			found = append(found, candidate.object())
		}
	}
	return found
}

func (i *issue) state() string {
	if i.closed {
		return "CLOSED"
	}
	return "OPEN"
}

func (i *issue) url() string {
	if i.pull != nil {
		return fmt.Sprint(i.repo.url(), "/pull/", i.number)
	}
	return fmt.Sprint(i.repo.url(), "/issues/", i.number)
}

func (i *issue) object() *object {
	r := i.repo
	var comments, assignees []*object
	for _, body := range i.comments {
		comments = append(comments, &object{"IssueComment", r, fields{"body": body, "author": user("raj")}})
	}
	for _, login := range i.assignees {
		assignees = append(assignees, user(login))
	}
	o := &object{"Issue", r, fields{
		"id": r.IDOf(i.number), "number": i.number, "title": i.title, "body": i.body, "state": i.state(),
		"url": i.url(), "author": user("raj"), "labels": r.labels(i.labels), "comments": comments,
		"assignees": assignees, "assignedActors": assignees,
	}}
	if i.pull == nil {
		return o
	}
	commit := &object{"Commit", r, fields{"oid": i.pull.HeadID.String(), "statusCheckRollup": r.checks}}
	comparison := &object{"Comparison", r, fields{"behindBy": 1, "status": "BEHIND"}}
	o.typeName = "PullRequest"
	o.fields["isDraft"] = i.pull.Draft
	o.fields["baseRefName"] = string(i.pull.Base)
	o.fields["baseRef"] = &object{"Ref", r, fields{"name": string(i.pull.Base), "compare": comparison}}
	o.fields["headRefName"] = string(i.pull.Head)
	o.fields["headRefOid"] = i.pull.HeadID.String()
	o.fields["headRepositoryOwner"] = r.owner()
	o.fields["mergeable"] = "MERGEABLE"
	o.fields["mergeStateStatus"] = "CLEAN"
	o.fields["commits"] = []*object{{"PullRequestCommit", r, fields{"commit": commit}}}
	o.fields["reviewThreads"] = []*object{i.thread()}
	if r.server.Stray == nil {
		o.fields["headRepository"] = func(fields) any { return r.object() }
	}
	return o
}

func (i *issue) thread() *object {
	if i.pull == nil {
		return &object{}
	}
	id := strconv.Itoa(ReviewCommentID(i.number))
	comment := &object{"PullRequestReviewComment", i.repo, fields{"fullDatabaseId": id, "body": "Why three?"}}
	return &object{"PullRequestReviewThread", i.repo, fields{
		"id": i.repo.ThreadID(i.number), "comments": []*object{comment},
		"pullRequest": func(fields) any { return i.object() },
	}}
}

func (r *Repo) checks(fields) any {
	if !r.server.may("checks", "read") {
		return forbidden
	}
	check := &object{"CheckRun", r, fields{"name": "test", "status": "COMPLETED", "conclusion": "FAILURE"}}
	return &object{"StatusCheckRollup", r, fields{"contexts": []*object{check}}}
}
