package selftest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// callAPI sends what gh would through the door, and returns the start of a successful answer.
func (s *session) callAPI(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	const maxBytes = 1 << 20
	lease := s.pushed.lease
	request, err := http.NewRequestWithContext(ctx, method, lease.Env[api.EnvURL]+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "token "+lease.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the door answered %d: %.500s", response.StatusCode, bytes.TrimSpace(answer))
	}
	return answer, nil
}

func (s *session) getFromRepo(ctx context.Context, below string) ([]byte, error) {
	return s.callAPI(ctx, http.MethodGet, "/api/v3/repos/"+string(s.repo.Name)+"/"+below, nil)
}

// askAboutPull sends a GraphQL document whose $id is the pull request's, and decodes the answer's data.
func (s *session) askAboutPull(ctx context.Context, document string, data any) error {
	pull, err := s.app.Pull(ctx, s.repo, s.pull)
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string]any{"query": document, "variables": map[string]string{"id": pull.NodeID}})
	if err != nil {
		return err
	}
	text, err := s.callAPI(ctx, http.MethodPost, "/api/graphql", body)
	if err != nil {
		return err
	}
	answer := struct {
		Data   any
		Errors []struct{ Message string }
	}{Data: data}
	if err := json.Unmarshal(text, &answer); err != nil {
		return err
	}
	if len(answer.Errors) > 0 {
		return errors.New(answer.Errors[0].Message)
	}
	return nil
}

func (s *session) checkGHREST(ctx context.Context) (finding, error) {
	text, err := s.getFromRepo(ctx, fmt.Sprint("pulls/", s.pull))
	if err != nil {
		return finding{}, err
	}
	var pull struct {
		Number int
		Base   struct{ Repo struct{ ID int64 } }
	}
	if err := json.Unmarshal(text, &pull); err != nil {
		return finding{}, err
	}
	if pull.Number != s.pull || pull.Base.Repo.ID != int64(s.repo.ID) {
		return finding{}, fmt.Errorf("the answer is not pull request %d of %s", s.pull, s.repo.Name)
	}
	return foundf("read pull request %d over REST", s.pull), nil
}

func (s *session) checkGHGraphQL(ctx context.Context) (finding, error) {
	var data struct{ Node struct{ Number int } }
	err := s.askAboutPull(ctx, `query SelfTestNode($id: ID!) { node(id: $id) { ... on PullRequest { number } } }`, &data)
	if err != nil {
		return finding{}, fmt.Errorf("the door does not show pull request %d: %w", s.pull, err)
	}
	if data.Node.Number != s.pull {
		return finding{}, fmt.Errorf("the door shows pull request %d as %d", s.pull, data.Node.Number)
	}
	return foundf("read pull request %d over GraphQL", s.pull), nil
}

func (s *session) checkGHComment(ctx context.Context) (finding, error) {
	const mutation = `mutation($id: ID!) {
		addComment(input: {subjectId: $id, body: "A comment by gitdoor selftest."}) { commentEdge { node { url } } } }`
	var data struct {
		AddComment struct {
			CommentEdge struct{ Node struct{ URL string } }
		}
	}
	if err := s.askAboutPull(ctx, mutation, &data); err != nil {
		return finding{}, err
	}
	url := data.AddComment.CommentEdge.Node.URL
	if !strings.Contains(url, "#issuecomment-") {
		return finding{}, fmt.Errorf("the answer names no comment, but %.200q", url)
	}
	return foundf("commented at %s", url), nil
}

func (s *session) checkGHArchive(ctx context.Context) (finding, error) {
	start, err := s.getFromRepo(ctx, "zipball/"+string(s.pushed.lease.Branch))
	if err != nil {
		return finding{}, err
	}
	if !bytes.HasPrefix(start, []byte("PK")) {
		return finding{}, fmt.Errorf("the archive is no zip, but begins %.20q", start)
	}
	return foundf("downloaded the branch as a zip"), nil
}
