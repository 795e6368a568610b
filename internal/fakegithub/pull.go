package fakegithub

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Pull is a pull request.
type Pull struct {
	Number        int
	Title, Body   string
	Draft, Closed bool
	Base, Head    policy.Branch
	HeadID        oid.ID
	Author        string
	Assignees     []string
	Fork          bool   // Head is a branch of the author's fork
	MergeCommit   oid.ID // zero unless it was merged
}

type pull struct {
	Pull
	shown    oid.ID // head.sha in the last answer
	mergedAt time.Time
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
	return r.openAsPerson(Pull{Head: head, Base: base, Title: title, Body: body, Author: DefaultPerson})
}

// OpenForkPull opens a pull request as login from their fork, which is the local
// repository in forkDir. Its commits are then at refs/pull/N/head, and on no branch.
func (r *Repo) OpenForkPull(login, forkDir string, head, base policy.Branch, title string) (Pull, error) {
	defer r.server.locked()()
	tip, err := r.fetchFork(forkDir, head)
	if err != nil {
		return Pull{}, err
	}
	return r.openAsPerson(Pull{Head: head, HeadID: tip, Base: base, Title: title, Author: login, Fork: true})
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
	if rejection := validateText(ask); rejection != nil {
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
	must(p, p.setHead(r, head))
	r.pulls = append(r.pulls, p)
	return p, nil
}

func validateText(p Pull) *github.Error {
	switch {
	case strings.TrimSpace(p.Title) == "":
		return &github.Error{Resource: "Issue", Field: "title", Code: "missing_field"}
	case utf8.RuneCountInString(p.Title) > 256:
		return tooLong("title", 256)
	case utf8.RuneCountInString(p.Body) > 65536:
		return tooLong("body", 65536)
	}
	return nil
}

func tooLong(field string, limit int) *github.Error {
	message := fmt.Sprintf("%s is too long (maximum is %d characters)", field, limit)
	return &github.Error{Resource: "Issue", Field: field, Code: "custom", Message: message}
}

func invalid(rejection *github.Error) answer {
	return answer{http.StatusUnprocessableEntity, problem{"Validation Failed", []github.Error{*rejection}}}
}

func (p *pull) nodeID(r *Repo) string { return fmt.Sprintf("PR_%d_%d", r.ID, p.Number) }

func (p *pull) state() string {
	if p.Closed {
		return "closed"
	}
	return "open"
}

func (p *pull) json(r *Repo) *github.PullRequest {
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
		NodeID:    new(p.nodeID(r)),
		State:     new(p.state()),
		Title:     &p.Title,
		Body:      &p.Body,
		Draft:     &p.Draft,
		HTMLURL:   new(fmt.Sprintf("%s/%s/pull/%d", r.server.GitURL, r.name, p.Number)),
		User:      &github.User{Login: &p.Author},
		Head:      side(p.Head, p.shown),
		Base:      side(p.Base, r.tip(p.Base)),
		Assignees: p.assignees(),
	}
	if p.Fork {
		const forkIDs = 1_000_000
		out.Head.Label = new(p.Author + ":" + string(p.Head))
		out.Head.Repo = &github.Repository{ID: new(forkIDs + int64(r.ID)), FullName: new(p.Author + "/" + r.name.Name())}
	}
	if !p.MergeCommit.IsZero() {
		out.MergeCommitSHA = new(p.MergeCommit.String())
		out.MergedAt = &github.Timestamp{Time: p.mergedAt.UTC().Truncate(time.Second)}
	}
	return out
}

func (p *pull) assignees() (users []*github.User) {
	for _, login := range p.Assignees {
		users = append(users, &github.User{Login: &login})
	}
	return users
}

