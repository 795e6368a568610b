package fakegithub

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

// Comment is what someone wrote on an issue, on a pull request or in a review's thread.
type Comment struct {
	ID           int64
	Author, Body string
	Time         time.Time
}

// AddComment comments on an issue or a pull request as login.
func (r *Repo) AddComment(number int, login, body string) Comment {
	defer r.server.locked()()
	return r.find(number).addComment(login, body)
}

func (s *Server) newComment(login, body string) Comment {
	s.ensureAccount(login)
	return Comment{ID: 1_000_000 + s.nextID(), Author: login, Body: body, Time: time.Now().UTC()}
}

func (i *Issue) addComment(login, body string) Comment {
	comment := i.repo.server.newComment(login, body)
	i.Comments = append(slices.Clip(i.Comments), comment)
	return comment
}

func (i *Issue) commentJSON(comment Comment) *github.IssueComment {
	return &github.IssueComment{
		ID:        &comment.ID,
		NodeID:    new(fmt.Sprint("IC_", comment.ID)),
		Body:      &comment.Body,
		CreatedAt: &github.Timestamp{Time: comment.Time},
		User:      i.repo.server.userJSON(comment.Author),
		HTMLURL:   new(fmt.Sprint(i.url(), "#issuecomment-", comment.ID)),
		IssueURL:  new(fmt.Sprint(i.repo.apiURL(), "/issues/", i.Number)),
	}
}

// issueComment serves a call about the comment {id}, which takes the permission of what it is on.
func issueComment(c *call) answer {
	for _, i := range slices.Concat(c.repo.issues, c.repo.pullsAsIssues()) {
		at := slices.IndexFunc(i.Comments, func(comment Comment) bool { return comment.ID == int64(c.number("id")) })
		switch {
		case at < 0:
			continue
		case !c.may(c.repo, i.permission(), c.level()):
			return notAccessible
		}
		i.Comments = slices.Clone(i.Comments)
		if !c.decode(&struct{ Body *string }{&i.Comments[at].Body}) {
			return badJSON
		}
		return ok(i.commentJSON(i.Comments[at]))
	}
	return notFound
}

func routeComments(api *router) {
	api.repo("GET /issues/comments/{id}", "metadata", issueComment)
	api.repo("PATCH /issues/comments/{id}", "metadata", issueComment)
	api.issue("GET /issues/{number}/comments", func(c *call, i *Issue) answer {
		return ok(each(page(c, i.Comments), i.commentJSON))
	})
	api.issue("POST /issues/{number}/comments", func(c *call, i *Issue) answer {
		var ask struct{ Body string }
		if !c.decode(&ask) {
			return badJSON
		}
		return created(i.commentJSON(i.addComment(c.token.login, ask.Body)))
	})
}
