package githubapp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/policy"
)

// The kinds of access of a Call. None can write contents, so none can make a commit or move a ref.
const (
	ReadAPI      Access = metadata + 1 + iota // reads those of ReadPermissions that the installation has
	WriteIssues                               // issues:write
	WritePulls                                // pull_requests:write
	WriteActions                              // actions:write
)

var writePermission = map[Access]string{WriteIssues: "issues", WritePulls: "pull_requests", WriteActions: "actions"}

// ReadPermissions lists what the App needs to serve every read of gh.
func ReadPermissions() []string {
	return []string{"actions", "checks", "contents", "issues", "pull_requests", "statuses"}
}

// GraphQLPath is the Path of a Call to the GraphQL API.
const GraphQLPath = "graphql"

// Call is a request that the caller has put together, and whose answer it reads itself.
type Call struct {
	Repo     policy.Repo // the one repository that the token is for
	Access   Access
	Method   string
	Path     string // escaped, with its query, below the API's root
	Header   http.Header
	Body     []byte // JSON
	Points   int    // what a GraphQL query costs; zero is one
	Download bool   // GitHub may answer with a redirect to storage, which is followed
}

func (c Call) resource() allowance.Resource {
	switch {
	case c.Path == GraphQLPath:
		return allowance.GraphQL
	case strings.HasPrefix(c.Path, "search/"):
		return allowance.Search
	}
	return allowance.REST
}

// Response is a success. The caller closes its Body.
type Response struct {
	*http.Response
	FromStorage bool
}

// CallError says that GitHub understood a Call, and did not do it. Unlike the failure
// to get a token for the call, it may be shown to whoever made the call.
type CallError struct{ StatusError }

// UnsentError says that a Call failed before GitHub could act on it, for want of a token or of a turn.
type UnsentError struct{ Cause error }

func (e *UnsentError) Error() string { return e.Cause.Error() }

func (e *UnsentError) Unwrap() error { return e.Cause }

func callError(status int, message string) error { return &CallError{StatusError{status, message}} }

// Send makes a call with a token that is narrowed to its repository and its access.
// A transfer may take any time, as long as it does not stall.
func (a *App) Send(ctx context.Context, call Call) (Response, error) {
	var last *http.Response
	do := func(client *github.Client) (*github.Response, error) {
		resp, err := a.sendOnce(ctx, client, call)
		if resp != nil {
			last = resp.Response
		}
		return resp, err
	}
	var out outcome
	getToken := func() (*mintedToken, error) {
		t, err := a.tokenForCall(ctx, call.Repo, call.Access)
		if err != nil {
			return nil, &UnsentError{err} // any earlier try was denied
		}
		return t, nil
	}
	err := a.retry(ctx, getToken, func(t *mintedToken) outcome {
		as := a.asToken(t)
		as.streams = true
		as.route.Resource = call.resource()
		as.route.Points = call.Points
		out = a.attemptAndProbe(ctx, t, as, do, pathByID(call.Repo.ID))
		if out.status == http.StatusForbidden && call.Access == ReadAPI && a.isOutdated(ctx, t, call.Repo) {
			a.drop(t)
			return outcome{err: errOutdated}
		}
		return out
	})
	if err == nil {
		return Response{Response: last}, nil
	}
	answer, isAnswer := errors.AsType[*StatusError](err)
	isToThisCall := errors.Is(err, out.err) && last != nil && last.StatusCode == out.status
	leadsToStorage := out.status == http.StatusFound || out.status == http.StatusTemporaryRedirect
	switch {
	case allowance.HeldBack(err):
		return Response{}, &UnsentError{err}
	case !isAnswer || !isToThisCall:
		return Response{}, err
	case call.Download && leadsToStorage:
		return a.download(ctx, last)
	case out.status/100 == 3:
		return Response{}, callError(http.StatusNotFound, "It has moved, and the door does not follow it")
	case out.status/100 == 4 && out.status != http.StatusUnauthorized:
		return Response{}, &CallError{*answer}
	}
	return Response{}, err
}

