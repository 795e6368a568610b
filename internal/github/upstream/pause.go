package upstream

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// pauseKey is what one Retry-After covers. GitHub limits LFS apart from git.
type pauseKey struct {
	repo   policy.RepoID
	public policy.RepoName // a repository that is read with no credential has no id
	lfs    bool
}

func pauseKeyOf(repo policy.Repo, call Call) pauseKey {
	key := pauseKey{repo: repo.ID, lfs: strings.HasPrefix(call.Path, "/info/lfs/")}
	if repo.ID == 0 {
		key.public = repo.Name.Lower()
	}
	return key
}

func (c *Client) noteRetryAfter(repo policy.Repo, call Call, header http.Header) {
	seconds, err := strconv.Atoi(header.Get("Retry-After"))
	if err != nil {
		return
	}
	c.pausedUntil.Add(pauseKeyOf(repo, call), time.Now().Add(time.Duration(min(seconds, 3600))*time.Second))
}

// checkPause fails while upstream's last Retry-After for such a call lasts.
func (c *Client) checkPause(repo policy.Repo, call Call) error {
	until, _ := c.pausedUntil.Get(pauseKeyOf(repo, call))
	wait := time.Until(until)
	if wait <= 0 {
		return nil
	}
	text := fmt.Sprintf("it asked for a pause, of which %s is left", max(wait.Round(time.Second), time.Second))
	return &StatusError{Status: http.StatusTooManyRequests, Text: text}
}
