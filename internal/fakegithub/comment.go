package fakegithub

import (
	"fmt"
	"slices"

	"github.com/google/go-github/v66/github"
)

// Comment is what someone wrote on an issue, on a pull request or in a review's thread.
type Comment struct {
	ID           int64
	Author, Body string
}

// AddComment comments on an issue or a pull request as login.
func (r *Repo) AddComment(number int, login, body string) Comment {
	defer r.server.locked()()
	return r.find(number).addComment(login, body)
}

func (s *Server) newComment(login, body string) Comment {
	return Comment{ID: 1_000_000 + s.nextID(), Author: login, Body: body}
}

func (i *Issue) addComment(login, body string) Comment {
	comment := i.repo.server.newComment(login, body)
	i.Comments = append(slices.Clip(i.Comments), comment)
	return comment
}

func (i *Issue) commentJSON(comment Comment) *github.IssueComment {
	return &github.IssueComment{
		ID:       &comment.ID,
		NodeID:   new(fmt.Sprint("IC_", comment.ID)),
		Body:     &comment.Body,
		User:     i.repo.server.userJSON(comment.Author),
		HTMLURL:  new(fmt.Sprint(i.url(), "#issuecomment-", comment.ID)),
		IssueURL: new(fmt.Sprint(i.repo.apiURL(), "/issues/", i.Number)),
	}
}

func routeComments(api *router) {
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