func (a *App) sendOnce(ctx context.Context, client *github.Client, call Call) (*github.Response, error) {
	address := a.apiURL.String() + call.Path
	if call.Path == GraphQLPath {
		address = strings.TrimSuffix(a.apiURL.String(), "v3/") + GraphQLPath
	}
	req, err := http.NewRequestWithContext(ctx, call.Method, address, bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/vnd.github+json")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", client.UserAgent)
	maps.Copy(req.Header, call.Header)
	return client.BareDo(ctx, req)
}

// download follows a redirect with no token. The address is a credential, so no error names it.
func (a *App) download(ctx context.Context, redirect *http.Response) (Response, error) {
	checkScheme := func(req *http.Request, via []*http.Request) error {
		req.Header.Del("Referer")
		isSafe := req.URL.Scheme == "https" || req.URL.Scheme == a.apiURL.Scheme
		if len(via) > 3 || !isSafe {
			return errors.New("GitHub's redirect leads to no safe address")
		}
		return nil
	}
	address, err := redirect.Location()
	if err != nil {
		return Response{}, errors.New("GitHub's redirect holds no address")
	}
	req := (&http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}).WithContext(ctx)
	if err := checkScheme(req, nil); err != nil {
		return Response{}, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	client := http.Client{
		Transport:     httpx.StallTransport{Base: a.transport, Limit: a.options.Timeout},
		CheckRedirect: checkScheme,
	}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = "GitHub's storage"
	}
	if err != nil {
		return Response{}, err
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return Response{}, callError(http.StatusBadGateway, "GitHub's storage answered "+resp.Status)
	}
	return Response{Response: resp, FromStorage: true}, nil
}

func (a *App) tokenForCall(ctx context.Context, repo policy.Repo, access Access) (*mintedToken, error) {
	if access < ReadAPI {
		return nil, fmt.Errorf("get a token for %q: a call may not have that access", repo.Name)
	}
	return a.tokenIn(ctx, repo, scope{repo: repo.ID, access: access}, callPermissions)
}

// PermissionError says that the installation lacks what a write needs.
type PermissionError struct{ Permission string }

func (e *PermissionError) Error() string { return "the App lacks the permission " + e.Permission }

func callPermissions(s scope, in Installation) (*github.InstallationPermissions, error) {
	written, writes := writePermission[s.access]
	if writes && in.Permissions[written] != "write" {
		return nil, &PermissionError{written + ":write"}
	}
	level := func(name string) *string {
		switch {
		case name == written:
			return new("write")
		case in.Permissions[name] == "":
		case !writes, name == "members" && s.access == WritePulls: // which a team as a reviewer takes
			return new("read")
		}
		return nil
	}
	return &github.InstallationPermissions{
		Metadata:     new("read"),
		Actions:      level("actions"),
		Checks:       level("checks"),
		Contents:     level("contents"),
		Issues:       level("issues"),
		PullRequests: level("pull_requests"),
		Statuses:     level("statuses"),
		// No command of gh needs these. They serve a few paths, if the App has them.
		Administration:      level("administration"),
		Members:             level("members"),
		SecurityEvents:      level("security_events"),
		VulnerabilityAlerts: level("vulnerability_alerts"),
	}, nil
}

// isOutdated reports whether the installation's permissions have changed since the token was minted.
func (a *App) isOutdated(ctx context.Context, t *mintedToken, repo policy.Repo) bool {
	in, err := a.Installation(ctx, repo)
	return err == nil && !maps.Equal(t.approved, in.Permissions)
}

// MissingReads returns those of ReadPermissions that the installation lacks, as "checks:read".
func (in Installation) MissingReads() []string {
	missing := slices.DeleteFunc(ReadPermissions(), func(name string) bool { return in.Permissions[name] != "" })
	for i := range missing {
		missing[i] += ":read"
	}
	return missing
}

// MissingReads asks GitHub what the repository's installation lacks. If more has been approved since the
// token of ReadAPI was minted, it drops that. It keeps any other, since a new token makes every answer count again.
func (a *App) MissingReads(ctx context.Context, repo policy.Repo) ([]string, error) {
	in, err := a.Installation(ctx, repo)
	if err != nil {
		return nil, err
	}
	isOutdated := func(t *mintedToken) bool { return t == nil || !maps.Equal(t.approved, in.Permissions) }
	a.tokens.forget(scope{repo: repo.ID, access: ReadAPI}, isOutdated)
	return in.MissingReads(), nil
}
