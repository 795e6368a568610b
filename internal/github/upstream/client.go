// Package upstream speaks git's smart HTTP to GitHub as the App, over
// connections that it keeps warm. Start at [Client.Branches], what upstream says
// now, and [Client.Push].
package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Client calls one git host.
type Client struct {
	app       *githubapp.App
	gitURL    string
	transport *http.Transport
	http      *http.Client

	pausedUntil *lru.Cache[pauseKey, time.Time] // upstream's Retry-After
}

// Target is a repository and how the door may call it.
type Target struct {
	policy.Repo
	Public bool // called with no credential
}

// New returns a client of the host at gitURL. It never follows a redirect,
// which could carry the App's token elsewhere.
func New(app *githubapp.App, gitURL string, stallLimit time.Duration) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = 256
	transport.MaxIdleConnsPerHost = 256
	transport.WriteBufferSize = 32 << 10
	// One HTTP/2 connection would make every push share one flow-control window.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = nil
	pausedUntil, _ := lru.New[pauseKey, time.Time](4096) // fails only for a size of 0
	return &Client{
		app:         app,
		gitURL:      gitURL,
		transport:   transport,
		pausedUntil: pausedUntil,
		http: &http.Client{
			Transport:     app.Guard(httpx.StallTransport{Base: transport, Limit: stallLimit}),
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// HTTP returns the client for addresses that upstream hands out. It adds no credential.
func (c *Client) HTTP() *http.Client { return c.http }

// URL returns a repository's address upstream.
func (c *Client) URL(name policy.RepoName) string { return c.gitURL + "/" + string(name) + ".git" }

// StatusError is a failure that upstream reported.
type StatusError struct {
	Status int    // 200 if it reported the failure in git's protocol
	Text   string // upstream's words, escaped; empty if they are not safe to show

	throttled bool // it came with Retry-After
}

func (e *StatusError) Error() string {
	message := fmt.Sprintf("upstream answered %d %s: %s", e.Status, http.StatusText(e.Status), e.Text)
	if e.Status == http.StatusOK {
		message = "upstream failed: " + e.Text
	}
	return strings.TrimSuffix(message, ": ")
}

// IsDenied reports whether err is upstream's answer to a caller who may not read the repository.
func IsDenied(err error) bool {
	status := statusOf(err)
	return status/100 == 4 && status != http.StatusTooManyRequests
}

// IsThrottled reports whether err says that upstream wants fewer requests.
func IsThrottled(err error) bool { return statusOf(err) == http.StatusTooManyRequests }

// Call is one request below a repository's URL.
type Call struct {
	Access githubapp.Access
	Path   string
	Header http.Header
	// Body returns the body from its start, for each try. Nil makes a GET.
	Body   func() io.Reader
	Length int64
}

// Do makes the call and returns its 200 answer. A token that is too new or was
// revoked is dealt with here, so a sandbox never sees upstream's 401.
func (c *Client) Do(ctx context.Context, target Target, call Call) (*http.Response, error) {
	if err := c.checkPause(target.Repo, call); err != nil {
		return nil, err
	}
	if err := quota.SpendUpstream(ctx, 1); err != nil {
		return nil, err
	}
	if target.Public {
		return c.send(ctx, target.Repo, call, "")
	}
	if call.Access == githubapp.Read {
		return c.read(ctx, target.Repo, call)
	}
	response, _, err := c.sendWithToken(ctx, target.Repo, call)
	return response, err
}

// read makes sure that the response comes from this repository, and not from one
// that has taken its name: see [githubapp.NameTTL]. The name is confirmed while
// the call is under way, so that it adds no round trip.
func (c *Client) read(ctx context.Context, repo policy.Repo, call Call) (*http.Response, error) {
	probe := func(ctx context.Context, token githubapp.Token, name policy.RepoName) bool {
		return c.probe(ctx, policy.Repo{ID: repo.ID, Name: name}, token) == nil
	}
	var confirmed policy.RepoName
	var confirming errgroup.Group
	confirming.Go(func() (err error) {
		confirmed, err = c.app.ConfirmName(ctx, repo, call.Access, probe)
		return err
	})
	response, used, err := c.sendWithToken(ctx, repo, call)
	if err != nil {
		return nil, err
	}
	if err := confirming.Wait(); err != nil {
		response.Body.Close()
		return nil, err
	}
	if used == confirmed {
		return response, nil
	}
	response.Body.Close()
	response, _, err = c.sendWithToken(ctx, repo, call)
	return response, err
}

// sendWithToken also returns the name under which it reached the repository.
func (c *Client) sendWithToken(
	ctx context.Context, repo policy.Repo, call Call,
) (response *http.Response, used policy.RepoName, err error) {
	try := func(token githubapp.Token, name policy.RepoName) (status int, err error) {
		used = name
		current := policy.Repo{ID: repo.ID, Name: name}
		response, err = c.send(ctx, current, call, token.Basic()) //nolint:bodyclose // the caller closes it
		return statusOf(err), err
	}
	err = c.app.WithToken(ctx, repo, call.Access, try)
	return response, used, err
}

// send makes the call once. Any response other than 200 is a *StatusError.
func (c *Client) send(ctx context.Context, repo policy.Repo, call Call, authorization string) (*http.Response, error) {
	request, err := call.request(ctx, c.URL(repo.Name), authorization)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		c.noteRetryAfter(repo, call, response.Header)
		return nil, &StatusError{
			Status:    response.StatusCode,
			Text:      errorText(response.Body, authorization),
			throttled: response.Header.Get("Retry-After") != "",
		}
	}
	return response, nil
}

// statusOf returns the HTTP status behind an error, or 0. GitHub's rate limits answer
// 403 as well as 429, so a 403 that asks for a pause counts as a 429.
func statusOf(err error) int {
	failure, ok := errors.AsType[*StatusError](err)
	switch {
	case !ok:
		return 0
	case failure.Status == http.StatusForbidden && failure.throttled:
		return http.StatusTooManyRequests
	}
	return failure.Status
}

func (call Call) request(ctx context.Context, repoURL, authorization string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, repoURL+call.Path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = call.Header.Clone()
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "git/2.0 (gitdoor)") // hosts route on the prefix
	}
	if call.Body != nil {
		request.Method = http.MethodPost
		request.ContentLength = call.Length
		request.Body = io.NopCloser(call.Body())
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(call.Body()), nil }
	}
	if call.Access == githubapp.Read {
		// A nil header is not sent, but lets net/http retry if a kept connection has gone stale.
		request.Header["Idempotency-Key"] = nil
	}
	return request, nil
}

