package selftest

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// checkFreshToken mints the session's first write token, and uses it at once in the door's own retry loop.
func (s *session) checkFreshToken(ctx context.Context) (finding, error) {
	var tries []time.Time
	err := s.app.WithToken(ctx, s.repo, githubapp.Write, func(token githubapp.Token, name policy.RepoName) (int, error) {
		tries = append(tries, time.Now())
		return s.askToPush(ctx, token, name)
	})
	if len(tries) == 0 {
		return finding{}, err
	}
	lag := tries[len(tries)-1].Sub(tries[0])
	if err != nil {
		return finding{}, fmt.Errorf("on try %d, after %s, %w", len(tries), lag.Round(time.Millisecond), err)
	}
	return foundf("GitHub took a new token on try %d", len(tries)).withLag(lag), nil
}

// askToPush makes the first request of a push, which changes nothing. Even a public repository wants a token for it.
func (s *session) askToPush(ctx context.Context, token githubapp.Token, name policy.RepoName) (status int, err error) {
	url := s.upstream.URL(name) + "/info/refs?service=" + string(gitwire.ReceivePack)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", token.Basic())
	request.Header.Set("User-Agent", "git/2.0 (gitdoor)")
	response, err := s.upstream.HTTP().Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, fmt.Errorf("GitHub answered %s to a new token", response.Status)
	}
	return response.StatusCode, nil
}
