package push

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// sortLowestFirst puts the branches in the order in which they would be pushed one by one:
// each after those that it contains, and after its base. Deletions come last.
func (b *batch) sortLowestFirst(ctx context.Context) error {
	if len(b.pushes) == 1 || b.quarantine == nil {
		return nil
	}
	tips := b.newTips()
	height := map[*Push]int{} // how many of the tips a branch contains
	for _, p := range b.pushes {
		if p.Update.New.IsZero() {
			height[p] = len(tips) + 1
			continue
		}
		for _, tip := range tips {
			contains, err := b.quarantine.Graph.Reaches(ctx, p.Update.New, tip)
			if err != nil {
				return err
			}
			if contains {
				height[p]++
			}
		}
	}
	slices.SortStableFunc(b.pushes, func(x, y *Push) int { return height[x] - height[y] })

	var sorted []*Push
	placed := map[*Push]bool{}
	var place func(*Push)
	place = func(p *Push) {
		if placed[p] {
			return
		}
		placed[p] = true
		if base := pushOf(b.pushes, p.Run.Base); base != nil && !base.Update.New.IsZero() {
			place(base)
		}
		sorted = append(sorted, p)
	}
	for _, p := range b.pushes {
		place(p)
	}
	b.pushes = sorted
	return nil
}

// pushOf returns the one of the pushes that is for the branch, or nil.
func pushOf(pushes []*Push, branch policy.Branch) *Push {
	for _, p := range pushes {
		if p.Run.Branch == branch {
			return p
		}
	}
	return nil
}

// openCaseInStack opens a case in which the branches before this one have their new tips.
func (p *Push) openCaseInStack(ctx context.Context, before []*Push) error {
	if err := p.openCase(ctx); err != nil {
		return err
	}
	for _, earlier := range before {
		if earlier.Update.New.IsZero() {
			continue
		}
		p.tentative = true
		if err := p.Case.After(ctx, earlier.Case, earlier.Update.New); err != nil {
			return err
		}
	}
	return p.chooseBase(ctx, before)
}

// chooseBase finds what a branch that the sandbox has named itself is stacked on. It does
// so at the first push, and again if the branch is rebased off that before it has a pull request.
func (p *Push) chooseBase(ctx context.Context, before []*Push) error {
	if !p.Run.MadeByPush || p.Update.New.IsZero() {
		return nil
	}
	if !p.Case.Tip().IsZero() {
		unstacked, err := p.unstack(ctx)
		if err != nil {
			return err
		}
		if !unstacked {
			return nil
		}
	}
	p.tentative = true
	siblings, err := p.possibleBases(ctx, before)
	if err != nil {
		return err
	}
	if len(siblings) == 0 {
		return nil
	}
	return p.Case.StackOn(ctx, p.Update.New, siblings)
}

func (p *Push) unstack(ctx context.Context) (bool, error) {
	i := slices.IndexFunc(p.siblings, func(run *store.Run) bool { return run.ID == p.Run.Parent })
	if i < 0 || p.Run.PullRequest != "" {
		return false, nil
	}
	root := p.siblings[i].Base
	if p.Run.Base == root || p.isFastForward(ctx) {
		return false, nil
	}
	return p.Case.Unstack(ctx, p.Update.New, root)
}

// possibleBases returns the other branches that the token writes or has written. A branch
// outlives its run, and can still be stacked on.
func (p *Push) possibleBases(ctx context.Context, before []*Push) ([]policy.Branch, error) {
	children, err := p.pipeline.Store.SharingToken(ctx, p.Run.TokenOwner())
	if err != nil {
		return nil, err
	}
	runs := slices.Concat(p.siblings, children)
	for _, earlier := range before {
		runs = append(runs, earlier.Run)
	}
	var branches []policy.Branch
	for _, run := range runs {
		isSibling := run.HasBranch() && run.RepoID == p.Run.RepoID
		movesLater := pushOf(p.pushes[len(before):], run.Branch) != nil // as this branch does
		standsOnThis := run.Base == p.Run.Branch
		if isSibling && !movesLater && !standsOnThis && !slices.Contains(branches, run.Branch) {
			branches = append(branches, run.Branch)
		}
	}
	return branches, nil
}

// checkNothingRecordedBeneath refuses a stack in which a foreign identity that is only recorded
// on one branch would reach the branch above it, where no rewrite would take it off.
func (p *Push) checkNothingRecordedBeneath(ctx context.Context, before []*Push) error {
	base := pushOf(before, p.Run.Base)
	if base == nil || p.Update.New.IsZero() {
		return nil
	}
	recorded := base.Judgement.Offenders()
	reached, err := p.Case.Graph.FirstToReach(ctx, []oid.ID{p.Update.New}, recorded)
	if err != nil {
		return err
	}
	copiesOne := slices.ContainsFunc(p.Judgement.Carried, func(carried policy.Carried) bool {
		return slices.Contains(recorded, carried.Original)
	})
	if len(reached) == 0 && !copiesOne {
		return nil
	}
	strict := *base.Run
	strict.Strict = true
	_, refusal := base.Judgement.Decide(strict.Modes(base.Case.Policy.Modes))
	base.sayIfFixDeclines(refusal)
	return base.blame(refusal)
}
