// Package push is the one path to upstream. It has one judgement, in judge.go, and these uses of it:
//
//   - [Pipeline.Push] takes a sandbox's push to upstream. Start there.
//   - [Pipeline.Check] and [Pipeline.Fix] tell a sandbox what a push would meet, and mend that.
//   - [Pipeline.PlanRewrite] and [Pipeline.PushRewrite] are the door's own rewrite of a branch.
//   - [Pipeline.Sign] and [Pipeline.SignTip] sign a commit that passes.
//
// Beneath it, signing holds the machine user's key, and reconcile settles in the background what became of pushes.
// It may use identity, git, github, secrets and the store. It knows nothing of HTTP.
package push

import (
	"context"
	"log/slog"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
)

// Options are what a Pipeline works with.
type Options struct {
	Config     *config.Source
	Store      *store.Store
	Upstream   *upstream.Client
	Mirrors    *mirror.Set
	Repos      *repos.Directory
	Judge      *judge.Judge
	Reconciler *reconcile.Reconciler
	Secrets    *secrets.Scanner
	Signer     *signing.Signer
	Metrics    *metrics.Metrics
	Log        *slog.Logger
	Checks     []Check // see [Checks]
}

// Pipeline is all of a door's pushes. It is safe for concurrent use.
type Pipeline struct {
	Options
	slots      *slots
	advertised *lru.Cache[api.RunID, upstream.Branches] // for each run's next push
}

// New returns a door's pipeline.
func New(ctx context.Context, options Options) *Pipeline {
	advertised, _ := lru.New[api.RunID, upstream.Branches](4096) // fails only for a size of 0
	pipeline := &Pipeline{Options: options, slots: newSlots(), advertised: advertised}
	pipeline.SizeQueue(options.Config.For(ctx).Limits)
	return pipeline
}
