// Package upstream speaks git's smart HTTP to GitHub as the App, over
// connections that it keeps warm. Start at [Client.Branches], what upstream says
// now, and [Client.Push].
package upstream

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/policy"
)

// Client calls one git host.
type Client struct {
	app       *githubapp.App
	gitURL    string
	transport *http.Transport
	http      *http.Client

	mu         sync.Mutex
	quietUntil map[policy.RepoID]time.Time // upstream's Retry-After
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
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.WriteBufferSize = 256, 256, 32<<10
	// One HTTP/2 connection would make every push share one flow-control window.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = nil
	return &Client{
		app: app, gitURL: gitURL, transport: transport, quietUntil: map[policy.RepoID]time.Time{},
		http: &http.Client{
			Transport:     httpx.StallTransport{Base: transport, Limit: stallLimit},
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

// Proxy returns the proxy through which the client reaches upstream, or "", so that git can go the same way.
func (c *Client) Proxy() string {
	site, _ := url.Parse(c.gitURL) // checked when the config was loaded
	if proxy, _ := c.transport.Proxy(&http.Request{URL: site}); proxy != nil {
		return proxy.String()
	}
	return ""
}

// StatusError is an answer other than 200.
type StatusError struct {
	Status int
	Text   string // the start of a plain-text or JSON body, escaped
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("upstream answered %d %s: %s", e.Status, http.StatusText(e.Status), e.Text), ": ")
}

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
func (c *Client) Do(ctx context.Context, target Target, call Call) (response *http.Response, err error) {
	if wait := c.retryAfter(target.ID); wait > 0 {
		return nil, &StatusError{http.StatusTooManyRequests, fmt.Sprintf("it asked for a pause, of which %s is left", wait.Round(time.Second))}
	}
	try := func(authorization string, name policy.RepoName) (int, error) {
		request, err := call.request(ctx, c.URL(name), authorization)
		if err != nil {
			return 0, err
		}
		if response, err = c.http.Do(request); err != nil || response.StatusCode == http.StatusOK { //nolint:bodyclose // by the caller, or by failure
			return 0, err
		}
		return response.StatusCode, c.failure(target.ID, response, authorization)
	}
	if target.Public {
		_, err = try("", target.Name)
	} else {
		err = c.app.WithToken(ctx, target.Repo, call.Access, func(token githubapp.Token, name policy.RepoName) (int, error) {
			return try(token.Basic(), name)
		})
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (call Call) request(ctx context.Context, repoURL, authorization string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, repoURL+call.Path, nil)
	if err != nil {
		return nil, err
	}
	if request.Header = call.Header.Clone(); authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	request.Header.Set("User-Agent", "git/2.0 (gitdoor)") // hosts route on the prefix
	if call.Body != nil {
		request.Method, request.ContentLength, request.Body = http.MethodPost, call.Length, io.NopCloser(call.Body())
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(call.Body()), nil }
	}
	if call.Access == githubapp.Read {
		request.Header["Idempotency-Key"] = nil // unsent; lets net/http retry on a connection that went stale
	}
	return request, nil
}

func (c *Client) failure(repo policy.RepoID, response *http.Response, authorization string) error {
	defer response.Body.Close()
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		c.mu.Lock()
		c.quietUntil[repo] = time.Now().Add(time.Duration(min(seconds, 3600)) * time.Second)
		c.mu.Unlock()
	}
	failure := &StatusError{Status: response.StatusCode}
	// An error page may echo the request, and this text reaches the sandbox.
	if text, _ := io.ReadAll(io.LimitReader(response.Body, 4096)); len(text) <= 300 && !echoes(text, authorization) {
		failure.Text = policy.Escape(string(bytes.TrimSpace(text)))
	}
	return failure
}

// echoes reports whether the text holds markup, a token, or a piece of the header that carried one.
func echoes(text []byte, authorization string) bool {
	const piece = len("Basic ") + 12
	return bytes.Contains(text, []byte("<")) || bytes.Contains(text, []byte("ghs_")) ||
		len(authorization) > piece && bytes.Contains(text, []byte(authorization[len("Basic "):piece]))
}

func (c *Client) retryAfter(repo policy.RepoID) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Until(c.quietUntil[repo])
}

// Advertise returns upload-pack's protocol v0 advertisement.
func (c *Client) Advertise(ctx context.Context, target Target) (io.ReadCloser, error) {
	return body(c.Do(ctx, target, Call{Access: githubapp.Read, Path: "/info/refs?service=" + string(gitwire.UploadPack), Header: http.Header{}}))
}

// Upload sends a request to upload-pack and returns its answer.
func (c *Client) Upload(ctx context.Context, target Target, request []byte, v2 bool) (io.ReadCloser, error) {
	call := Call{
		Access: githubapp.Read, Path: "/" + string(gitwire.UploadPack), Header: rpcHeader(gitwire.UploadPack),
		Body: func() io.Reader { return bytes.NewReader(request) }, Length: int64(len(request)),
	}
	if v2 {
		call.Header.Set("Git-Protocol", "version=2")
	}
	return body(c.Do(ctx, target, call))
}

func rpcHeader(service gitwire.Service) http.Header {
	return http.Header{"Content-Type": {service.ContentType("request")}, "Accept": {service.ContentType("result")}}
}

func body(response *http.Response, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
