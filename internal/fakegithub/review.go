package fakegithub

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/google/go-github/v66/github"
)

// review is a verdict on a pull request.
type review struct {
	Comment
	state string
}

// thread is a comment on a file of a pull request, and the replies to it.
type thread struct {
	path     string
	comments []Comment
	line     int
	resolved bool
}

func (t *thread) has(id int) bool {
	return slices.ContainsFunc(t.comments, func(comment Comment) bool { return comment.ID == int64(id) })
}

func routeReviews(api *router) {
	api.pull("GET /pulls/{number}/reviews", func(c *call, p *pull) answer {
		return ok(each(page(c, p.reviews), p.reviewJSON))
	})
	api.pull("POST /pulls/{number}/reviews", createReview)
	api.pull("GET /pulls/{number}/comments", listReviewComments)
	api.pull("POST /pulls/{number}/comments", createThread)
	api.pull("POST /pulls/{number}/comments/{id}/replies", replyInThread)
	api.repo("GET /pulls/comments/{id}", "pull_requests", reviewComment)
	api.repo("PATCH /pulls/comments/{id}", "pull_requests", reviewComment)
	api.pull("POST /pulls/{number}/requested_reviewers", requestReviewers)
	api.pull("DELETE /pulls/{number}/requested_reviewers", func(_ *call, p *pull) answer { return ok(p.json()) })
}

var reviewStates = map[string]string{
	"": "PENDING", "COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED",
}

func createReview(c *call, p *pull) answer {
	var ask struct {
		Body, Event string
		Comments    []lineComment
	}
	if !c.decode(&ask) {
		return badJSON
	}
	state, known := reviewStates[ask.Event]
	if !known {
		return invalid(&github.Error{Resource: "PullRequestReview", Field: "event", Code: "invalid"})
	}
	added := review{c.server.newComment(c.token.login, ask.Body), state}
	p.reviews = append(p.reviews, added)
	for _, comment := range ask.Comments {
		p.addThread(c.token.login, comment)
	}
	return ok(p.reviewJSON(added))
}

func (p *pull) reviewJSON(r review) *github.PullRequestReview {
	return &github.PullRequestReview{
		ID:          &r.ID,
		NodeID:      new(fmt.Sprint("PRR_", r.ID)),
		Body:        &r.Body,
		State:       &r.state,
		SubmittedAt: &github.Timestamp{Time: r.Time},
		User:        p.repo.server.userJSON(r.Author),
		HTMLURL:     new(fmt.Sprint(p.url(), "#pullrequestreview-", r.ID)),
	}
}

type lineComment struct {
	Body, Path string
	Line       int
	CommitID   string `json:"commit_id"`
}

// AddThread comments on a line of a pull request as login.
func (r *Repo) AddThread(number int, login, path, body string) Comment {
	defer r.server.locked()()
	return r.pulls[number-1].addThread(login, lineComment{Body: body, Path: path, Line: 1}).comments[0]
}

func (p *pull) addThread(login string, ask lineComment) *thread {
	t := &thread{path: ask.Path, line: ask.Line, comments: []Comment{p.repo.server.newComment(login, ask.Body)}}
	p.threads = append(p.threads, t)
	return t
}

func createThread(c *call, p *pull) answer {
	var ask lineComment
	if !c.decode(&ask) {
		return badJSON
	}
	if ask.CommitID == "" {
		return invalid(&github.Error{Resource: "PullRequestReviewComment", Field: "commit_id", Code: "missing_field"})
	}
	t := p.addThread(c.token.login, ask)
	return created(p.reviewCommentJSON(t, t.comments[0]))
}

func replyInThread(c *call, p *pull) answer {
	var ask struct{ Body string }
	if !c.decode(&ask) {
		return badJSON
	}
	for _, t := range p.threads {
		if t.has(c.number("id")) {
			reply := c.server.newComment(c.token.login, ask.Body)
			t.comments = append(t.comments, reply)
			return created(p.reviewCommentJSON(t, reply))
		}
	}
	return notFound
}

func listReviewComments(c *call, p *pull) answer { return ok(page(c, p.reviewCommentsJSON())) }

// reviewComment reads the comment {id}, or edits it.
func reviewComment(c *call) answer {
	for _, p := range c.repo.pulls {
		for _, t := range p.threads {
			at := slices.IndexFunc(t.comments, func(comment Comment) bool { return comment.ID == int64(c.number("id")) })
			if at < 0 {
				continue
			}
			if !c.decode(&struct{ Body *string }{&t.comments[at].Body}) {
				return badJSON
			}
			return ok(p.reviewCommentJSON(t, t.comments[at]))
		}
	}
	return notFound
}

// requestReviewers keeps only the teams, which a token can name only with the permission for members.
func requestReviewers(c *call, p *pull) answer {
	var ask struct {
		Teams []string `json:"team_reviewers"`
	}
	if !c.decode(&ask) {
		return badJSON
	}
	if len(ask.Teams) > 0 && c.token.Permissions["members"] == "" {
		return failure(http.StatusUnprocessableEntity, "Could not resolve to a node with the global id")
	}
	p.teams = append(p.teams, ask.Teams...)
	return created(p.json())
}

// RequestTeam asks a team to review a pull request, as CODEOWNERS does.
func (r *Repo) RequestTeam(number int, slug string) {
	defer r.server.locked()()
	r.pulls[number-1].teams = append(r.pulls[number-1].teams, slug)
}

func (p *pull) reviewCommentsJSON() (all []*github.PullRequestComment) {
	for _, t := range p.threads {
		for _, comment := range t.comments {
			all = append(all, p.reviewCommentJSON(t, comment))
		}
	}
	return all
}

func (p *pull) reviewCommentJSON(t *thread, comment Comment) *github.PullRequestComment {
	var first *int64
	if comment.ID != t.comments[0].ID {
		first = &t.comments[0].ID
	}
	return &github.PullRequestComment{
		InReplyTo:      first,
		ID:             &comment.ID,
		NodeID:         new(fmt.Sprint("PRRC_", comment.ID)),
		Body:           &comment.Body,
		Path:           &t.path,
		Line:           &t.line,
		CreatedAt:      &github.Timestamp{Time: comment.Time},
		User:           p.repo.server.userJSON(comment.Author),
		HTMLURL:        new(fmt.Sprint(p.url(), "#discussion_r", comment.ID)),
		PullRequestURL: new(fmt.Sprint(p.repo.apiURL(), "/pulls/", p.Number)),
	}
}
