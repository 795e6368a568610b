package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/gitdoor/gitdoor/policy"
)

// The codes of API errors. A rewrite can also answer with a push's codes.
const (
	BadRequest       policy.Code = "bad-request"
	Invalid          policy.Code = "invalid"
	Unauthenticated  policy.Code = "unauthenticated"
	Forbidden        policy.Code = "forbidden"
	NotFound         policy.Code = "not-found"
	RepoNotFound     policy.Code = "repo-not-found"
	EmptyRepository  policy.Code = "empty-repository"
	KeyReused        policy.Code = "idempotency-key-reused"
	BranchBusy       policy.Code = "branch-busy"
	UnrewrittenRun   policy.Code = "unrewritten-run"
	Superseded       policy.Code = "superseded"
	BranchMoved      policy.Code = "branch-moved"
	BranchAbsent     policy.Code = "branch-absent"
	NothingNew       policy.Code = "nothing-new"
	AlreadyMerged    policy.Code = "already-merged"
	HeadMismatch     policy.Code = "head-mismatch"
	UpstreamRefusal  policy.Code = "upstream-refused"
	BindingConflict  policy.Code = "binding-conflict"
	BindingUnusable  policy.Code = "binding-unusable"
	CallerRefused                = policy.CallerRefused
	ShipDenied       policy.Code = "ship-denied"
	ApprovalRequired policy.Code = "approval-required"
	CursorLost       policy.Code = "cursor-lost"
	// SecretFound is also the code of a pull request call whose text holds a secret.
	SecretFound = policy.SecretFound
)

// Error is every failure of the API.
type Error struct {
	Status  int         `json:"-"`
	Code    policy.Code `json:"code"`
	Message string      `json:"message"`
	Run     RunID       `json:"run,omitempty"` // the other run, where one is in the way
}

// ErrorBody is an Error as it is sent.
type ErrorBody struct {
	Error *Error `json:"error"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Errorf returns an Error with this HTTP status and code.
func Errorf(status int, code policy.Code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalidf returns the 422 for a request that is well formed but cannot be met.
func Invalidf(format string, args ...any) *Error {
	return Errorf(http.StatusUnprocessableEntity, Invalid, format, args...)
}

// BadRequestf returns the 400 for a request that cannot be read.
func BadRequestf(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, BadRequest, format, args...)
}

// Deniedf returns the 403 for a call to GitHub's API that the door does not let through.
func Deniedf(format string, args ...any) *Error {
	return Errorf(http.StatusForbidden, APIDenied, format, args...)
}

// CodeOf returns the code of the Error or Refusal in err, and Unavailable for
// any other failure: the door could not decide.
func CodeOf(err error) policy.Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if r, ok := errors.AsType[*policy.Refusal](err); ok {
		return r.Code
	}
	return policy.Unavailable
}
