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

// keepDeniedFor is the age until which a token is kept although it was denied.
// Otherwise each request to a repository that denies all would mint another.
const keepDeniedFor = time.Minute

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
func (a *App) WithToken(
	ctx context.Context, repo policy.Repo, access Access, try func(Token, policy.RepoName) (status int, err error),
) error {
	return a.withRepoToken(ctx, repo, access, func(t *mintedToken, name policy.RepoName) outcome {
		status, err := try(t.token, name)
		return outcome{status: status, err: err}
	})
}

// outcome is the result of one try.
type outcome struct {
	status int
	err    error
	// tokenWorks is set if the token has worked before, so that a 403 or 404
	// cannot mean that it is too new.
	tokenWorks bool
}

// denied reports whether the status is one that GitHub gives to a token without access.
func (o outcome) denied() bool {
	return o.status == http.StatusForbidden || o.status == http.StatusNotFound
}

// withRepoToken is the retry loop for a request about one repository. If the
// request is denied or redirected, it checks once whether the repository has moved.
func (a *App) withRepoToken(
	ctx context.Context, repo policy.Repo, access Access, try func(*mintedToken, policy.RepoName) outcome,
) error {
	getToken := func() (*mintedToken, error) { return a.tokenForRepo(ctx, repo, access) }
	lookedUp := false
	return a.retry(ctx, getToken, func(t *mintedToken) outcome {
		name := a.currentName(repo)
		out := try(t, name)
		// A public repository that has taken the old name answers a write with 403.
		mayHaveMoved := out.denied() || out.status/100 == 3
		if out.err == nil || !mayHaveMoved || lookedUp {
			return out
		}
		lookedUp = true
		newName, installation, err := a.locate(ctx, repo)
		switch {
		case errors.Is(err, ErrNotFound):
			a.drop(t)
			a.forgetName(name, repo.ID)
			return outcome{err: err}
		case err != nil:
			return out
		case installation != t.installation:
			a.drop(t)
			return outcome{err: errOutdated}
		case newName != name:
			return outcome{err: errOutdated}
		}
		return out
	})
}

// errOutdated makes retry try again at once. retry never returns it.
var errOutdated = errors.New("the token or the repository's name is outdated")

// retry calls try until it succeeds, or fails in a way that neither waiting for a
// new token to take effect nor replacing an old one can mend.
func (a *App) retry(ctx context.Context, getToken func() (*mintedToken, error), try func(*mintedToken) outcome) error {
	const firstPause = 50 * time.Millisecond
	start := time.Now()
	pause := firstPause
	replaced := false
	for {
		t, err := getToken()
		if err != nil {
			return err
		}
		fresh := time.Since(t.minted) < freshFor && time.Since(start) < 2*freshFor
		out := try(t)
		unauthorized := out.status == http.StatusUnauthorized
		neverWorked := out.denied() && !out.tokenWorks
		tokenSuspect := unauthorized || neverWorked
		switch {
		case out.err == nil:
			return nil
		case errors.Is(out.err, errOutdated):
			continue
		case fresh && tokenSuspect:
			if err := sleep(ctx, min(pause, freshFor-time.Since(t.minted))); err != nil {
				return err
			}
			pause = min(2*pause, time.Second)
		case unauthorized && !replaced:
			a.drop(t)
			replaced = true
			pause = firstPause
		case unauthorized, neverWorked && time.Since(t.minted) >= keepDeniedFor:
			a.drop(t) // the next caller may fare better with a new one
			return out.err
		default:
			return out.err
		}
	}
}

// attempt makes one REST request, and remembers whether the token has worked.
func (a *App) attempt(t *mintedToken, as caller, do request) outcome {
	tokenWorks := t.works.Load()
	if err := a.call(as, do); err != nil {
		return outcome{status: statusOf(err), err: err, tokenWorks: tokenWorks}
	}
	t.works.Store(true)
	return outcome{}
}

// repoRequest is a request about the repository that has this name now.
type repoRequest func(client *github.Client, name policy.RepoName) (*github.Response, error)

// callRepo makes a REST request with a token for the repository.
func (a *App) callRepo(ctx context.Context, repo policy.Repo, access Access, do repoRequest) error {
	if _, err := a.ConfirmName(ctx, repo, access, nil); err != nil {
		return err
	}
	return a.withRepoToken(ctx, repo, access, func(t *mintedToken, name policy.RepoName) outcome {
		return a.attempt(t, a.asToken(t), func(client *github.Client) (*github.Response, error) {
			return do(client, name)
		})
	})
}

// callMetadata uses a token that reads only an installation's metadata. It is
// for lookups outside any one repository, and never leaves this package.
func (a *App) callMetadata(ctx context.Context, installation int64, do request) error {
	getToken := func() (*mintedToken, error) { return a.tokenForMetadata(ctx, installation) }
	return a.retry(ctx, getToken, func(t *mintedToken) outcome {
		return a.attemptAndProbe(ctx, t, a.asToken(t), do, "installation/repositories?per_page=1")
	})
}

// attemptAndProbe is attempt for a request that is often denied. A denial may mean only that the token is too new.
// A path that any working token can read tells whether it does, so that a mistyped name fails without a wait.
func (a *App) attemptAndProbe(ctx context.Context, t *mintedToken, as caller, do request, path string) outcome {
	out := a.attempt(t, as, do)
	if !out.denied() || out.tokenWorks {
		return out
	}
	if probe := a.attempt(t, a.asToken(t), get(ctx, path, &struct{}{})); probe.err != nil {
		return out
	}
	return a.attempt(t, as, do)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
