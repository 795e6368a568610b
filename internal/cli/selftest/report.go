package selftest

import (
	"regexp"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// Report is all that a self-test found.
type Report struct {
	StartedAt     time.Time       `json:"started_at"`
	GitVersion    string          `json:"git_version"`
	APIURL        string          `json:"api_url"`
	GitURL        string          `json:"git_url"`
	NoreplyDomain string          `json:"noreply_domain"`
	Repo          policy.RepoName `json:"repo"`
	Login         string          `json:"login"`
	Checks        []Result        `json:"checks"`
	Cleanup       []Removal       `json:"cleanup"`
	Interrupted   bool            `json:"interrupted"`
}

// Status is how a check ended.
type Status string

// The statuses.
const (
	Passed  Status = "pass"
	Failed  Status = "fail"
	Skipped Status = "skipped"
)

// Result is the outcome of one check.
type Result struct {
	Name            Name     `json:"name"`
	Assumption      string   `json:"assumption"`
	Status          Status   `json:"status"`
	Detail          string   `json:"detail"`           // what was seen, or why the check failed or was skipped
	LagMilliseconds *int64   `json:"lag_ms,omitempty"` // 0 if GitHub's first answer was right
	Output          []string `json:"output,omitempty"` // after a failure, what git printed and the door logged
}

// Fate is what became of something that the self-test made on GitHub.
type Fate string

// The fates.
const (
	Deleted Fate = "deleted"
	Closed  Fate = "closed"
	Left    Fate = "left" // it is still there, or may be
)

// Removal is the cleanup of one branch or pull request.
type Removal struct {
	What   string `json:"what"`
	Fate   Fate   `json:"status"`
	Reason string `json:"reason,omitempty"` // why it was left
}

// Count returns how many checks ended with this status.
func (r Report) Count(status Status) int {
	count := 0
	for _, result := range r.Checks {
		if result.Status == status {
			count++
		}
	}
	return count
}

// LeftAnything reports whether something remains for the user to remove.
func (r Report) LeftAnything() bool {
	return slices.ContainsFunc(r.Cleanup, func(removal Removal) bool { return removal.Fate == Left })
}

// secrets matches each kind of credential that a self-test handles. Reports quote
// servers, and a server or a proxy on the way may echo a request.
var secrets = regexp.MustCompile(`(?:` +
	`ghs_|gdr_|gdk_|` + // an installation token, a run's token, an API key
	`eyJ|` + // the App's JWT
	`eC1hY2Nlc3MtdG9rZW4|Z2l0ZG9vcj|` + // Basic credentials of "x-access-token" and "gitdoor"
	`RemoteAuth ` + // for LFS's verify call
	`)[\w.+/=-]+`)

// urlQuery matches a URL's query, which holds the signature of an address in LFS storage.
var urlQuery = regexp.MustCompile(`(https?://[^\s"?]+\?)[^\s"]+`)

func redact(text string) string {
	return urlQuery.ReplaceAllString(secrets.ReplaceAllString(text, "[redacted]"), "$1[redacted]")
}

func (r Result) redacted() Result {
	r.Detail = redact(r.Detail)
	for i, line := range r.Output {
		r.Output[i] = redact(line)
	}
	return r
}
