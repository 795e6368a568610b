package fakegithub

import (
	"fmt"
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
	api.repo("GET /pulls/comments/{id}", "pull_requests", getReviewComment)
	// Who was asked for a review is not kept.
	api.pull("POST /pulls/{number}/requested_reviewers", func(_ *call, p *pull) answer { return created(p.json()) })
	api.pull("DELETE /pulls/{number}/requested_reviewers", func(_ *call, p *pull) answer { return ok(p.json()) })
}

var reviewStates = map[string]string{
	"": "PENDING", "COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED",
}

func createReview(c *call, p *pull) answer {
	var ask struct{ Body, Event string }
	if !c.decode(&ask) {
		return badJSON
	}
	state, known := reviewStates[ask.Event]
	if !known {
		return invalid(&github.Error{Resource: "PullRequestReview", Field: "event", Code: "invalid"})
	}
	added := review{c.server.newComment(c.token.login, ask.Body), state}
	p.reviews = append(p.reviews, added)
	return ok(p.reviewJSON(added))
}

func (p *pull) reviewJSON(r review) *github.PullRequestReview {
	return &github.PullRequestReview{
		ID:      &r.ID,
		NodeID:  new(fmt.Sprint("PRR_", r.ID)),
		Body:    &r.Body,
		State:   &r.state,
		User:    p.repo.server.userJSON(r.Author),
		HTMLURL: new(fmt.Sprint(p.url(), "#pullrequestreview-", r.ID)),
	}
}

func createThread(c *call, p *pull) answer {
	var ask struct{ Body, Path string }
	if !c.decode(&ask) {
		return badJSON
	}
	t := &thread{ask.Path, []Comment{c.server.newComment(c.token.login, ask.Body)}}
	p.threads = append(p.threads, t)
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

func getReviewComment(c *call) answer {
	for _, p := range c.repo.pulls {
		for _, comment := range p.reviewCommentsJSON() {
			if comment.GetID() == int64(c.number("id")) {
				return ok(comment)
			}
		}
	}
	return notFound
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
	return &github.PullRequestComment{
		ID:             &comment.ID,
		NodeID:         new(fmt.Sprint("PRRC_", comment.ID)),
		Body:           &comment.Body,
		Path:           &t.path,
		User:           p.repo.server.userJSON(comment.Author),
		HTMLURL:        new(fmt.Sprint(p.url(), "#discussion_r", comment.ID)),
		PullRequestURL: new(fmt.Sprint(p.repo.apiURL(), "/pulls/", p.Number)),
	}
}
