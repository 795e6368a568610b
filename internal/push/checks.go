package push

import (
	"context"

	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Check looks at a push whose refs are allowed and whose objects are all there.
// It returns a *policy.Refusal to refuse the push. Any other error means that it
// could not decide, which stops the push too.
type Check func(ctx context.Context, p *Push) error

// Checks returns what every use of the judgement must pass, in order, however small the push.
// A use can add checks of its own, as a push adds checkContent.
func Checks() []Check {
	return []Check{
		checkDeletion,
		checkIdentities,
	}
}

// checkDeletion lets a run delete only a branch that it created itself.
func checkDeletion(ctx context.Context, p *Push) error {
	if !p.Update.New.IsZero() {
		return nil
	}
	created, err := p.pipeline.Store.Tips(ctx, p.Run.ID, store.FirstTip)
	if err != nil {
		return err
	}
	branch := p.Run.Branch
	switch {
	case p.Case.Tip().IsZero():
		reason := string(branch) + " is not upstream, so there is nothing to delete"
		return &policy.Refusal{Code: policy.RefNotAllowed, Reason: reason}
	case len(created) == 0: // a person made it after the run began
		return policy.RefRule{Branch: branch, MayDelete: false}.Check(p.Update)
	case p.Case.Tip() != p.Update.Old: // given an old id that it lacks, git deletes a ref wherever it stands
		return explain.Unavailable(string(branch) + " has moved since git asked for it")
	}
	return nil
}

// checkIdentities applies the identity rule. Whether a foreign identity refuses
// the push depends on the run's modes, so this only sets p.Judgement.
func checkIdentities(ctx context.Context, p *Push) (err error) {
	p.Judgement, err = p.span(ctx, p.Case, p.Update)
	return err
}

// warnIfMerged speaks up when a push brings back a branch that has been deleted
// upstream, as GitHub does after a merge. It refuses nothing.
func warnIfMerged(ctx context.Context, p *Push) error {
	if !p.Case.Tip().IsZero() {
		return nil
	}
	created, err := p.pipeline.Store.Tips(ctx, p.Run.ID, store.FirstTip)
	if err != nil {
		return err
	}
	if len(created) == 0 && p.Run.StartTip.IsZero() {
		return nil
	}
	// Without GitHub's answer there is no warning, and the pull request call asks again.
	if merged, _ := p.Case.AlreadyMerged(ctx, p.Update.New); merged != nil {
		p.Warnings = append(p.Warnings, merged)
	}
	return nil
}
