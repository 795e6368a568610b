package allowance

import (
	"context"

	"github.com/gitdoor/gitdoor/internal/quota"
)

// Spender is what a call is made for.
type Spender string

// The spenders, in the order in which they are served.
const (
	Git Spender = "git" // a sandbox's push, fetch or signature
	Bot Spender = "bot" // the admin API, and the door's work in the background
	GH  Spender = "gh"  // a sandbox's use of GitHub's API
)

// Payer is whose turn and whose share a call takes. Work that is shared among callers must have one
// payer, or else a push could come to wait for gh.
type Payer struct {
	spender Spender
	run     quota.Payer // empty if no run pays
}

type (
	payerKey  struct{}
	wantedKey struct{}
)

// PayerOf returns who pays for a context's calls. Unless it says otherwise, a sandbox's request is git's.
func PayerOf(ctx context.Context) Payer {
	if payer, ok := ctx.Value(payerKey{}).(Payer); ok {
		return payer
	}
	if run := quota.OwnerOf(ctx).Run; run != "" {
		return Payer{Git, quota.Payer(run)}
	}
	return Payer{spender: Bot}
}

// ForGH returns the context for a sandbox's use of the API. Its calls stop waiting for their turn
// when the request ends, even those that have detached themselves so as to learn their outcome.
func ForGH(request context.Context) context.Context {
	ctx := context.WithValue(request, payerKey{}, Payer{GH, quota.Payer(quota.OwnerOf(request).Run)})
	return context.WithValue(ctx, wantedKey{}, request)
}

// ForDoor returns the context for a look-up that all git depends on, and that no sandbox
// can cause at will. It goes first, and no run pays.
func ForDoor(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, payerKey{}, Payer{spender: Git})
	return context.WithValue(ctx, wantedKey{}, nil)
}

// InTurnOf returns the context for shared work that a payer has set off. No run pays for it, and a limit
// that it meets pauses only that spender and those after it.
func InTurnOf(ctx context.Context, payer Payer) context.Context {
	return context.WithValue(ctx, payerKey{}, Payer{spender: payer.spender})
}

// whileWanted returns the context in which a call waits.
func whileWanted(ctx context.Context) (_ context.Context, stop func()) {
	request, ok := ctx.Value(wantedKey{}).(context.Context)
	if !ok {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(request, func() { cancel(context.Cause(request)) })
	return ctx, func() {
		unwatch()
		cancel(nil)
	}
}
