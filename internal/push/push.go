package push

import (
	"context"
	"io"

	"github.com/gitdoor/gitdoor/internal/door/metrics"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Push takes a sandbox's push through the door, with all of its branches or none.
// An error means that it was not forwarded: it is a refusal, or a failure to decide.
func (pipeline *Pipeline) Push(ctx context.Context, request Request) (Result, error) {
	s := pipeline.newSandboxPush(ctx, request)
	ctx = s.detach(ctx)
	err := s.takeUpstream(ctx)
	if err != nil {
		s.storeRefusals(ctx, s.causeOf(err))
	}
	s.close(err)
	return Result{RefRefusals: s.refusals, Outcomes: s.outcomes}, err
}

func (s *sandboxPush) takeUpstream(ctx context.Context) error {
	ctx, err := s.queue(ctx)
	if err != nil {
		return err
	}
	if err := s.useAdvertisedBranches(ctx); err != nil {
		return err
	}
	if err := s.checkRefs(ctx); err != nil {
		s.readRefusedPack(ctx)
		return err
	}
	if err := s.receive(ctx); err != nil {
		return err
	}
	// The locks are taken only now, so that a slow upload holds up nobody.
	ctx, err = s.lockBranches(ctx)
	if err != nil {
		return err
	}
	if err := s.judgeBranches(ctx); err != nil {
		return err
	}
	if err := s.store(ctx); err != nil {
		return err
	}
	s.send(ctx)
	return nil
}

// judgeBranches gives the verdict on each branch, as if those beneath it had been pushed already.
func (s *sandboxPush) judgeBranches(ctx context.Context) error {
	defer s.pipeline.Metrics.Time(metrics.Judge)()
	if err := s.readAgain(ctx); err != nil {
		return err
	}
	if err := s.checkConnectivity(ctx); err != nil {
		return err
	}
	if err := s.sortLowestFirst(ctx); err != nil {
		return err
	}
	for i, p := range s.pushes {
		if err := p.judgeInStack(ctx, s.pushes[:i]); err != nil {
			return p.blame(err)
		}
	}
	return nil
}

func (p *Push) judgeInStack(ctx context.Context, before []*Push) error {
	if err := p.openCaseInStack(ctx, before); err != nil {
		return err
	}
	err := p.judge(ctx, checkContent, warnIfMerged)
	p.pipeline.Secrets.Count(p.content)
	if err != nil {
		return err
	}
	if p.verdict == policy.Refused {
		return p.why
	}
	return p.checkNothingRecordedBeneath(ctx, before)
}

// Request is a push, as a sandbox gives it.
type Request struct {
	Run *store.Run // the token's, in this repository
	// Siblings are the runs that write the repository with the same token. A new branch can be stacked on one.
	Siblings []*store.Run
	Updates  []policy.Update
	Targets  []Target  // what each update is for
	Pack     io.Reader // nil if every update is a deletion

	Quiet    bool      // git's --quiet
	Messages io.Writer // takes warnings, and what upstream says to the user
	// Listening reports whether the sandbox has sent all of its request. Until then git would lose a message.
	Listening func() bool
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

// Result is what became of each ref of a push.
type Result struct {
	// RefRefusals holds the refusal of each ref that is at fault, unless the push was refused as a whole.
	RefRefusals map[policy.Ref]*policy.Refusal
	// Outcomes holds upstream's answer for each ref, if the push was forwarded.
	Outcomes map[policy.Ref]upstream.Result
}
