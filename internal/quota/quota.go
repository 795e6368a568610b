// Package quota keeps one run from using up what the others need. Start at [Door.Enter].
//
// What is held and given back, such as memory or a process, is a [Pool]. What is
// used up, such as calls to GitHub or room in the audit log, is a [Rate]. Past its
// share of either, a run gets an [Error]. limits.go has the figures, but for those of
// GitHub's API, which are in internal/github/allowance. docs/limits.md explains them.
//
// A request's context names its run, so that code deep below a handler charges the
// right one. With any other context the work is the door's own, and no run pays.
package quota

import (
	"context"
	"errors"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Owner is who holds something. Its zero value is the door itself.
type Owner struct {
	Run  api.RunID
	Repo policy.RepoID
}

// Error says that a share is used up. A sandbox may see its text.
type Error struct {
	Reason     string
	RetryAfter time.Duration // zero if it depends on when other requests end
}

func (e *Error) Error() string { return e.Reason }

// IsExceeded reports whether an error says that a share is used up.
func IsExceeded(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// Door is the shares on which any request of a sandbox can draw.
type Door struct {
	requests *Pool
	memory   *Pool
	upstream *Rate
	cpu      *Rate
	watcher  *watcher
}

// ticket is what the context of a request under way carries.
type ticket struct {
	door  *Door
	owner Owner

	request context.Context
	cut     context.CancelCauseFunc

	detached bool // the work is not the request's own: see OnBehalfOf
}

type ticketKey struct{}

func ticketOf(ctx context.Context) (ticket, bool) {
	a, ok := ctx.Value(ticketKey{}).(ticket)
	return a, ok
}

// Enter lets a request in, unless its run has too many under way. The context that
// it returns is cancelled, with the test's error as its cause, once the run may not
// go on. The caller must call done.
func (d *Door) Enter(ctx context.Context, owner Owner) (_ context.Context, done func(), err error) {
	hold := d.requests.For(owner)
	if err := hold.Add(1); err != nil {
		return nil, nil, err
	}
	ctx, cut := context.WithCancelCause(ctx)
	d.watcher.watch(ctx, cut, owner)
	done = func() {
		cut(nil)
		hold.Release()
	}
	return context.WithValue(ctx, ticketKey{}, ticket{door: d, owner: owner, request: ctx, cut: cut}), done, nil
}

// AlsoWatch has a request cut if this owner may not go on either. It is for
// a request that turns out to be for a child of the token's run, or another repository.
func AlsoWatch(ctx context.Context, owner Owner) {
	if a, ok := ticketOf(ctx); ok {
		a.door.watcher.watch(a.request, a.cut, owner)
	}
}

// OwnerOf returns the run whose request this is.
func OwnerOf(ctx context.Context) Owner {
	a, _ := ticketOf(ctx)
	return a.owner
}

// OnBehalfOf returns ctx, with its work charged to the run of another context.
// It is for work that a request starts, and that can outlive it.
func OnBehalfOf(ctx, request context.Context) context.Context {
	a, ok := ticketOf(request)
	if !ok {
		return ctx
	}
	a.detached = true
	return context.WithValue(ctx, ticketKey{}, a)
}

// Memory returns an empty hold on the memory in which requests are kept.
func (d *Door) Memory(ctx context.Context) *Hold { return d.memory.For(OwnerOf(ctx)) }

// SpendUpstream pays for calls to upstream's git or LFS. Past its share the run is
// slowed, and refused if the wait would be long. Work in the background is refused at
// once, so that it takes no place in the queue from a request that someone waits for.
func SpendUpstream(ctx context.Context, calls float64) error {
	a, ok := ticketOf(ctx)
	if !ok {
		return nil
	}
	if a.detached {
		return a.door.upstream.Spend(Payer(a.owner.Run), calls)
	}
	return a.door.upstream.Wait(ctx, Payer(a.owner.Run), calls)
}

// RefundUpstream gives calls back.
func RefundUpstream(ctx context.Context, calls float64) {
	if a, ok := ticketOf(ctx); ok {
		a.door.upstream.Charge(Payer(a.owner.Run), -calls)
	}
}

// UseCPU begins work that keeps a processor busy, unless the run has had its share.
// The time until done is called is charged to the run.
func UseCPU(ctx context.Context) (done func(), err error) {
	a, ok := ticketOf(ctx)
	if !ok {
		return func() {}, nil
	}
	if err := a.door.cpu.Wait(ctx, Payer(a.owner.Run), 0); err != nil {
		return nil, err
	}
	start := time.Now()
	return func() { a.door.cpu.Charge(Payer(a.owner.Run), time.Since(start).Seconds()) }, nil
}

type abortKey struct{}

// WithAbort returns a context for a server's requests. abort cancels it, and with it
// even the work that has detached itself from its request: see [OnAbort].
func WithAbort() (_ context.Context, abort context.CancelCauseFunc) {
	ctx, abort := context.WithCancelCause(context.Background())
	return context.WithValue(ctx, abortKey{}, ctx), abort
}

// OnAbort has cut called if the door gives up waiting for its requests as it stops.
func OnAbort(request context.Context, cut context.CancelCauseFunc) (stop func()) {
	server, ok := request.Value(abortKey{}).(context.Context)
	if !ok {
		return func() {}
	}
	stopFunc := context.AfterFunc(server, func() { cut(context.Cause(server)) })
	return func() { stopFunc() }
}
