package doctor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/lfs"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// probeTimeout bounds all the calls of one repository's probe.
const probeTimeout = time.Minute

// tokenKinds are the tokens that a door mints for a repository.
var tokenKinds = []struct {
	access githubapp.Access
	use    string
}{
	{githubapp.Read, "fetches"},
	{githubapp.Write, "pushes"},
	{githubapp.Pulls, "pull requests"},
	{githubapp.Drafts, "drafts"},
}

// probe makes each kind of call that a run needs, short of changing anything. It reports whether git works.
func (r *report) probe(ctx context.Context, s site, repo policy.Repo) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	check := string(repo.Name)
	for _, kind := range tokenKinds {
		if err := s.app.Warm(ctx, repo, kind.access); err != nil {
			r.fail(check, "no token for "+kind.use+": "+err.Error(),
				"check the installation's permissions, and that the organization admits this machine's address")
			return false
		}
	}
	if _, err := s.upstream.Branches(ctx, repo); err != nil {
		r.fail(check, "could not list its branches: "+err.Error(),
			"check github.git_url, HTTPS_PROXY, SSL_CERT_FILE, and that this machine may reach that host")
		return false
	}
	if err := s.startPush(ctx, repo); err != nil {
		r.fail(check, "the App may not push: "+err.Error(), "check that the repository is not archived or locked")
		return false
	}
	if err := s.askLFS(ctx, repo); err != nil {
		r.warn(check, "git works, but LFS does not: "+err.Error(),
			"if runs need LFS, check that it is turned on and within its budget")
		return true
	}
	r.ok(check, "each kind of token is minted, and git and LFS answer")
	return true
}

// startPush makes the first request of a push, at which GitHub checks the token's right to write.
func (s site) startPush(ctx context.Context, repo policy.Repo) error {
	return s.call(ctx, repo, upstream.Call{
		Access: githubapp.Write,
		Path:   "/info/refs?service=" + string(gitwire.ReceivePack),
		Header: http.Header{},
	})
}

// askLFS asks for an object that no repository has. The batch succeeds, with an error for that object.
func (s site) askLFS(ctx context.Context, repo policy.Repo) error {
	body := fmt.Sprintf(`{"operation": "download", "objects": [{"oid": %q, "size": 1}]}`, strings.Repeat("0", 64))
	return s.call(ctx, repo, upstream.Call{
		Access: githubapp.Read,
		Path:   "/info/lfs/objects/batch",
		Header: lfs.Header(),
		Body:   func() io.Reader { return strings.NewReader(body) },
		Length: int64(len(body)),
	})
}

// call requires a 200, and does not read the body.
func (s site) call(ctx context.Context, repo policy.Repo, call upstream.Call) error {
	response, err := s.upstream.Do(ctx, upstream.Target{Repo: repo}, call)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
