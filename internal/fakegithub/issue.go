package fakegithub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/go-github/v66/github"
)

// FirstIssue is the number of a repository's first issue. Its pull requests count from 1, whatever issues it has.
const FirstIssue = 101

// Issue is an issue, or what a pull request has in common with one.
type Issue struct {
	Number            int
	Title, Body       string
	Closed            bool
	Author            string
	Labels, Assignees []string
	Comments          []Comment

	repo    *Repo
	created time.Time
	pull    *pull // nil unless it is a pull request
}

// Issue returns the issue or pull request with this number.
func (r *Repo) Issue(number int) Issue {
	defer r.server.locked()()
	return *r.find(number)
}

// IDOf returns the id in GraphQL of the issue or pull request with this number.
func (r *Repo) IDOf(number int) string {
	if number < FirstIssue {
		return fmt.Sprintf("PR_%d_%d", r.ID, number)
	}
	return fmt.Sprintf("I_%d_%d", r.ID, number)
}

// LabelID returns a label's id in GraphQL.
func (r *Repo) LabelID(name string) string { return fmt.Sprintf("LA_%d_%s", r.ID, name) }

// AddIssue opens an issue as login, and returns its number.
func (r *Repo) AddIssue(login, title, body string) int {
	defer r.server.locked()()
	return r.addIssue(login, title, body).Number
}

// EditIssue changes the body of an issue or a pull request.
func (r *Repo) EditIssue(number int, body string) {
	defer r.server.locked()()
	r.find(number).Body = body
}

func (r *Repo) addIssue(author, title, body string) *Issue {
	r.server.ensureAccount(author)
	i := &Issue{repo: r, Number: FirstIssue + len(r.issues), Author: author, Title: title, Body: body}
	i.created = time.Now().UTC()
	r.issues = append(r.issues, i)
	return i
}

func (r *Repo) pullsAsIssues() (issues []*Issue) {
	for _, p := range r.pulls {
		issues = append(issues, &p.Issue)
	}
	return issues
}

// find returns nil if neither a pull request nor an issue has the number.
func (r *Repo) find(number int) *Issue {
	for _, i := range slices.Concat(r.pullsAsIssues(), r.issues) {
		if i.Number == number {
			return i
		}
	}
	return nil
}

// permission returns the one that governs it.
func (i *Issue) permission() string {
	if i.pull != nil {
		return "pull_requests"
	}
	return "issues"
}

func (i *Issue) state() string {
	if i.Closed {
		return "closed"
	}
	return "open"
}

// inState reports whether a list with this "state" parameter has it.
func (i *Issue) inState(state string) bool {
	return state == "all" || cmp.Or(state, "open") == i.state()
}

func (i *Issue) url() string {
	if i.pull != nil {
		return fmt.Sprint(i.repo.url(), "/pull/", i.Number)
	}
	return fmt.Sprint(i.repo.url(), "/issues/", i.Number)
}

func (i *Issue) json() *github.Issue {
	out := &github.Issue{
		Number:        &i.Number,
		NodeID:        new(i.repo.IDOf(i.Number)),
		Title:         &i.Title,
		Body:          &i.Body,
		State:         new(i.state()),
		User:          i.repo.server.userJSON(i.Author),
		Labels:        i.labelsJSON(),
		Assignees:     i.assigneesJSON(),
		HTMLURL:       new(i.url()),
		RepositoryURL: new(i.repo.apiURL()),
		CreatedAt:     &github.Timestamp{Time: i.created},
		UpdatedAt:     &github.Timestamp{Time: someTime},
	}
	if i.pull != nil {
		out.PullRequestLinks = &github.PullRequestLinks{HTMLURL: out.HTMLURL}
	}
	return out
}

func (i *Issue) labelsJSON() []*github.Label {
	return each(i.Labels, func(name string) *github.Label { return &github.Label{Name: &name} })
}

func (i *Issue) assigneesJSON() []*github.User { return each(i.Assignees, i.repo.server.userJSON) }

func routeIssues(api *router) {
	api.repo("GET /issues", "issues", listIssues)
	api.repo("POST /issues", "issues", createIssue)
	api.issue("GET /issues/{number}", func(c *call, i *Issue) answer {
		if !c.may(c.repo, "issues", "read") { // even for a pull request
			return notAccessible
		}
		return ok(i.json())
	})
	api.issue("PATCH /issues/{number}", editIssue)
	api.issue("POST /issues/{number}/labels", addLabels)
	api.issue("DELETE /issues/{number}/labels/{name}", removeLabel)
	api.issue("POST /issues/{number}/assignees", addAssignees)
	api.issue("DELETE /issues/{number}/assignees", removeAssignees)
}

