package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/policy"
)

// ErrLockLost is the cause with which a held lock's context is cancelled when
// the database can no longer vouch for the lock.
var ErrLockLost = errors.New("lost the branch's lock with the connection to the database")

type lockName struct {
	repo   policy.RepoID
	branch policy.Branch
}

// Lock waits until nobody else, on any door, holds the branch. Callers on one
// door are served in order. held ends with ctx, at unlock, or when the lock is
// lost; the lock itself is kept until unlock, which may be called twice.
func (s *Store) Lock(ctx context.Context, repo policy.RepoID, branch policy.Branch) (held context.Context, unlock func(), err error) {
	name := lockName{repo, branch}
	leave, err := s.queues.enter(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	held, cancel := context.WithCancelCause(ctx)
	release := func() {}
	if s.advisory != nil {
		if release, err = s.advisory.lock(ctx, name, func() { cancel(ErrLockLost) }); err != nil {
			cancel(err)
			leave()
			return nil, nil, err
		}
	}
	return held, sync.OnceFunc(func() {
		cancel(nil)
		release()
		leave()
	}), nil
}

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

// queues orders this door's callers. A queue exists only while someone is in it.
type queues struct {
	mu     sync.Mutex
	byName map[lockName]*queue
}

type queue struct {
	front   *semaphore.Weighted
	members int
}

func (qs *queues) enter(ctx context.Context, name lockName) (leave func(), err error) {
	q := qs.count(name, +1)
	if err := q.front.Acquire(ctx, 1); err != nil {
		qs.count(name, -1)
		return nil, err
	}
	return func() {
		q.front.Release(1)
		qs.count(name, -1)
	}, nil
}

func (qs *queues) count(name lockName, change int) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byName[name]
	if q == nil {
		q = &queue{front: semaphore.NewWeighted(1)}
		qs.byName[name] = q
	}
	if q.members += change; q.members == 0 {
		delete(qs.byName, name)
	}
	return q
}
