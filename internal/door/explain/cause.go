package explain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"syscall"

	"github.com/gitdoor/gitdoor/internal/door/httpx"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Failure returns the door's failure to decide as a refusal that a retry may get past.
func Failure(err error) *policy.Refusal {
	refusal := Unavailable(cause(err))
	_, limited := errors.AsType[*allowance.LimitError](err)
	if limited || upstream.IsThrottled(err) || errors.Is(err, repos.ErrThrottled) {
		refusal.Hints = []string{"try again when GitHub's limit has passed"}
	}
	return refusal
}

// cause says why the door could not decide, in words that a sandbox may see.
func cause(err error) string {
	if status, ok := errors.AsType[*upstream.StatusError](err); ok {
		return status.Error()
	}
	if limited, ok := errors.AsType[*allowance.LimitError](err); ok {
		return limited.Error()
	}
	if clock, ok := errors.AsType[*githubapp.ClockError](err); ok {
		return clock.Error()
	}
	if refused, ok := githubapp.AsRefusal(err); ok {
		return "GitHub refused the App: " + policy.Escape(refused.Message)
	}
	if failed, ok := errors.AsType[*githubapp.StatusError](err); ok && !errors.Is(err, githubapp.ErrNotFound) {
		// Its message is left out: a proxy on the way may have written it.
		return fmt.Sprintf("GitHub's API answered %d %s", failed.Status, http.StatusText(failed.Status))
	}
	for _, known := range []error{store.ErrBusy, store.ErrLockLost, repos.ErrThrottled} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, context.Canceled): // whatever the door was waiting for is not to blame
		return "a connection broke off"
	case sqldb.IsFailure(err):
		return "the door's database is not answering, or is full"
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG):
		return "the door's disk is full"
	case errors.Is(err, packfile.ErrCorrupt) || errors.Is(err, packfile.ErrNotFound):
		return "the door's mirror was damaged, and is being fetched again"
	case errors.Is(err, githubapp.ErrNotFound):
		return "the App can no longer see the repository"
	case errors.Is(err, httpx.ErrStalled):
		return "upstream stalled: " + httpx.ErrStalled.Error()
	case unreachable:
		return "the door could not reach upstream"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "the upload stalled: " + httpx.ErrStalled.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return "it took longer than limits.request_timeout"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "a connection broke off"
	case errors.Is(err, githubapp.ErrBadAnswer): // after the reasons why an answer may be cut short
		return githubapp.ErrBadAnswer.Error()
	case errors.Is(err, gitwire.ErrProtocol): // a sandbox's own has become a refusal: see BadRequest
		return "upstream's answer is not git's protocol"
	case errors.Is(err, mirror.ErrGone):
		return mirror.ErrGone.Error()
	case errors.Is(err, mirror.ErrFetch):
		return mirror.ErrFetch.Error()
	}
	return "the door could not decide, and its log says why"
}
