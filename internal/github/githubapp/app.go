// Package githubapp is the door's whole use of GitHub's API, as a GitHub App.
//
// Start at [New], then [App.WithToken], the one retry loop behind git, LFS and
// REST. A token that leaves this package is good for one repository id and one
// [Access]. No credential follows a redirect to another host or appears in an
// error, every call of the API goes through the allowance, and nothing here can merge.
package githubapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v66/github"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// Options say which App to act as, and where.
type Options struct {
	AppID      int64
	PrivateKey []byte               // PEM
	APIURL     string               // used as written; on GHES it ends /api/v3
	Timeout    time.Duration        // of one request; 0 is 30 s
	Allowance  *allowance.Allowance // nil is one of the App's own, with no metrics
	// Workflows says whether Write tokens for a repository may change .github/workflows, where that is granted. Nil is no.
	Workflows func(context.Context, policy.Repo) (bool, error)
	// Guard wraps the transport of every request to GitHub. Only a command that sends no run's text leaves it nil.
	Guard func(http.RoundTripper) http.RoundTripper
}

// App is a GitHub App. It is safe for concurrent use.
type App struct {
	options   Options
	apiURL    *url.URL
	transport *http.Transport
	guarded   http.RoundTripper // over transport
	signed    http.RoundTripper // adds the App's JWT
	stop      context.CancelFunc

	tokens        *cache[scope, *mintedToken]
	repositories  *cache[policy.RepoName, Repository]
	installations *cache[struct{}, []int64]
	bot           *cache[struct{}, policy.Account]
	confirmed     *cache[policy.RepoID, struct{}]            // the ids whose name was right within NameTTL
	names         *lru.Cache[policy.RepoID, policy.RepoName] // the latest name that GitHub gave for an id
}

// New checks the options. It does not call GitHub.
func New(options Options) (*App, error) {
	apiURL := httpx.WebURL(strings.TrimSuffix(options.APIURL, "/") + "/")
	if apiURL == nil {
		return nil, errors.New(
			"GitHub's API URL must be http or https with a host and no password, such as https://api.github.com")
	}
	if options.AppID <= 0 {
		return nil, fmt.Errorf("%d is not the id of a GitHub App", options.AppID)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = 256
	transport.MaxIdleConnsPerHost = 256
	transport.IdleConnTimeout = 5 * time.Minute
	// A connection that died while idle must not cost a caller its whole timeout.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(options.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("read the GitHub App's key: could not parse private key: %w", err)
	}
	if options.Guard == nil {
		options.Guard = func(next http.RoundTripper) http.RoundTripper { return next }
	}
	if options.Allowance == nil {
		options.Allowance = allowance.New(nil, slog.New(slog.DiscardHandler))
	}
	guarded := options.Guard(transport)
	withSigner := ghinstallation.WithSigner(signer{appID: options.AppID, key: key})
	signed, err := ghinstallation.NewAppsTransportWithOptions(guarded, options.AppID, withSigner)
	if err != nil {
		return nil, err
	}
	options.PrivateKey = nil
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)

	ctx, stop := context.WithCancel(context.Background())
	names, _ := lru.New[policy.RepoID, policy.RepoName](cacheSize) // fails only for a size below 1
	a := &App{
		options:       options,
		apiURL:        apiURL,
		transport:     transport,
		guarded:       guarded,
		signed:        signed,
		stop:          stop,
		names:         names,
		tokens:        newRefreshingCache[scope, *mintedToken](ctx, 0),
		repositories:  newRefreshingCache[policy.RepoName, Repository](ctx, notFoundTTL),
		installations: newRefreshingCache[struct{}, []int64](ctx, 0),
		confirmed:     newCache[policy.RepoID, struct{}](ctx, 0),
		bot:           newCache[struct{}, policy.Account](ctx, 0),
	}
	a.tokens.refreshes = scope.isWorthRenewing
	a.repositories.callerPays = true
	a.confirmed.callerPays = true
	return a, nil
}

// Allowance returns what the App's calls are paid from.
func (a *App) Allowance() *allowance.Allowance { return a.options.Allowance }

// Guard wraps another transport to GitHub as the App's own is wrapped.
func (a *App) Guard(next http.RoundTripper) http.RoundTripper { return a.options.Guard(next) }

// KeepTokensWarm has a repository's tokens renewed, though nobody uses them, while inUse
// says so: a run may work for hours before it pushes. Call it before any other method.
func (a *App) KeepTokensWarm(inUse func(context.Context, policy.RepoID) bool) {
	a.tokens.keepWarm = func(s scope) bool { return s.repo != 0 && inUse(a.tokens.ctx, s.repo) }
}

// Close ends the background refreshes and closes idle connections.
func (a *App) Close() {
	a.stop()
	a.transport.CloseIdleConnections()
}

// Info is the App as it is registered.
type Info struct {
	Slug        string
	URL         string            `json:"html_url"`
	Permissions map[string]string // asked for; an installation may not have approved them all
}

// Info asks GitHub about the App, which also proves the id and the key.
func (a *App) Info(ctx context.Context) (Info, error) {
	var info Info
	if err := a.call(a.asApp(), get(ctx, "app", &info)); err != nil {
		return Info{}, fmt.Errorf("look up GitHub App %d: %w", a.options.AppID, err)
	}
	return info, nil
}

// get makes a GET request. It is for endpoints that go-github has no method for,
// or whose answers its types decode incompletely or too strictly.
func get[T any](ctx context.Context, path string, result *T) request {
	return func(client *github.Client) (*github.Response, error) {
		req, err := client.NewRequest(http.MethodGet, path, nil)
		if err != nil {
			return nil, err
		}
		return client.Do(ctx, req, result)
	}
}
