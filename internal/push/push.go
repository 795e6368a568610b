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
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/push/reconcile"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Run takes one push through the door, with all of its branches or none. An error means that
// it was not forwarded: it is a refusal, or a failure to decide. Without one, the result holds
// upstream's answer or, in a dry run, the verdict that a push would get, which may be Refused.
func (pipeline *Pipeline) Run(ctx context.Context, request Request) (result Result, err error) {
	ctx, b := pipeline.begin(ctx, request)
	defer func() { result = b.end(ctx, err) }()

	if err := b.waitForSlot(ctx); err != nil {
		return result, err
	}
	if err := b.checkRefs(ctx); err != nil {
		b.pushes[0].readRefusedPack(ctx)
		return result, err
	}
	if err := b.receivePack(ctx); err != nil {
		return result, err
	}
	// The locks are taken only now, so that a slow upload holds up nobody.
	locked, err := b.lockBranches(ctx)
	if err != nil {
		return result, err
	}
	if err := b.checkConnectivity(locked); err != nil {
		return result, err
	}
	if err := b.sortLowestFirst(locked); err != nil {
		return result, err
	}
	for i, p := range b.pushes {
		if err := p.judge(locked, b.pushes[:i]); err != nil {
			return result, p.blame(err)
		}
	}
	if request.payloadTo != nil {
		*request.payloadTo, err = b.pushes[0].Case.Graph.Raw(b.pushes[0].Update.New)
		return result, err
	}
	if request.DryRun {
		return result, b.pushes[0].planRewrite(locked)
	}
	if err := b.storeVerdicts(locked); err != nil {
		return result, err
	}
	b.forward(locked)
	return result, nil
}

// judge gives the verdict on one branch, as if those before it in the push had been pushed already.
func (p *Push) judge(ctx context.Context, before []*Push) error {
	if err := p.openCase(ctx, before); err != nil {
		return err
	}
	if err := p.chooseBase(ctx, before); err != nil {
		return err
	}
	for _, check := range p.pipeline.Checks {
		if err := check(ctx, p); err != nil {
			return err
		}
	}
	p.decide()
	p.observeSecrets()
	if p.result.Verdict == policy.Refused && !p.request.DryRun {
		return p.result.Refusal
	}
	return p.checkNothingRecordedBeneath(ctx, before)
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
	// Targets says what each update of a sandbox's push is for. Without it, there is one update, for Run.
	Targets []Target
	Pack    io.Reader // nil if upstream holds the new tip already

	// DryRun stops after the verdict, and stores nothing. The update's old id is
	// taken to be the branch's tip upstream.
	DryRun bool
	// WholeBranch judges the commits that are upstream already too.
	WholeBranch bool
	// Sign has a dry run's plan signed, if the run's commits are. Whoever sets it
	// must store an audit record before the plan's pack leaves the door.
	Sign bool
	// Repair is for a dry run.
	Repair *Repair
	// Rewrite is set when the door itself pushes, and nil when a sandbox does.
	Rewrite *Rewrite

	Quiet    bool      // git's --quiet
	Messages io.Writer // takes warnings, and what upstream says to the user
	// Listening reports whether the sandbox has sent all of its request. Until then git would lose a message.
	Listening func() bool

	payloadTo *[]byte // set in the dry run for a signature, which ends by putting the tip's bytes here
}

// Target is what one update of a sandbox's push is for.
type Target struct {
	// Run is the run by whose rule the update is judged. With Child it is a draft, which has its parent's id.
	Run   *store.Run
	Child Child // nil unless the update makes a branch beneath a prefix
	// Refusal is set if the ref is refused, whatever upstream has.
	Refusal *policy.Refusal
	// Instead is where the work can go if the ref is refused. It is empty if that is not clear.
	Instead policy.Branch
}

// Child is the run that the first push of a branch makes. It is stored with the
// verdict that lets the push through, so a push that the door refuses leaves none.
type Child interface {
	// Check refuses a branch that can have no child. If another push has made the child meanwhile, it returns that.
	// The caller holds the branch's lock.
	Check(ctx context.Context) (existing *store.Run, err error)
	// Save stores the child, on the base that the judged draft has.
	Save(ctx context.Context, tx *store.Tx, judged *store.Run) (*store.Run, error)
}

// Rewrite is what the door brings to a push of its own. It holds the branch's
// lock already, and the run need not be live.
type Rewrite struct {
	Branches upstream.Branches // what upstream said under that lock
	Pull     *githubapp.Pull   // the open pull request, whose base the run follows
	Record   api.Record        // to be stored as the verdict
}

// Result is as much as the pipeline found out. Some of it is set even with an error.
// Of a push of several branches, only RefRefusals and Outcomes speak for all.
type Result struct {
	Verdict policy.Verdict
	// Refusal says why the verdict is not Accepted.
	Refusal *policy.Refusal
	// RefRefusals holds the refusal of each ref that is at fault, unless the push was refused as a whole.
	RefRefusals map[policy.Ref]*policy.Refusal
	// Outcomes holds upstream's answer for each ref, if the push was forwarded.
	Outcomes map[policy.Ref]upstream.Result

	Case      *judge.Case
	Judgement *policy.Judgement
	Content   api.Content
	Plan      Plan // of a dry run

	Record   api.Record // the stored verdict, if the push was forwarded
	Upstream upstream.Result
}
