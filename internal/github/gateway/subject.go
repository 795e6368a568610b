package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
)

// subject is the issue or pull request that a write is about.
type subject struct {
	Number int
	raw    map[string]any // as REST shows it, as an issue
}

func (s subject) isPull() bool { return s.raw["pull_request"] != nil }

// subjectOf asks GitHub what has this number, if the write is about one.
func (c *call) subjectOf(ctx context.Context, w write, number int) (subject, error) {
	if w.route != "" && !strings.Contains(w.route, "{number}") {
		return subject{}, nil
	}
	if number == 0 {
		return subject{}, api.Invalidf("give the id of an issue or a pull request")
	}
	repo := c.ownRepo()
	found := subject{Number: number}
	if err := c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("issues/", number))), &found.raw); err != nil {
		return subject{}, c.nameMissingPermissions(ctx, repo, err)
	}
	if found.raw["number"] != any(json.Number(strconv.Itoa(number))) {
		return subject{}, fmt.Errorf("%w: it is not #%d", githubapp.ErrBadAnswer, number)
	}
	needsPull := strings.Contains(w.route, "pulls/") || w.operation == api.MarkReady
	if needsPull && !found.isPull() {
		return subject{}, api.Errorf(http.StatusNotFound, api.NotFound, "#%d is an issue, not a pull request", number)
	}
	return found, nil
}

// ownPull returns the number of the open pull request from the run's branch, or 0.
func (c *call) ownPull(ctx context.Context) (int, error) {
	if !c.run.HasBranch() {
		return 0, nil
	}
	return c.PullRequests.OwnPull(ctx, c.run)
}

func (c *call) pullOfReviewComment(ctx context.Context, id int64) (int, error) {
	var comment struct {
		PullRequestURL string `json:"pull_request_url"`
	}
	repo := c.ownRepo()
	if err := c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("pulls/comments/", id))), &comment); err != nil {
		return 0, err
	}
	lastSlash := strings.LastIndex(comment.PullRequestURL, "/")
	return strconv.Atoi(comment.PullRequestURL[lastSlash+1:])
}
