package explain

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// ToSandbox returns any error as an HTTP answer for a sandbox. git shows the text
// of a 403, while on a 401 it only asks for a password; so a run that has ended gets 403.
func ToSandbox(err error) *api.Error {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem
	}
	refusal := Push(err)
	status := http.StatusForbidden
	switch refusal.Code {
	case policy.Unavailable:
		status = http.StatusServiceUnavailable
	case policy.MalformedPack:
		status = http.StatusBadRequest
	case policy.LimitExceeded:
		status = http.StatusRequestEntityTooLarge
	}
	return api.Errorf(status, refusal.Code, "%s", refusal.Sentence())
}

// ToAdmin returns any error as the admin API shows it. Whoever holds an API key
// may see a failure's own text.
func ToAdmin(err error) *api.Error {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem
	}
	if refusal := Refusal(err); refusal != nil {
		return api.Errorf(http.StatusConflict, refusal.Code, "%s", refusal.Sentence())
	}
	if refused, ok := githubapp.AsRefusal(err); ok {
		message := policy.Escape(refused.Message)
		return api.Errorf(http.StatusConflict, api.UpstreamRefusal, "GitHub refused the App: %s", message)
	}
	if errors.Is(err, githubapp.ErrNotFound) {
		return api.Errorf(http.StatusNotFound, api.RepoNotFound, "%s", policy.Escape(err.Error()))
	}
	return api.Errorf(http.StatusServiceUnavailable, policy.Unavailable, "%s; try again", policy.Escape(err.Error()))
}

// RetryAfter returns in how many whole seconds a share or GitHub's limit will have room, or 0 for any other error.
func RetryAfter(err error) time.Duration {
	if past, ok := errors.AsType[*quota.Error](err); ok {
		return past.RetryAfter
	}
	if limited, ok := errors.AsType[*allowance.LimitError](err); ok {
		return max(time.Until(limited.Until), 0).Truncate(time.Second) + time.Second
	}
	return 0
}

// SetRetryAfter tells a client when to try again, if the error says.
func SetRetryAfter(header http.Header, err error) {
	if wait := RetryAfter(err); wait > 0 {
		header.Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
}
