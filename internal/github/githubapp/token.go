package githubapp

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// Access is what a token may do in its repository. Each also reads metadata.
type Access int

// The kinds of access.
const (
	Read     Access = iota // contents:read
	Write                  // contents:write, and workflows:write if set and granted
	Pulls                  // pull_requests:write and contents:read
	Drafts                 // Pulls with contents:write, which GitHub wants to change draft state or resolve a thread
	metadata               // nothing more
)

const redacted = "[redacted]"

// Token is an installation token. It prints, logs and marshals as "[redacted]".
type Token struct {
	secret *string // a pointer, since fmt prints an unexported field without asking its methods
}

// Basic returns the value of the Authorization header for git and LFS.
func (t Token) Basic() string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+*t.secret))
}

// Format hides the token from every verb.
func (Token) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides the token from slog.
func (Token) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText hides the token from encoders.
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// scope is what a token is for: one repository, or a whole installation's metadata.
type scope struct {
	repo         policy.RepoID
	installation int64
	access       Access
	workflows    bool
}

// isWorthRenewing reports whether a token is replaced before it must be, so that git never waits for
// one. An ETag is good for one token, so those that only read the API are used for as long as they last.
func (s scope) isWorthRenewing() bool { return s.access != metadata && s.access != ReadAPI }

// mintedToken is an installation token, and what it was made for.
type mintedToken struct {
	token        Token
	scope        scope
	installation int64
	approved     map[string]string // the installation's permissions then; nil for metadata
	minted       time.Time
	works        atomic.Bool // the REST API has accepted it
}

// Warm mints a token ahead of its use.
func (a *App) Warm(ctx context.Context, repo policy.Repo, access Access) error {
	_, err := a.tokenForRepo(ctx, repo, access)
	return err
}

func (a *App) tokenForRepo(ctx context.Context, repo policy.Repo, access Access) (*mintedToken, error) {
	s := scope{repo: repo.ID, access: access}
	if access == Write && a.options.Workflows != nil {
		allowed, err := a.options.Workflows(ctx, repo)
		if err != nil {
			return nil, err
		}
		s.workflows = allowed
	}
	return a.tokenIn(ctx, repo, s, doorPermissions)
}

// permissionsFunc returns what to ask for, given what the installation has.
type permissionsFunc func(scope, Installation) (*github.InstallationPermissions, error)

func (a *App) tokenIn(ctx context.Context, repo policy.Repo, s scope, ask permissionsFunc) (*mintedToken, error) {
	payer := allowance.PayerOf(ctx)
	return a.tokens.get(ctx, s, func(ctx context.Context) (t *mintedToken, life time.Duration, err error) {
		ctx = allowance.InTurnOf(ctx, payer)
		// Without an id the token would be good for every repository.
		if repo.ID <= 0 {
			return nil, 0, fmt.Errorf("get a token for %q: the repository has no id", repo.Name)
		}
		err = a.inInstallation(ctx, repo, func(in Installation) error {
			asked, err := ask(s, in)
			if err != nil {
				return err
			}
			options := &github.InstallationTokenOptions{RepositoryIDs: []int64{int64(repo.ID)}, Permissions: asked}
			t, life, err = a.mint(ctx, s, in.ID, options)
			if err != nil {
				return err
			}
			t.approved = in.Permissions
			return nil
		})
		if err != nil {
			return nil, 0, fmt.Errorf("get a token for %s: %w", repo.Name, err)
		}
		return t, life, nil
	})
}

func (a *App) tokenForMetadata(ctx context.Context, installation int64) (*mintedToken, error) {
	s := scope{installation: installation, access: metadata}
	return a.tokens.get(ctx, s, func(ctx context.Context) (*mintedToken, time.Duration, error) {
		return a.mint(ctx, s, installation, &github.InstallationTokenOptions{
			Permissions: &github.InstallationPermissions{Metadata: new("read")}})
	})
}

// doorPermissions are for the door's own calls. If the installation lacks a permission,
// the error names it. GitHub's own 422 would not, and would look the same as the
// one for a repository outside the installation.
func doorPermissions(s scope, in Installation) (*github.InstallationPermissions, error) {
	var missing error
	need := func(name, level string) *string {
		if has := in.Permissions[name]; has != level && has != "write" {
			missing = &StatusError{http.StatusUnprocessableEntity,
				fmt.Sprintf("installation %d of the App lacks the permission %s:%s", in.ID, name, level)}
		}
		return &level
	}
	p := &github.InstallationPermissions{Metadata: new("read"), Contents: need("contents", "read")}
	if s.access == Write || s.access == Drafts {
		p.Contents = need("contents", "write")
	}
	if s.access == Pulls || s.access == Drafts {
		p.PullRequests = need("pull_requests", "write")
	}
	if s.workflows && in.Permissions["workflows"] == "write" {
		p.Workflows = new("write")
	}
	return p, missing
}

// mint returns a new token, and for how long it may be handed out.
func (a *App) mint(
	ctx context.Context, s scope, installation int64, options *github.InstallationTokenOptions,
) (*mintedToken, time.Duration, error) {
	minted, _, err := a.createToken(ctx, installation, options)
	if err != nil {
		return nil, 0, err
	}
	// The last fifth of its life is left for a long clone or push that has just begun.
	life := min(time.Until(minted.GetExpiresAt().Time), time.Hour) * 4 / 5
	return &mintedToken{token: Token{minted.Token}, scope: s, installation: installation, minted: time.Now()}, life, nil
}

// createToken also returns the repositories to which the token is narrowed.
func (a *App) createToken(
	ctx context.Context, installation int64, options *github.InstallationTokenOptions,
) (minted *github.InstallationToken, repos []Repository, err error) {
	err = a.call(a.asApp(), func(client *github.Client) (resp *github.Response, err error) {
		minted, resp, err = client.Apps.CreateInstallationToken(ctx, installation, options)
		return resp, err
	})
	if refused, ok := AsRefusal(err); ok && refused.Status == http.StatusUnprocessableEntity {
		return nil, nil, fmt.Errorf("%w: %.500q", ErrNotFound, refused.Message)
	}
	if err != nil {
		return nil, nil, err
	}
	if minted.GetToken() == "" {
		return nil, nil, fmt.Errorf("%w: it holds no token", ErrBadAnswer)
	}
	for _, listed := range minted.Repositories {
		repo, err := a.learn(listed)
		if err != nil {
			return nil, nil, err
		}
		repos = append(repos, repo)
	}
	return minted, repos, nil
}

func (a *App) drop(t *mintedToken) {
	a.tokens.forget(t.scope, func(held *mintedToken) bool { return held == t })
}
