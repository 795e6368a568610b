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
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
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
	Download bool   // GitHub may answer with a redirect to storage, which is followed
}

// Response is a success. The caller closes its Body.
type Response struct {
	*http.Response
	FromStorage bool
}

// CallError says that GitHub understood a Call, and did not do it.
type CallError struct {
	Status  int
	Message string // GitHub's words, not escaped
}

func (e *CallError) Error() string {
	return fmt.Sprintf("GitHub answered %d: %.500q", e.Status, e.Message)
}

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
	getToken := func() (*mintedToken, error) { return a.tokenForCall(ctx, call.Repo, call.Access) }
	err := a.retry(ctx, getToken, func(t *mintedToken) outcome {
		out = a.attemptCall(ctx, t, call, do)
		return out
	})
	switch {
	case err == nil:
		return Response{Response: last}, nil
	case !errors.Is(err, out.err) || last == nil || last.StatusCode != out.status:
		return Response{}, err // it is not GitHub's answer to this call
	case call.Download && (out.status == http.StatusFound || out.status == http.StatusTemporaryRedirect):
		return a.download(ctx, last)
	case out.status/100 == 3:
		return Response{}, &CallError{http.StatusNotFound, "It has moved, and the door does not follow it"}
	case out.status/100 == 4 && out.status != http.StatusUnauthorized:
		return Response{}, &CallError{out.status, messageOf(err)}
	}
	return Response{}, err
}

func messageOf(err error) string {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Message
	}
	if other, ok := errors.AsType[*StatusError](err); ok {
		return other.Message
	}
	return ""
}

// attemptCall is attempt, but a 403 or 404 does not cost the wait for a new token to take effect
// if a request that any working token can make shows that it has.
func (a *App) attemptCall(ctx context.Context, t *mintedToken, call Call, do request) outcome {
	as := a.asToken(t)
	as.budget.graphQL = call.Path == GraphQLPath
	as.budget.search = strings.HasPrefix(call.Path, "search/")
	out := a.attempt(ctx, t, as, do)
	if !out.denied() || out.tokenWorks {
		return out
	}
	if probe := a.attempt(ctx, t, a.asToken(t), get(ctx, pathByID(call.Repo.ID), &struct{}{})); probe.err != nil {
		return out
	}
	return a.attempt(ctx, t, as, do)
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

	streaming := client.Client() // a copy
	streaming.Timeout = 0
	streaming.Transport = httpx.StallTransport{Base: streaming.Transport, Limit: a.options.Timeout}
	return github.NewClient(streaming).BareDo(ctx, req)
}

// download follows a redirect with no token. The address is a credential, so no error names it.
func (a *App) download(ctx context.Context, redirect *http.Response) (Response, error) {
	checkScheme := func(req *http.Request, via []*http.Request) error {
		req.Header.Del("Referer")
		if len(via) > 3 || (req.URL.Scheme != "https" && req.URL.Scheme != a.apiURL.Scheme) {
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
		return Response{}, &CallError{http.StatusBadGateway, "GitHub's storage answered " + resp.Status}
	}
	return Response{Response: resp, FromStorage: true}, nil
}

func (a *App) tokenForCall(ctx context.Context, repo policy.Repo, access Access) (*mintedToken, error) {
	s := scope{repo: repo.ID, access: access}
	return a.tokens.get(ctx, s, func(ctx context.Context) (t *mintedToken, life time.Duration, err error) {
		// Without an id the token would be good for every repository.
		if repo.ID <= 0 || access < ReadAPI {
			return nil, 0, fmt.Errorf("get a token for %q: the call has no repository or no access", repo.Name)
		}
		err = a.inInstallation(ctx, repo, func(in Installation) error {
			permissions, err := callPermissions(access, in)
			if err != nil {
				return err
			}
			options := &github.InstallationTokenOptions{RepositoryIDs: []int64{int64(repo.ID)}, Permissions: permissions}
			t, life, err = a.mint(ctx, s, in.ID, options)
			return err
		})
		return t, life, err
	})
}

// PermissionError says that the installation lacks what a write needs.
type PermissionError struct{ Permission string }

func (e *PermissionError) Error() string { return "the App lacks the permission " + e.Permission }

func callPermissions(access Access, in Installation) (*github.InstallationPermissions, error) {
	written, writes := writePermission[access]
	if writes && in.Permissions[written] != "write" {
		return nil, &PermissionError{written + ":write"}
	}
	level := func(name string) *string {
		switch {
		case name == written:
			return new("write")
		case !writes && in.Permissions[name] != "":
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
	}, nil
}

// MissingReads returns those of ReadPermissions that the installation lacks, as "checks:read".
func (in Installation) MissingReads() []string {
	missing := slices.DeleteFunc(ReadPermissions(), func(name string) bool { return in.Permissions[name] != "" })
	for i := range missing {
		missing[i] += ":read"
	}
	return missing
}

// MissingReads asks GitHub what the repository's installation lacks. It also drops
// the token of ReadAPI, so that the next one has whatever was approved meanwhile.
func (a *App) MissingReads(ctx context.Context, repo policy.Repo) ([]string, error) {
	a.tokens.forget(scope{repo: repo.ID, access: ReadAPI}, func(*mintedToken) bool { return true })
	in, err := a.Installation(ctx, repo)
	if err != nil {
		return nil, err
	}
	return in.MissingReads(), nil
}
