package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"syscall"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/httpx"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

var errStore = errors.New("the door's database is not answering, or is full")

// storeFailure marks an error of the store as such, and leaves a decision as it is.
func storeFailure(err error) error {
	if err == nil || api.CodeOf(err) != policy.Unavailable || errors.Is(err, store.ErrBusy) {
		return err
	}
	return fmt.Errorf("%w: %w", errStore, err)
}

// cause says why the door could not decide. An error's own text can name hosts
// and paths, so it goes to the log, and a sandbox gets these words.
func cause(err error) string {
	if e, ok := errors.AsType[*upstream.StatusError](err); ok {
		return e.Error()
	} else if e, ok := errors.AsType[*githubapp.RateLimitError](err); ok {
		return e.Error()
	} else if e, ok := errors.AsType[*githubapp.RefusedError](err); ok {
		return "GitHub refused the App: " + policy.Escape(e.Message)
	}
	_, unreachable := errors.AsType[*url.Error](err)
	for _, known := range []error{errStore, store.ErrBusy, store.ErrLockLost, repos.ErrAskedTooOften} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	switch {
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
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled):
		return "a connection broke off"
	}
	return "the door could not decide, and its log says why"
}

func unavailable(reason string) *policy.Refusal {
	return &policy.Refusal{Code: policy.Unavailable, Reason: reason, Hints: []string{"try again in a moment"}}
}

// refusal returns any error as a push's refusal.
func (p *Proxy) refusal(r *http.Request, err error) *policy.Refusal {
	problem, isProblem := errors.AsType[*api.Error](err)
	switch refusal := judge.Refusal(err); {
	case refusal != nil:
		return refusal
	case isProblem:
		return &policy.Refusal{Code: policy.RefNotAllowed, Reason: problem.Message}
	}
	if r.Context().Err() == nil {
		p.log.Error("could not decide", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	return unavailable(cause(err))
}

// badRequest returns a fault in what the client sent as its refusal, and any other error as it is.
func badRequest(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	reason := policy.Escape(err.Error())
	if !errors.Is(err, gitwire.ErrProtocol) {
		reason = "the request is cut short or damaged: " + reason
	}
	return &policy.Refusal{Code: policy.MalformedPack, Reason: reason, Hints: []string{"use stock git, without --signed"}}
}

// problem returns any error as an HTTP answer. git shows the text of a 403,
// while on a 401 it only asks for a password; so a run that has ended gets 403.
func (p *Proxy) problem(w http.ResponseWriter, r *http.Request, err error) *api.Error {
	problem, ok := errors.AsType[*api.Error](err)
	if !ok {
		refusal := p.refusal(r, err)
		problem = api.Errorf(http.StatusForbidden, refusal.Code, "%s", refusal.Sentence())
		switch refusal.Code {
		case policy.Unavailable:
			problem.Status = http.StatusServiceUnavailable
		case policy.MalformedPack:
			problem.Status = http.StatusBadRequest
		case policy.LimitExceeded:
			problem.Status = http.StatusRequestEntityTooLarge
		}
	}
	if problem.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="gitdoor"`)
	}
	return problem
}
