package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// maxAnswerBytes bounds a JSON answer, which is held in memory to be filtered.
const maxAnswerBytes = 8 << 20

// sendAndDecode sends a request whose answer is JSON.
func (c *call) sendAndDecode(ctx context.Context, request githubapp.Call, into any) error {
	response, err := c.App.Send(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return c.decode(response.Body, into)
}

// paidReader takes what it reads from a share of memory.
type paidReader struct {
	io.Reader
	memory *quota.Hold
}

func (r paidReader) Read(data []byte) (int, error) {
	n, err := r.Reader.Read(data)
	if past := r.memory.Add(int64(n)); past != nil {
		return 0, past
	}
	return n, err
}

// decode reads JSON, and pays for it until the call ends. It leaves into as it is if the body is empty.
func (c *call) decode(body io.Reader, into any) error {
	limited := &io.LimitedReader{R: paidReader{body, c.memory}, N: maxAnswerBytes + 1}
	decoder := json.NewDecoder(limited)
	decoder.UseNumber()
	err := decoder.Decode(into)
	switch {
	case limited.N == 0:
		return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded,
			"GitHub's answer is over %d MiB; ask for a smaller page", maxAnswerBytes>>20)
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %w", githubapp.ErrBadAnswer, err)
	}
	return nil
}

// target is a repository that the run may read.
type target struct {
	policy.Repo
	tokenFor policy.Repo // itself, or for a public repository the run's own
	mayWrite bool
}

func (c *call) ownRepo() target { return target{c.run.Repository(), c.run.Repository(), true} }

// path returns the API's path of something in the repository. It goes by id, because
// a name can pass to another repository, and any token reaches a public one.
func (t target) path(below string) string {
	if below == "" {
		return fmt.Sprintf("repositories/%d", t.ID)
	}
	return fmt.Sprintf("repositories/%d/%s", t.ID, below)
}

// get returns a read of any path with the target's token.
func (t target) get(path string) githubapp.Call {
	return githubapp.Call{Repo: t.tokenFor, Access: githubapp.ReadAPI, Method: http.MethodGet, Path: path}
}

// query returns a GraphQL query with the target's token, which cannot write.
func (t target) query(body []byte) githubapp.Call {
	request := t.get(githubapp.GraphQLPath)
	request.Method = http.MethodPost
	request.Body = body
	return request
}

// readable returns the repository that has this name, if the run may read it.
func (c *call) readable(ctx context.Context, name policy.RepoName) (target, error) {
	scope, err := c.Runs.ReadScope(ctx, c.owner, name)
	if err != nil {
		return target{}, err
	}
	found := target{scope.Target.Repo, scope.Target.Repo, scope.MayWrite()}
	if scope.Target.Public {
		found, err = c.public(ctx, name)
		if err != nil {
			return target{}, err
		}
	}
	_, err = c.modeOf(ctx, found.Repo)
	return found, err
}

// public asks GitHub whether a repository is public, and does not count on the token to be refused.
func (c *call) public(ctx context.Context, name policy.RepoName) (target, error) {
	found := struct {
		ID      policy.RepoID
		Private bool
	}{Private: true}
	err := c.sendAndDecode(ctx, c.ownRepo().get("repos/"+string(name)), &found)
	if err != nil && !isNotFound(err) {
		return target{}, err
	}
	if found.Private {
		return target{}, api.Errorf(http.StatusNotFound, api.RepoNotFound,
			"%s is no public repository; the bot can open a private one to a run with read_repos", name)
	}
	return target{policy.Repo{ID: found.ID, Name: name}, c.run.Repository(), false}, nil
}
