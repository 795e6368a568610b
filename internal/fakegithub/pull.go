package fakegithub

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Pull is a pull request.
type Pull struct {
	Issue
	Draft       bool
	Base, Head  policy.Branch
	HeadID      oid.ID
	Fork        bool   // Head is a branch of the author's fork
	MergeCommit oid.ID // zero unless it was merged
}

type pull struct {
	Pull
	shown    oid.ID // head.sha in the last answer
	mergedAt time.Time
	reviews  []review
	threads  []*thread
	teams    []string // that are asked to review
}

// Pulls returns every pull request, open or closed, oldest first.
func (r *Repo) Pulls() []Pull {
	defer r.server.locked()()
	r.settle()
	var pulls []Pull
	for _, p := range r.pulls {
		pulls = append(pulls, p.Pull)
	}
	return pulls
}

// OpenPull opens a pull request as DefaultPerson, ready for review.
func (r *Repo) OpenPull(head, base policy.Branch, title, body string) (Pull, error) {
	defer r.server.locked()()
	return r.openAsPerson(Pull{Head: head, Base: base, Issue: Issue{Title: title, Body: body, Author: DefaultPerson}})
}

// OpenForkPull opens a pull request as login from their fork, which is the local
// repository in forkDir. Its commits are then at refs/pull/N/head, and on no branch.
func (r *Repo) OpenForkPull(login, forkDir string, head, base policy.Branch, title string) (Pull, error) {
	defer r.server.locked()()
	tip, err := r.fetchFork(forkDir, head)
	if err != nil {
		return Pull{}, err
	}
	return r.openAsPerson(Pull{Head: head, HeadID: tip, Base: base, Fork: true, Issue: Issue{Title: title, Author: login}})
}

// UpdateForkPull moves a fork's pull request to where its branch now is in forkDir.
func (r *Repo) UpdateForkPull(number int, forkDir string) error {
	defer r.server.locked()()
	p := r.pulls[number-1]
	tip, err := r.fetchFork(forkDir, p.Head)
	if err != nil {
		return err
	}
	return p.setHead(r, tip)
}

func (r *Repo) fetchFork(forkDir string, branch policy.Branch) (oid.ID, error) {
	if _, err := r.git(nil, nil, "fetch", "--no-tags", "--", forkDir, string(branch.Ref())); err != nil {
		return oid.ID{}, err
	}
	tip, err := r.git(nil, nil, "rev-parse", "FETCH_HEAD")
	if err != nil {
		return oid.ID{}, err
	}
	return oid.Parse(tip)
}

func (r *Repo) openAsPerson(ask Pull) (Pull, error) {
	r.server.ensureAccount(ask.Author)
	p, rejection := r.open(ask)
	if rejection != nil {
		return Pull{}, fmt.Errorf("open a pull request: %s %s %s", rejection.Field, rejection.Code, rejection.Message)
	}
	return p.Pull, nil
}

// TurnOffPulls turns the repository's pull requests off. Every call about them is then a 404.
func (r *Repo) TurnOffPulls() {
	defer r.server.locked()()
	r.pullsOff = true
}

// Retarget changes a pull request's base.
func (r *Repo) Retarget(number int, base policy.Branch) {
	defer r.server.locked()()
	r.pulls[number-1].Base = base
}

// ClosePull closes a pull request.
func (r *Repo) ClosePull(number int) {
	defer r.server.locked()()
	r.settle()
	r.pulls[number-1].Closed = true
}

// LagHead makes the next answers that would show a pull request's new head.sha
// show the old one: the last that was shown, or for a pull request that is
// opened meanwhile, the parent of its head.
func (r *Repo) LagHead(answers int) {
	defer r.server.locked()()
	r.headLag = answers
}

// follow moves refs/pull/N/head with the branch. Deleting the branch closes the pull request.
func (p *pull) follow(r *Repo) {
	if p.Closed || p.Fork {
		return
	}
	tip := r.tip(p.Head)
	p.Closed = tip.IsZero()
	if !p.Closed && tip != p.HeadID {
		_ = p.setHead(r, tip) // if it fails, the next call tries again
	}
}

func (p *pull) setHead(r *Repo, tip oid.ID) error {
	if err := r.replaceFile(fmt.Sprintf("refs/pull/%d/head", p.Number), tip.String()+"\n"); err != nil {
		return err
	}
	p.HeadID = tip
	return nil
}

// headOwner returns the owner of the repository that holds the head branch.
func (p *pull) headOwner(r *Repo) string {
	if p.Fork {
		return p.Author
	}
	return r.name.Owner()
}

