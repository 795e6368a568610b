// Package explain is the one place where an error becomes a message for a user.
//
// An error is either a decision ([Refusal] returns it) or the door's failure to
// decide. The text of a failure can name hosts and paths, so a sandbox gets
// only its cause ([Failure]), and the caller logs the rest.
package explain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Refusal returns the refusal that err amounts to, or nil if it amounts to none.
func Refusal(err error) *policy.Refusal {
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		return refusal
	}
	if past, ok := errors.AsType[*quota.Error](err); ok {
		hint := "try again when other requests have ended, and make fewer at once"
		if past.RetryAfter > 0 {
			hint = "try again in " + past.RetryAfter.String()
		}
		return &policy.Refusal{Code: policy.Unavailable, Reason: past.Reason, Hints: []string{hint}}
	}
	if limit, ok := errors.AsType[*packfile.LimitError](err); ok {
		return &policy.Refusal{
			Code:   policy.LimitExceeded,
			Reason: fmt.Sprintf("this is past the door's limits.%s of %d", limit.Limit, limit.Max),
			Hints:  []string{"push less at once, or keep large files out of git; only the door's operator can raise the limit"},
		}
	}
	if missing, ok := errors.AsType[*packfile.MissingBaseError](err); ok {
		return missingObject(missing.ID)
	}
	if missing, ok := errors.AsType[*history.MissingError](err); ok {
		return missingObject(missing.ID)
	}
	if errors.Is(err, packfile.ErrMalformed) {
		return &policy.Refusal{
			Code:   policy.MalformedPack,
			Reason: policy.Escape(err.Error()),
			Hints:  []string{"check the clone with `git fsck`, then push with stock git"},
		}
	}
	return nil
}

func missingObject(id oid.ID) *policy.Refusal {
	return &policy.Refusal{
		Code:   policy.MissingObject,
		Reason: fmt.Sprintf("the push needs %s, which is neither in its pack nor upstream", id),
		Hints: []string{
			"send a whole pack: `git fetch --prune origin && git push --no-thin`",
			"in a shallow clone, first run `git fetch --unshallow`",
		},
	}
}

// AsRefusal returns err as the refusal that it amounts to, or else unchanged.
func AsRefusal(err error) error {
	if refusal := Refusal(err); refusal != nil {
		return refusal
	}
	return err
}

// IsFailure reports whether err is the door's failure to decide, which belongs in its log.
func IsFailure(err error) bool {
	_, isAPIError := errors.AsType[*api.Error](err)
	return err != nil && !isAPIError && Refusal(err) == nil
}

// Interrupted returns the refusal with which ctx was cut, if it was, in place of whatever
// error the work then ran into. Otherwise it returns err.
func Interrupted(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*policy.Refusal](context.Cause(ctx)); ok && err != nil {
		return refusal
	}
	return err
}

// Unavailable returns a refusal that a retry may get past.
func Unavailable(reason string) *policy.Refusal {
	return &policy.Refusal{Code: policy.Unavailable, Reason: reason, Hints: []string{"try again in a moment"}}
}

// Push returns any error as the refusal of a push.
func Push(err error) *policy.Refusal {
	if refusal := Refusal(err); refusal != nil {
		return refusal
	}
	problem, ok := errors.AsType[*api.Error](err)
	if !ok {
		return Failure(err)
	}
	refusal := &policy.Refusal{Code: problem.Code, Reason: problem.Message}
	switch {
	case problem.Code == policy.Unavailable:
		return Unavailable(problem.Message)
	case problem.Code == policy.CallerRefused:
		refusal.Hints = []string{"stop, and tell whoever asked for this work; no change to the commits helps"}
	case !slices.Contains(policy.PushCodes(), problem.Code): // the repository is not the run's, or is gone
		refusal.Code = policy.RefNotAllowed
		refusal.Hints = []string{"`gitdoor-sandbox status` shows what this run may push"}
	}
	return refusal
}

// BadRequest returns an error in reading a request as a refusal. A timeout is
// not the request's fault, and is returned unchanged.
func BadRequest(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	reason := policy.Escape(err.Error())
	if !errors.Is(err, gitwire.ErrProtocol) {
		reason = "the request is cut short or damaged: " + reason
	}
	return &policy.Refusal{Code: policy.MalformedPack, Reason: reason, Hints: []string{"use stock git, without --signed"}}
}