// errorText returns the body of an error response, if it is short and safe to
// show. The text reaches the sandbox, and an error page may echo the request.
func errorText(body io.Reader, authorization string) string {
	const maxLength = 300
	text, _ := io.ReadAll(io.LimitReader(body, 4096))
	isHTML := bytes.Contains(text, []byte("<"))
	if len(text) > maxLength || isHTML || holdsCredential(text, authorization) {
		return ""
	}
	return policy.Escape(string(bytes.TrimSpace(text)))
}

// holdsCredential reports whether the text holds a token, or the start of the header value that carried one.
func holdsCredential(text []byte, authorization string) bool {
	const prefixLength = 12
	encoded := strings.TrimPrefix(authorization, "Basic ")
	if len(encoded) > prefixLength && bytes.Contains(text, []byte(encoded[:prefixLength])) {
		return true
	}
	return bytes.Contains(text, []byte("ghs_"))
}

// rpcCall returns the POST of a request to a service.
func rpcCall(service gitwire.Service, access githubapp.Access, request []byte) Call {
	return Call{
		Access: access,
		Path:   "/" + string(service),
		Header: http.Header{"Content-Type": {service.ContentType("request")}, "Accept": {service.ContentType("result")}},
		Body:   func() io.Reader { return bytes.NewReader(request) },
		Length: int64(len(request)),
	}
}

func body(response *http.Response, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