// issue routes a call about the issue or pull request {number}, which takes the permission of its kind.
func (api *router) issue(pattern string, e func(*call, *Issue) answer) {
	api.repo(pattern, "metadata", func(c *call) answer {
		i := c.repo.find(c.number("number"))
		switch {
		case i == nil:
			return notFound
		case !c.may(c.repo, i.permission(), c.level()):
			return notAccessible
		}
		return e(c, i)
	})
}

// number returns a part of the path, or 0 if it is no number.
func (c *call) number(name string) int {
	n, _ := strconv.Atoi(c.PathValue(name))
	return n
}

func listIssues(c *call) answer {
	inOtherState := func(i *Issue) bool { return !i.inState(c.URL.Query().Get("state")) }
	found := slices.DeleteFunc(slices.Clone(c.repo.issues), inOtherState)
	return ok(each(page(c, found), (*Issue).json))
}

func createIssue(c *call) answer {
	var i Issue
	if !c.decode(&i) {
		return badJSON
	}
	if rejection := validateText(i); rejection != nil {
		return invalid(rejection)
	}
	added := c.repo.addIssue(c.token.login, i.Title, i.Body)
	added.Labels = i.Labels
	added.assign(i.Assignees)
	return created(added.json())
}

func editIssue(c *call, i *Issue) answer {
	ask := struct {
		Title, Body, State string
		Labels, Assignees  []string
	}{i.Title, i.Body, i.state(), slices.Clone(i.Labels), slices.Clone(i.Assignees)}
	if !c.decode(&ask) {
		return badJSON
	}
	if rejection := validateText(Issue{Title: ask.Title, Body: ask.Body}); rejection != nil {
		return invalid(rejection)
	}
	i.Title = ask.Title
	i.Body = ask.Body
	i.Closed = ask.State == "closed"
	i.Labels = ask.Labels
	i.Assignees = nil
	i.assign(ask.Assignees)
	return ok(i.json())
}

func validateText(i Issue) *github.Error {
	switch {
	case strings.TrimSpace(i.Title) == "":
		return &github.Error{Resource: "Issue", Field: "title", Code: "missing_field"}
	case utf8.RuneCountInString(i.Title) > 256:
		return tooLong("title", 256)
	case utf8.RuneCountInString(i.Body) > 65536:
		return tooLong("body", 65536)
	}
	return nil
}

func tooLong(field string, limit int) *github.Error {
	message := fmt.Sprintf("%s is too long (maximum is %d characters)", field, limit)
	return &github.Error{Resource: "Issue", Field: field, Code: "custom", Message: message}
}

func addLabels(c *call, i *Issue) answer {
	var ask struct{ Labels []string }
	if !c.decode(&ask.Labels) && !c.decode(&ask) { // GitHub takes either form
		return badJSON
	}
	i.Labels = append(without(i.Labels, ask.Labels...), ask.Labels...)
	return ok(i.labelsJSON())
}

func removeLabel(c *call, i *Issue) answer {
	if !slices.Contains(i.Labels, c.PathValue("name")) {
		return failure(http.StatusNotFound, "Label does not exist")
	}
	i.Labels = without(i.Labels, c.PathValue("name"))
	return ok(i.labelsJSON())
}

func addAssignees(c *call, i *Issue) answer {
	var ask struct{ Assignees []string }
	if !c.decode(&ask) {
		return badJSON
	}
	i.assign(ask.Assignees)
	return created(i.json())
}

func removeAssignees(c *call, i *Issue) answer {
	var ask struct{ Assignees []string }
	if !c.decode(&ask) {
		return badJSON
	}
	i.Assignees = without(i.Assignees, ask.Assignees...)
	return ok(i.json())
}

// assign, like GitHub, passes over someone without push access in silence.
func (i *Issue) assign(logins []string) {
	for _, login := range logins {
		a := i.repo.server.account(login)
		if a != nil && i.repo.canPush(a) && !slices.Contains(i.Assignees, a.Login) && len(i.Assignees) < 10 {
			i.Assignees = append(slices.Clip(i.Assignees), a.Login)
		}
	}
}

func without(names []string, removed ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(removed, name) })
}
