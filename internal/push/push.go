// Package push is the one path to upstream. A sandbox's push, its `check` and
// the door's rewrite all call [Pipeline.Run], so start there. What a push must
// pass is listed in checks.go.
package push

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/reconcile"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/signing"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// Run takes one push through the door. An error means that it was not forwarded:
// it is a refusal, or a failure to decide. Without one, the result holds upstream's
// answer or, in a dry run, the verdict that a push would get, which may be Refused.
func (pipeline *Pipeline) Run(ctx context.Context, request Request) (result Result, err error) {
	ctx, p := pipeline.begin(ctx, request)
	defer func() { result = p.end(ctx, err) }()

	if err := p.waitForSlot(ctx); err != nil {
		return result, err
	}
	if err := p.checkRefs(ctx); err != nil {
		p.readRefusedPack(ctx)
		return result, err
	}
	if err := p.receivePack(ctx); err != nil {
		return result, err
	}
	// The lock is taken only now, so that a slow upload holds up nobody.
	locked, err := p.lockBranch(ctx)
	if err != nil {
		return result, err
	}
	if err := p.checkConnectivity(locked); err != nil {
		return result, err
	}
	if err := p.chooseBase(locked); err != nil {
		return result, err
	}
	for _, check := range pipeline.Checks {
		if err := check(locked, p); err != nil {
			return result, err
		}
	}
	p.decide()
	p.observeSecrets()
	if request.payloadTo != nil {
		*request.payloadTo, err = p.Case.Graph.Raw(p.Update.New)
		return result, err
	}
	if request.DryRun {
		return result, p.planRewrite(locked)
	}
	if p.result.Verdict == policy.Refused {
		return result, p.result.Refusal
	}
	if err := p.storeVerdict(locked); err != nil {
		return result, err
	}
	p.forward(locked)
	return result, nil
}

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
	slots      atomic.Pointer[slots]
	advertised *lru.Cache[api.RunID, upstream.Branches] // for each run's next push
}

// New returns a door's pipeline.
func New(ctx context.Context, options Options) *Pipeline {
	advertised, _ := lru.New[api.RunID, upstream.Branches](4096) // fails only for a size of 0
	pipeline := &Pipeline{Options: options, advertised: advertised}
	pipeline.SizeQueue(options.Config.For(ctx).Limits)
	return pipeline
}

// SizeQueue sets how many pushes are served and may wait. If that changes, those under way keep their old places.
func (pipeline *Pipeline) SizeQueue(limits config.Limits) {
	if current := pipeline.slots.Load(); current == nil || current.limits != limits {
		pipeline.slots.Store(newSlots(limits, pipeline.Metrics.PushesInFlight))
	}
}

// Request is a push, as its sender gives it.
type Request struct {
	Run *store.Run
	// Siblings are the runs that write the repository with the same token. A new branch can be stacked on one.
	Siblings []*store.Run
	Updates  []policy.Update
	Pack     io.Reader // nil if upstream holds the new tip already

	// DryRun stops after the verdict, and stores nothing. The update's old id is
	// taken to be the branch's tip upstream.
	DryRun bool
	// WholeBranch judges the commits that are upstream already too.
	WholeBranch bool
	// Sign has a dry run's plan signed, if the run's commits are. Whoever sets it
	// must store an audit record before the plan's pack leaves the door.
	Sign bool
	// Rewrite is set when the door itself pushes, and nil when a sandbox does.
	Rewrite *Rewrite

	Quiet    bool      // git's --quiet
	Messages io.Writer // takes warnings, and what upstream says to the user
	// Listening reports whether the sandbox has sent all of its request. Until then git would lose a message.
	Listening func() bool

	payloadTo *[]byte // set in the dry run for a signature, which ends by putting the tip's bytes here
}

// Rewrite is what the door brings to a push of its own. It holds the branch's
// lock already, and the run need not be live.
type Rewrite struct {
	Branches upstream.Branches // what upstream said under that lock
	Pull     *githubapp.Pull   // the open pull request, whose base the run follows
	Record   api.Record        // to be stored as the verdict
}

// Result is as much as the pipeline found out. Some of it is set even with an error.
type Result struct {
	Verdict policy.Verdict
	// Refusal says why the verdict is not Accepted.
	Refusal *policy.Refusal
	// RefRefusals holds each ref's own refusal, if the push was refused for its refs.
	RefRefusals map[policy.Ref]*policy.Refusal

	Case      *judge.Case
	Judgement *policy.Judgement
	Content   api.Content
	Plan      Plan // of a dry run

	Record   api.Record // the stored verdict, if the push was forwarded
	Upstream upstream.Result
}
