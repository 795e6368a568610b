package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	isPull bool
	raw    map[string]any // as REST shows it
}

// head returns a field of a pull request's head.
func (s subject) head(key string) string {
	head, _ := s.raw["head"].(map[string]any)
	value, _ := head[key].(string)
	return value
}

// subjectOf asks GitHub what has this number, if the write is about one.
func (c *call) subjectOf(ctx context.Context, w write, request asked) (subject, error) {
	if w.operation == api.EditComment {
		return c.subjectOfEdit(ctx, w, request.id)
	}
	number := request.number
	if w.route != "" && !strings.Contains(w.route, "{number}") {
		return subject{}, nil
	}
	found, err := c.lookUpSubject(ctx, number)
	if err != nil {
		return subject{}, err
	}
	needsPull := strings.Contains(w.route, "pulls/") || w.operation == api.MarkReady
	if needsPull && !found.isPull {
		return subject{}, api.Errorf(http.StatusNotFound, api.NotFound, "#%d is an issue, not a pull request", number)
	}
	return found, nil
}

// lookUpSubject asks for a pull request first: to read one as an issue takes the permission for issues.
func (c *call) lookUpSubject(ctx context.Context, number int) (subject, error) {
	if number == 0 {
		return subject{}, api.Invalidf("give the id of an issue or a pull request")
	}
	repo := c.ownRepo()
	found := subject{Number: number, isPull: true}
	err := c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("pulls/", number))), &found.raw)
	if isNotFound(err) {
		err = c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint("issues/", number))), &found.raw)
		found.isPull = found.raw["pull_request"] != nil
	}
	if err != nil {
		return subject{}, c.nameMissingPermissions(ctx, repo, err)
	}
	if found.raw["number"] != any(json.Number(strconv.Itoa(number))) {
		return subject{}, fmt.Errorf("%w: it is not #%d", githubapp.ErrBadAnswer, number)
	}
	return found, nil
}

func isNotFound(err error) bool {
	refusal, isRefusal := errors.AsType[*githubapp.CallError](err)
	return isRefusal && refusal.Status == http.StatusNotFound
}

// ownPull returns the number of the open pull request from the run's branch, or 0.
func (c *call) ownPull(ctx context.Context) (int, error) {
	if !c.run.HasBranch() {
		return 0, nil
	}
	return c.PullRequests.OwnPull(ctx, c.run)
}

type comment struct {
	URL            string `json:"html_url"`
	IssueURL       string `json:"issue_url"`
	PullRequestURL string `json:"pull_request_url"`
	InReplyTo      int64  `json:"in_reply_to_id"`
}

// number returns that of the issue or pull request which the comment is on, or 0.
func (c comment) number() int {
	parent := cmp.Or(c.PullRequestURL, c.IssueURL)
	number, _ := strconv.Atoi(parent[strings.LastIndex(parent, "/")+1:])
	return number
}

// findComment looks below "issues" or "pulls".
func (c *call) findComment(ctx context.Context, kind string, id int64) (found comment, err error) {
	repo := c.ownRepo()
	err = c.sendAndDecode(ctx, repo.get(repo.path(fmt.Sprint(kind, "/comments/", id))), &found)
	return found, err
}
