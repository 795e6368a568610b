package githubapp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

// freshFor is how long parts of GitHub may not know of a token that it has minted.
const freshFor = 5 * time.Second

// WithToken calls try with a token for the repository and its current name, and
// again while the failure may be the token's or the name's. try returns its
// error and the HTTP status behind it, or 0 if there is none.
//
//   - 401, 403 or 404 with a token minted in the last 5 s: the same token, with backoff.
//   - 401 with an older one: a new token, once.
//   - 403, 404 or a redirect: the repository is looked up by id, once, and try
//     is called again if it has another name or installation.
//
// The result is try's last error, or why there is no token or repository.
func (a *App) WithToken(ctx context.Context, repo policy.Repo, access Access, try func(Token, policy.RepoName) (status int, err error)) error {
	return a.inRepo(ctx, repo, access, func(g *grant, name policy.RepoName) outcome {
		status, err := try(g.token, name)
		return outcome{status: status, err: err}
	})
}

// outcome is the end of one try.
type outcome struct {
	status int
	err    error
	sure   bool // a 403 or 404 is not down to the token's youth
}

func (a *App) inRepo(ctx context.Context, repo policy.Repo, access Access, try func(*grant, policy.RepoName) outcome) error {
	lookedUp := false
	return a.retry(ctx, func() (*grant, error) { return a.repoGrant(ctx, repo, access) }, func(g *grant) outcome {
		name := a.currentName(repo)
		out := try(g, name)
		// A public repository that has taken the old name answers a write with 403.
		if lookedUp || out.err == nil || (out.status != http.StatusNotFound && out.status != http.StatusForbidden && out.status/100 != 3) {
			return out
		}
		lookedUp = true
		now, installation, err := a.locate(ctx, repo)
		switch {
		case errors.Is(err, ErrNotFound):
			a.drop(g)
			a.forgetName(name, repo.ID)
			return outcome{err: err}
		case err != nil:
			return out
		case installation != g.installation:
			a.drop(g)
			return outcome{err: errMoved}
		case now != name:
			return outcome{err: errMoved}
		}
		return out
	})
}

// errMoved makes retry start over at once. It never leaves it.
var errMoved = errors.New("the repository has moved")

func (a *App) retry(ctx context.Context, obtain func() (*grant, error), try func(*grant) outcome) error {
	began, replaced, pause := time.Now(), false, 50*time.Millisecond
	for {
		g, err := obtain()
		if err != nil {
			return err
		}
		fresh := time.Since(g.minted) < freshFor && time.Since(began) < 2*freshFor
		out := try(g)
		unauthorized := out.status == http.StatusUnauthorized
		unseen := !out.sure && (out.status == http.StatusForbidden || out.status == http.StatusNotFound)
		switch {
		case out.err == nil:
			return nil
		case errors.Is(out.err, errMoved):
		case fresh && (unauthorized || unseen):
			if err := sleep(ctx, min(pause, freshFor-time.Since(g.minted))); err != nil {
				return err
			}
			pause = min(2*pause, time.Second)
		case unauthorized && !replaced:
			a.drop(g)
			replaced, pause = true, 50*time.Millisecond
		case unauthorized || unseen:
			a.drop(g) // the next caller may fare better with a new one
			return out.err
		default:
			return out.err
		}
	}
}

// attempt makes a REST request. Once one has succeeded, a later "not found" is
// believed at once.
func (a *App) attempt(ctx context.Context, g *grant, as caller, do request) outcome {
	sure := g.proven.Load()
	err := a.call(ctx, as, do)
	if err == nil {
		g.proven.Store(true)
	}
	return outcome{statusOf(err), err, sure}
}

// repoRequest is a request about the repository that has this name now.
type repoRequest func(client *github.Client, name policy.RepoName) (*github.Response, error)

func (a *App) callRepo(ctx context.Context, repo policy.Repo, access Access, do repoRequest) error {
	return a.inRepo(ctx, repo, access, func(g *grant, name policy.RepoName) outcome {
		return a.attempt(ctx, g, a.as(g), func(client *github.Client) (*github.Response, error) { return do(client, name) })
	})
}

// callMetadata uses a token that reads only an installation's metadata. It is
// for lookups outside any one repository, and never leaves this package.
func (a *App) callMetadata(ctx context.Context, installation int64, do request) error {
	return a.retry(ctx, func() (*grant, error) { return a.metadataGrant(ctx, installation) }, func(g *grant) outcome {
		out := a.attempt(ctx, g, a.as(g), do)
		if errors.Is(out.err, ErrNotFound) && !out.sure {
			// A mistyped name should not wait out a new token: prove the token instead.
			if out = a.attempt(ctx, g, a.as(g), get(ctx, "installation/repositories?per_page=1", &struct{}{})); out.err == nil {
				out = a.attempt(ctx, g, a.as(g), do)
			}
		}
		return out
	})
}
