package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gitdoor/gitdoor/policy"
)

// ErrLockLost is the cause with which a held lock's context is cancelled when
// the database can no longer vouch for the lock.
var ErrLockLost = errors.New("lost the branch's lock with the connection to the database")

// ErrBusy is returned by LockWithin when the wait for a branch's lock runs out.
var ErrBusy = errors.New("another push or rewrite of the branch is still under way")

type branchKey struct {
	repo   policy.RepoID
	branch policy.Branch
}

// Lock waits until nobody else, on any door, holds the branch. Callers on one
// door are served in order. held ends with ctx, at unlock, or when the lock is
// lost; the lock itself is kept until unlock, which may be called twice.
func (s *Store) Lock(
	ctx context.Context, repo policy.RepoID, branch policy.Branch,
) (held context.Context, unlock func(), err error) {
	return s.lock(ctx, ctx, branchKey{repo, branch})
}

// lock is Lock with a context of its own for the wait.
func (s *Store) lock(ctx, waiting context.Context, key branchKey) (held context.Context, unlock func(), err error) {
	unlockThisDoor, err := s.branchQueues.lock(waiting, key)
	if err != nil {
		return nil, nil, err
	}
	held, cancel := context.WithCancelCause(ctx)
	unlockAllDoors := func() {}
	if s.advisory != nil {
		unlockAllDoors, err = s.advisory.lock(waiting, key, func() { cancel(ErrLockLost) })
		if err != nil {
			cancel(err)
			unlockThisDoor()
			return nil, nil, err
		}
	}
	return held, sync.OnceFunc(func() {
		cancel(nil)
		unlockAllDoors()
		unlockThisDoor()
	}), nil
}

// LockWithin is Lock with a limit on the wait. Holding the lock has no limit.
func (s *Store) LockWithin(
	ctx context.Context, wait time.Duration, repo policy.RepoID, branch policy.Branch,
) (held context.Context, unlock func(), err error) {
	waiting, cancel := context.WithTimeoutCause(ctx, wait, ErrBusy)
	defer cancel()
	held, unlock, err = s.lock(ctx, waiting, branchKey{repo, branch})
	if err != nil && errors.Is(context.Cause(waiting), ErrBusy) {
		return nil, nil, ErrBusy
	}
	return held, unlock, err
}

// LockAllWithin is LockWithin for several branches, with one limit on the whole wait. It
// takes them in order of name, so that two callers never wait for each other.
func (s *Store) LockAllWithin(
	ctx context.Context, wait time.Duration, repo policy.RepoID, branches []policy.Branch,
) (held context.Context, unlock func(), err error) {
	deadline := time.Now().Add(wait)
	var unlocks []func()
	unlockAll := func() {
		for _, unlock := range slices.Backward(unlocks) {
			unlock()
		}
	}
	held = ctx
	for _, branch := range slices.Compact(slices.Sorted(slices.Values(branches))) {
		held, unlock, err = s.LockWithin(held, time.Until(deadline), repo, branch)
		if err != nil {
			unlockAll()
			return nil, nil, err
		}
		unlocks = append(unlocks, unlock)
	}
	return held, unlockAll, nil
}

// branchQueues orders this door's callers. A branch has a queue only while
// someone holds its lock or waits for it.
type branchQueues struct {
	mu       sync.Mutex
	byBranch map[branchKey]*branchQueue
}

type branchQueue struct {
	lock    *semaphore.Weighted // serves its waiters in order
	members int
}

func (qs *branchQueues) lock(ctx context.Context, key branchKey) (unlock func(), err error) {
	queue := qs.join(key)
	if err := queue.lock.Acquire(ctx, 1); err != nil {
		qs.leave(key)
		return nil, err
	}
	return func() {
		queue.lock.Release(1)
		qs.leave(key)
	}, nil
}

func (qs *branchQueues) join(key branchKey) *branchQueue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	queue := qs.byBranch[key]
	if queue == nil {
		queue = &branchQueue{lock: semaphore.NewWeighted(1)}
		qs.byBranch[key] = queue
	}
	queue.members++
	return queue
}

func (qs *branchQueues) leave(key branchKey) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	queue := qs.byBranch[key]
	queue.members--
	if queue.members == 0 {
		delete(qs.byBranch, key)
	}
}