func listPulls(c *call) answer {
	query := c.URL.Query()
	state := query.Get("state")
	base := query.Get("base")
	owner, head, filtered := strings.Cut(query.Get("head"), ":") // GitHub ignores a bare branch name
	var found []*pull
	for _, p := range c.repo.pulls {
		if (state == "all" || (state == "closed") == p.Closed) && (base == "" || base == string(p.Base)) &&
			(!filtered || (strings.EqualFold(owner, p.headOwner(c.repo)) && head == string(p.Head))) {
			found = append(found, p)
		}
	}
	if query.Get("direction") != "asc" {
		slices.Reverse(found)
	}
	list := []*github.PullRequest{}
	for _, p := range page(c, found) {
		list = append(list, p.json(c.repo))
	}
	return ok(list)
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
		Title: ask.GetTitle(), Body: ask.GetBody(), Draft: ask.GetDraft(), Author: c.token.login,
	})
	if rejection != nil {
		return invalid(rejection)
	}
	return answer{http.StatusCreated, p.json(c.repo)}
}

func onPull(e func(*call, *pull) answer) endpoint {
	return func(c *call) answer {
		number, _ := strconv.Atoi(c.PathValue("number"))
		if number < 1 || number > len(c.repo.pulls) {
			return notFound
		}
		return e(c, c.repo.pulls[number-1])
	}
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
	if rejection := validateText(edited); rejection != nil {
		return invalid(rejection)
	}
	edited.Closed = state == "closed"
	p.Pull = edited
	return ok(p.json(c.repo))
}

// assign, like GitHub, passes over someone without push access in silence.
func assign(c *call, p *pull) answer {
	var ask struct{ Assignees []string }
	if !c.decode(&ask) {
		return badJSON
	}
	for _, login := range ask.Assignees {
		a := c.repo.server.account(login)
		if a != nil && slices.Contains([]string{"write", "admin"}, c.repo.permission(a)) &&
			!slices.Contains(p.Assignees, a.Login) && len(p.Assignees) < 10 {
			p.Assignees = append(slices.Clip(p.Assignees), a.Login)
		}
	}
	return answer{http.StatusCreated, github.Issue{Number: &p.Number, Assignees: p.assignees()}}
}

var draftMutation = regexp.MustCompile(
	`^\s*mutation\b.*\b(markPullRequestReadyForReview|convertPullRequestToDraft)\(input: *\{ *pullRequestId: *\$(\w+)`)

// SpendGraphQL makes GraphQL report that its rate limit is reached, or stops that.
func (s *Server) SpendGraphQL(spent bool) {
	defer s.locked()()
	s.graphQLSpent = spent
}

// graphQL knows the two mutations of draft state, and reports failure in a 200.
func (s *Server) graphQL(c *call) answer {
	fail := func(kind, message string) answer {
		return ok(map[string]any{"data": nil, "errors": []map[string]string{{"type": kind, "message": message}}})
	}
	var ask struct {
		Query     string
		Variables map[string]string
	}
	if !c.decode(&ask) {
		return badJSON
	}
	if s.graphQLSpent {
		return fail("RATE_LIMIT", "API rate limit already exceeded")
	}
	match := draftMutation.FindStringSubmatch(ask.Query)
	if match == nil {
		return fail("UNPROCESSABLE", "The stand-in does not know this query")
	}
	mutation := match[1]
	id := ask.Variables[match[2]]
	for _, r := range s.repos {
		i := slices.IndexFunc(r.pulls, func(p *pull) bool { return p.nodeID(r) == id })
		switch {
		case i < 0 || !c.token.sees(r):
			continue
		case !c.token.may(r, "pull_requests", "write") || !c.token.may(r, "contents", "write"):
			return fail("FORBIDDEN", "Resource not accessible by integration")
		case r.pulls[i].Closed:
			return fail("UNPROCESSABLE", "Pull request is closed")
		}
		r.pulls[i].Draft = mutation == "convertPullRequestToDraft"
		result := map[string]any{"pullRequest": map[string]bool{"isDraft": r.pulls[i].Draft}}
		return ok(map[string]any{"data": map[string]any{mutation: result}})
	}
	return fail("NOT_FOUND", fmt.Sprintf("Could not resolve to a node with the global id of '%s'", id))
}
