package store

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// ErrBusy says that a branch's lock was not to be had in time.
var ErrBusy = errors.New("another push or rewrite of the branch is still under way")

// LockWithin is Lock with a bound on the wait alone.
func (s *Store) LockWithin(ctx context.Context, wait time.Duration, repo policy.RepoID, branch policy.Branch) (held context.Context, unlock func(), err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(wait, func() { cancel(ErrBusy) })
	held, release, err := s.Lock(ctx, repo, branch)
	if !timer.Stop() {
		if err == nil {
			release()
		}
		err = ErrBusy
	}
	if err != nil {
		cancel(err)
		return nil, nil, err
	}
	return held, func() {
		release()
		cancel(nil)
	}, nil
}
