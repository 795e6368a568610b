package push

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Push is one branch of a push, on its way through the pipeline.
type Push struct {
	Run    *store.Run // this branch's own copy, on which it is decided
	Update policy.Update
	// Case has the repository's policy, upstream's tips, and the graph from which
	// the pushed commits, trees and blobs are read.
	Case *judge.Case
	// Judgement is set by checkIdentities. Its Own are the run's commits among those judged.
	Judgement *policy.Judgement
	// Warnings are shown to the sandbox if the push goes through.
	Warnings []*policy.Refusal

	*batch
	target Target
	span   Span
	// tentative is set if the case has a run or a base that is real only once the push goes through.
	tentative   bool
	refusedPack *policy.Judgement // see readRefusedPack

	content api.Content // set by checkContent
	verdict policy.Verdict
	why     *policy.Refusal // nil if the verdict is Accepted
	record  api.Record      // once the verdict is stored
}

// Span judges some of the commits that an update's new tip reaches.
type Span func(context.Context, *judge.Case, policy.Update) (*policy.Judgement, error)

// NewCommits is the span of a push: the commits that the update brings, and those that it drops.
func NewCommits(ctx context.Context, c *judge.Case, update policy.Update) (*policy.Judgement, error) {
	return c.JudgeUpdate(ctx, update)
}

// WholeBranch is the span of all the branch's commits, whether or not they are upstream already.
func WholeBranch(ctx context.Context, c *judge.Case, update policy.Update) (*policy.Judgement, error) {
	return c.JudgeBranch(ctx, update.New)
}

func (p *Push) openCase(ctx context.Context) (err error) {
	branches := p.branches
	branches.Tips = maps.Clone(branches.Tips)
	p.Case, err = p.pipeline.Judge.Open(ctx, p.Run, p.mirror, branches)
	if err != nil {
		return err
	}
	p.cleanups = append(p.cleanups, p.Case.Close)
	if p.quarantine != nil {
		p.Case.Graph = p.quarantine.Graph
	}
	return nil
}

// judge is the one judgement. It runs the checks of every use, then those of this one, and gives the verdict.
// A check's refusal is an error. A foreign identity is none, since it may be only recorded, or about to be mended.
//
// The run may be turned to reject a moment after this. That is safe: the rewrite
// that turns it waits for the branch's lock, and so sees what this push did.
func (p *Push) judge(ctx context.Context, more ...Check) error {
	for _, check := range slices.Concat(p.pipeline.Checks, more) {
		if err := check(ctx, p); err != nil {
			return err
		}
	}
	p.verdict, p.why = p.Judgement.Decide(p.Run.Modes(p.Case.Policy.Modes))
	if p.verdict == policy.Refused {
		p.sayIfFixDeclines(p.why)
	}
	p.observeSecrets()
	return nil
}

// sayIfFixDeclines replaces the hint to run fix, if fix would decline.
func (p *Push) sayIfFixDeclines(why *policy.Refusal) {
	if declined := p.declineReauthoring(); declined != nil && p.Judgement.Mendable() {
		why.Hints = slices.Insert(declined.Hints, 0, "fix declines: "+declined.Reason)
	}
}

// blame returns the error. If it is the first refusal in a push of several branches, it notes whose it is.
func (p *Push) blame(err error) error {
	refusal, isRefusal := errors.AsType[*policy.Refusal](err)
	if isRefusal && len(p.pushes) > 1 && p.refusals == nil {
		p.refusals = map[policy.Ref]*policy.Refusal{p.Update.Ref: refusal}
	}
	return err
}
