package allowance

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	defaultPause = time.Minute // GitHub's advice for when it names no time
	maxPause     = time.Hour   // GitHub's longest window
)

// kind is the calls that one pause covers.
type kind struct {
	resource Resource
	reader   Spender // empty for every call of the resource
}

var allWrites = kind{}

func wholeOf(resource Resource) kind { return kind{resource: resource} }

// kind returns the pause that holds a read up. A write has allWrites in its place.
func (c call) kind() kind {
	if c.writes {
		return wholeOf(c.resource)
	}
	return kind{c.resource, c.spender}
}

// report is what an answer says about the allowance. Its zero value is for a call that got no answer.
type report struct {
	result result

	limit      int // zero if the answer does not say
	remaining  int
	untilReset time.Duration
	resetText  string

	pause  time.Duration
	pauses []kind
}

// readReport closes the response's body if it fails.
func readReport(c call, response *http.Response) (report, error) {
	header := response.Header
	heard := readHour(header)
	if response.StatusCode == http.StatusNotModified {
		heard.result = unchanged
		return heard, nil
	}
	seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32)
	hasRetryAfter := err == nil
	isSpent := header.Get("X-Ratelimit-Remaining") == "0"

	isRejected := false
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		isRejected = true
	case response.StatusCode == http.StatusForbidden:
		words, err := readWords(response)
		if err != nil {
			return heard, err
		}
		isRejected = isSpent || hasRetryAfter || words.nameSecondaryLimit()
	case c.resource == GraphQL:
		words, err := readWords(response)
		if err != nil {
			return heard, err
		}
		isRejected = words.nameGraphQLLimit()
		isSpent = isSpent || !hasRetryAfter
	}
	if !isRejected {
		return heard, nil
	}

	heard.result = limited
	heard.pauses = pausedBy(c, isSpent)
	heard.pause = defaultPause
	switch {
	case hasRetryAfter:
		heard.pause = time.Duration(seconds) * time.Second
	case isSpent && heard.remaining == 0 && heard.resetText != "":
		heard.pause = heard.untilReset
	}
	heard.pause = min(max(heard.pause, time.Second), maxPause)
	return heard, nil
}

// pausedBy returns what must wait once a call is rejected. A read's pause spares the spenders that
// come before its own: if GitHub means them too, it will tell them.
func pausedBy(c call, isSpent bool) []kind {
	switch {
	case isSpent:
		return []kind{wholeOf(c.resource)}
	case c.writes:
		return []kind{allWrites}
	case c.spender == Git:
		return []kind{{c.resource, Git}, {c.resource, Bot}, {c.resource, GH}}
	case c.spender == Bot:
		return []kind{{c.resource, Bot}, {c.resource, GH}}
	}
	return []kind{{c.resource, GH}}
}

func readHour(header http.Header) report {
	reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	if err != nil {
		return report{}
	}
	remaining, err := strconv.Atoi(header.Get("X-Ratelimit-Remaining"))
	if err != nil {
		return report{}
	}
	githubsNow, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		githubsNow = time.Now()
	}
	limit, _ := strconv.Atoi(header.Get("X-Ratelimit-Limit"))
	return report{
		limit:      max(limit, 0),
		remaining:  remaining,
		untilReset: max(time.Unix(reset, 0).Sub(githubsNow), time.Second),
		resetText:  header.Get("X-Ratelimit-Reset"),
	}
}

// words are where GitHub names a limit of which the headers say nothing.
type words struct {
	Message       string
	Documentation string `json:"documentation_url"`
	Errors        []struct{ Type string }
}

func readWords(response *http.Response) (words, error) {
	const maxBytes = 4 << 10
	start, _, err := peek(response, maxBytes)
	var w words
	_ = json.Unmarshal(start, &w) // anything else names no limit
	return w, err
}

func (w words) nameSecondaryLimit() bool {
	return strings.Contains(w.Message, "secondary rate limit") ||
		strings.HasSuffix(w.Documentation, "secondary-rate-limits") ||
		strings.HasSuffix(w.Documentation, "#abuse-rate-limits")
}

// nameGraphQLLimit is for the rejection that comes in a 200.
func (w words) nameGraphQLLimit() bool {
	return len(w.Errors) > 0 && strings.HasPrefix(w.Errors[0].Type, "RATE_LIMIT")
}

// peek returns the start of a body, and leaves all of it to be read. It closes the body if it fails.
func peek(response *http.Response, maxBytes int64) (start []byte, isWhole bool, err error) {
	body := response.Body
	start, err = io.ReadAll(io.LimitReader(body, maxBytes+1))
	if err != nil {
		body.Close()
		return nil, false, err
	}
	response.Body = readCloser{io.MultiReader(bytes.NewReader(start), body), body}
	return start, int64(len(start)) <= maxBytes, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
