package fakegithub

import (
	"cmp"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Check is a check run that has completed.
type Check struct {
	Name       string
	Conclusion string // as REST spells it: success, failure and so on
	Commit     oid.ID // zero is every commit
}

// AddCheck reports a check, which GraphQL then shows on a pull request's head.
func (r *Repo) AddCheck(check Check) {
	defer r.server.locked()()
	r.checks = append(r.checks, check)
}

func routeCommits(api *router) {
	api.repo("GET /commits/{id}", "contents", getCommit)
	api.repo("GET /readme", "contents", getFile)
	api.repo("GET /contents/{path...}", "contents", getFile)
}

// getCommit tells only which accounts a commit links to.
func getCommit(c *call) answer {
	emails, err := c.repo.git(nil, nil, "log", "-1", "--format=%ae %ce", "--end-of-options", c.PathValue("id"), "--")
	if err != nil {
		return failure(http.StatusUnprocessableEntity, "No commit found for SHA")
	}
	author, committer, _ := strings.Cut(emails, " ")
	return ok(fields{"author": c.server.linkedTo(author), "committer": c.server.linkedTo(committer)})
}

var noreplyAddress = regexp.MustCompile(`^(\d+)\+.*@users\.noreply\.github\.com$`)

// linkedTo returns the account with the id in a noreply address. Any other address links to nobody.
func (s *Server) linkedTo(email string) *github.User {
	id, _ := strconv.ParseInt(noreplyAddress.ReplaceAllString(email, "$1"), 10, 64)
	if a := s.accounts[policy.UserID(id)]; a != nil {
		return a.json()
	}
	return nil
}

func getFile(c *call) answer {
	file := cmp.Or(c.PathValue("path"), "README.md")
	ref := cmp.Or(c.URL.Query().Get("ref"), "HEAD")
	content, err := c.repo.gitBytes("cat-file", "blob", "--end-of-options", ref+":"+file)
	if err != nil {
		return notFound
	}
	if c.accepts("raw") {
		return ok(raw(content))
	}
	return ok(fields{
		"type": "file", "name": path.Base(file), "path": file, "encoding": "base64", "content": content,
		"download_url": c.repo.url() + "/raw?token=" + Credential,
	})
}