func (r *Repo) open(ask Pull) (*pull, *github.Error) {
	p := &pull{Pull: ask}
	head := ask.HeadID
	if !ask.Fork {
		head = r.tip(ask.Head)
	}
	base := r.tip(ask.Base)
	duplicate := func(other *pull) bool {
		return !other.Closed && other.headOwner(r) == p.headOwner(r) && other.Head == p.Head && other.Base == p.Base
	}
	custom := func(format string, args ...any) *github.Error {
		return &github.Error{Resource: "PullRequest", Code: "custom", Message: fmt.Sprintf(format, args...)}
	}
	r.settle()
	switch {
	case head.IsZero():
		return nil, &github.Error{Resource: "PullRequest", Field: "head", Code: "invalid"}
	case base.IsZero():
		return nil, &github.Error{Resource: "PullRequest", Field: "base", Code: "invalid"}
	case slices.ContainsFunc(r.pulls, duplicate):
		return nil, custom("A pull request already exists for %s:%s.", p.headOwner(r), ask.Head)
	}
	if rejection := validateText(ask.Issue); rejection != nil {
		return nil, rejection
	}
	switch common, err := r.git(nil, nil, "merge-base", base.String(), head.String()); {
	case err != nil:
		return nil, custom("The %s branch has no history in common with %s", ask.Head, ask.Base)
	case common == head.String():
		return nil, custom("No commits between %s and %s", ask.Base, ask.Head)
	}
	p.shown = head
	if r.headLag > 0 {
		parent, _ := r.git(nil, nil, "rev-parse", head.String()+"^")
		p.shown, _ = oid.Parse(parent)
	}
	p.Number = len(r.pulls) + 1
	p.repo = r
	p.pull = p
	must(p, p.setHead(r, head))
	if r.hasSamples {
		p.addSampleThread()
	}
	r.pulls = append(r.pulls, p)
	return p, nil
}

func (p *pull) json() *github.PullRequest {
	r := p.repo
	if p.shown != p.HeadID && r.headLag > 0 {
		r.headLag--
	} else {
		p.shown = p.HeadID
	}
	side := func(branch policy.Branch, tip oid.ID) *github.PullRequestBranch {
		return &github.PullRequestBranch{
			Label: new(r.name.Owner() + ":" + string(branch)),
			Ref:   new(string(branch)),
			SHA:   new(tip.String()),
			Repo:  r.json(),
		}
	}
	out := &github.PullRequest{
		Number:    &p.Number,
		NodeID:    new(r.IDOf(p.Number)),
		State:     new(p.state()),
		Title:     &p.Title,
		Body:      &p.Body,
		Draft:     &p.Draft,
		HTMLURL:   new(p.url()),
		User:      r.server.userJSON(p.Author),
		Head:      side(p.Head, p.shown),
		Base:      side(p.Base, r.tip(p.Base)),
		Assignees: p.assigneesJSON(),
		Labels:    p.labelsJSON(),
	}
	if p.Fork {
		const forkIDs = 1_000_000
		out.Head.User = out.User
		out.Head.Label = new(p.Author + ":" + string(p.Head))
		out.Head.Repo = &github.Repository{ID: new(forkIDs + int64(r.ID)), FullName: new(p.Author + "/" + r.name.Name())}
	}
	if !p.MergeCommit.IsZero() {
		out.MergeCommitSHA = new(p.MergeCommit.String())
		out.MergedAt = &github.Timestamp{Time: p.mergedAt.UTC().Truncate(time.Second)}
	}
	return out
}

func routePulls(api *router) {
	api.repo("GET /pulls", "pull_requests", listPulls)
	api.repo("POST /pulls", "pull_requests", createPull)
	api.pull("GET /pulls/{number}", getPull)
	api.pull("PATCH /pulls/{number}", editPull)
}

// pull routes a call about the pull request {number}.
func (api *router) pull(pattern string, e func(*call, *pull) answer) {
	api.repo(pattern, "pull_requests", func(c *call) answer {
		number := c.number("number")
		if number < 1 || number > len(c.repo.pulls) {
			return notFound
		}
		return e(c, c.repo.pulls[number-1])
	})
}

func listPulls(c *call) answer {
	query := c.URL.Query()
	base := query.Get("base")
	owner, head, filtered := strings.Cut(query.Get("head"), ":") // GitHub ignores a bare branch name
	var found []*pull
	for _, p := range c.repo.pulls {
		onBase := base == "" || base == string(p.Base)
		onHead := strings.EqualFold(owner, p.headOwner(c.repo)) && head == string(p.Head)
		if filtered && !onHead {
			continue
		}
		if onBase && p.inState(query.Get("state")) {
			found = append(found, p)
		}
	}
	if query.Get("direction") != "asc" {
		slices.Reverse(found)
	}
	return ok(each(page(c, found), (*pull).json))
}

func createPull(c *call) answer {
	var ask github.NewPullRequest
	if !c.decode(&ask) {
		return badJSON
	}
	if !c.token.may(c.repo, "contents", "read") {
		return invalid(&github.Error{Resource: "PullRequest", Code: "custom", Message: "not all refs are readable"})
	}
	p, rejection := c.repo.open(Pull{
		Head: policy.Branch(strings.TrimPrefix(ask.GetHead(), c.repo.name.Owner()+":")), Base: policy.Branch(ask.GetBase()),
		Draft: ask.GetDraft(), Issue: Issue{Title: ask.GetTitle(), Body: ask.GetBody(), Author: c.token.login},
	})
	if rejection != nil {
		return invalid(rejection)
	}
	return created(p.json())
}

func getPull(c *call, p *pull) answer {
	if !c.accepts("diff") {
		return ok(p.json())
	}
	diff, err := c.repo.gitBytes("diff", c.repo.tip(p.Base).String()+"..."+p.HeadID.String())
	if err != nil {
		return notFound
	}
	return ok(raw(diff))
}

// editPull, like GitHub, ignores "draft" and "head".
func editPull(c *call, p *pull) answer {
	edited := p.Pull
	state := p.state()
	if !c.decode(&struct {
		Title, Body, State *string
		Base               *policy.Branch
	}{&edited.Title, &edited.Body, &state, &edited.Base}) {
		return badJSON
	}
	if rejection := validateText(edited.Issue); rejection != nil {
		return invalid(rejection)
	}
	edited.Closed = state == "closed"
	p.Pull = edited
	return ok(p.json())
}
