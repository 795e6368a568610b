package githubapp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
)

// ErrNotFound says that a repository, user or installation is not there, or
// that the App cannot see it. GitHub does not tell which.
var ErrNotFound = errors.New("not found on GitHub, or not visible to the App")

// ErrBadAnswer says that a call succeeded with something other than what the API
// answers, such as the sign-in page of a proxy on the way.
var ErrBadAnswer = errors.New("GitHub gave an answer that the door cannot use")

// StatusError is an answer of GitHub's that is not a success.
type StatusError struct {
	Status  int
	Message string // GitHub's words, or those of a proxy on the way; not escaped
}

func (e *StatusError) Error() string {
	if e.isRefusal() {
		return fmt.Sprintf("GitHub refused (%d): %.500q", e.Status, e.Message)
	}
	return fmt.Sprintf("GitHub answered %d: %.500q", e.Status, e.Message)
}

func (e *StatusError) isRefusal() bool {
	return e.Status == http.StatusForbidden || e.Status == http.StatusUnprocessableEntity
}

// AsRefusal finds in err GitHub's refusal (403 or 422) of a request that it understood.
func AsRefusal(err error) (*StatusError, bool) {
	answer, ok := errors.AsType[*StatusError](err)
	return answer, ok && answer.isRefusal()
}

// Is makes a 404 an ErrNotFound.
func (e *StatusError) Is(target error) bool {
	return target == ErrNotFound && e.Status == http.StatusNotFound
}

// IsOutage reports whether GitHub has given no answer to a call: it is limited, failing or out of reach.
func IsOutage(err error) bool {
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || allowance.HeldBack(err) || statusOf(err) >= http.StatusInternalServerError
}

// statusOf returns the HTTP status behind an error of call, or 0.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*StatusError](err); ok {
		return answer.Status
	}
	return 0
}

// request makes one call of the API. It may be run again.
type request func(*github.Client) (*github.Response, error)

// caller is who a request is made as.
type caller struct {
	transport http.RoundTripper
	route     allowance.Route
	streams   bool // its transfers may take any time, as long as they do not stall
	follow    bool // redirects that stay on the API's host
}

func (a *App) asApp() caller {
	return caller{transport: a.signed, route: allowance.Route{Resource: allowance.App}, follow: true}
}

// asToken returns a caller that uses the token. A repository's token follows no
// redirect: the retry loop looks the new name up by id instead, because a query
// such as head=OWNER:BRANCH has to change with the name.
func (a *App) asToken(t *mintedToken) caller {
	return caller{
		transport: bearer{a.guarded, t.token},
		route:     allowance.Route{Installation: t.installation, Resource: allowance.REST, Scope: fmt.Sprint(t.scope)},
		follow:    t.scope.repo == 0,
	}
}

type bearer struct {
	next  http.RoundTripper
	token Token
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+*b.token.secret)
	return b.next.RoundTrip(req)
}

// call runs a request, which may first wait for its turn in the allowance.
func (a *App) call(as caller, do request) error {
	resp, err := do(a.client(as))
	if limited, ok := errors.AsType[*allowance.LimitError](err); ok {
		return limited
	}
	if resp == nil {
		return err
	}
	if err := clockError(resp.Response); err != nil && as.route.Resource == allowance.App {
		return err
	}
	return sanitize(resp, err)
}

// timed is a transport with a time limit for each request, from its start to the end of its answer.
type timed struct {
	next  http.RoundTripper
	limit time.Duration
}

func (t timed) RoundTrip(req *http.Request) (*http.Response, error) {
	client := http.Client{
		Transport:     t.next,
		Timeout:       t.limit,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	return resp, errors.Unwrap(err) // the caller's own client names the address
}

// client is made for each request, because a go-github client keeps a rate
// limit of its own that knows neither 429 nor several installations.
func (a *App) client(as caller) *github.Client {
	var transport http.RoundTripper = timed{as.transport, a.options.Timeout}
	if as.streams {
		transport = httpx.StallTransport{Base: as.transport, Limit: a.options.Timeout}
	}
	client := github.NewClient(&http.Client{
		Transport: a.options.Allowance.Transport(as.route, transport),
		// The transports sign every hop, and a 301 would turn a write into a read that "succeeds".
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if !as.follow || len(via) > 3 || next.Method != via[0].Method ||
				next.URL.Scheme != a.apiURL.Scheme || next.URL.Host != a.apiURL.Host {
				return http.ErrUseLastResponse
			}
			return nil
		},
	})
	client.BaseURL = a.apiURL
	client.UserAgent = "gitdoor"
	return client
}

// sanitize replaces go-github's error, which holds the request and so its credential.
func sanitize(resp *github.Response, err error) error {
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	if notJSON || otherJSON {
		return fmt.Errorf("%w: %w", ErrBadAnswer, err)
	}
	failure, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return err
	}
	message := cmp.Or(failure.Message, http.StatusText(resp.StatusCode))
	for _, detail := range failure.Errors {
		message += ": " + cmp.Or(detail.Message, detail.Field+" is "+detail.Code)
	}
	// A proxy on the way may echo the request's headers.
	if _, secret, _ := strings.Cut(resp.Request.Header.Get("Authorization"), " "); secret != "" {
		message = strings.ReplaceAll(message, secret, redacted)
	}
	return &StatusError{resp.StatusCode, message}
}
