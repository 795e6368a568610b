package push

import (
	"context"
	"slices"

	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/policy"
)

// SiblingRefused is the refusal of a ref that is not at fault.
var SiblingRefused = &policy.Refusal{
	Code:   policy.SiblingRefused,
	Reason: "another ref of this push was refused, and a push is all or nothing",
}

// checkRefs refuses a push of anything but the token's branches, before its pack is read.
func (b *batch) checkRefs(ctx context.Context) error {
	rules, err := b.pipeline.Repos.Policy(ctx, b.repo())
	if err != nil {
		return err
	}
	writable := b.writable()
	return b.applyRefRules(func(p *Push) policy.RefRule {
		rule := judge.RefRule(p.Run, rules, b.branches)
		rule.Writable = writable
		return rule
	})
}

// writable names what the token may push in the repository.
func (b *batch) writable() []string {
	var names []string
	for _, run := range b.siblings {
		switch {
		case run.BranchPrefix != "":
			names = append(names, "branches beneath "+string(run.BranchPrefix))
		case !run.MadeByPush:
			names = append(names, string(run.Branch.Ref()))
		}
	}
	return names
}

// applyRefRules refuses the whole push if any of its refs is refused. It returns the
// refusal for the default branch if there is one, and else the first, a branch's before a tag's.
func (b *batch) applyRefRules(ruleOf func(*Push) policy.RefRule) error {
	refusals := map[policy.Ref]*policy.Refusal{}
	seen := map[policy.Ref]bool{}
	var refused []*Push
	for _, p := range b.pushes {
		refusal := p.target.Refusal
		if refusal == nil {
			refusal = ruleOf(p).Check(p.Update)
		}
		if refusal == nil && seen[p.Update.Ref] {
			refusal = &policy.Refusal{Code: policy.RefNotAllowed, Reason: "the push names this ref twice"}
		}
		seen[p.Update.Ref] = true
		if refusal != nil {
			refusals[p.Update.Ref] = refusal
			refused = append(refused, p)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	b.refsRefused = true
	b.refusals = refusals
	gravity := func(p *Push) int {
		if refusals[p.Update.Ref].Code == policy.DefaultBranch {
			return 2
		}
		if p.isBranch() {
			return 1
		}
		return 0
	}
	worst := slices.MaxFunc(refused, func(x, y *Push) int { return gravity(x) - gravity(y) })
	refusal := *refusals[worst.Update.Ref]
	refusal.Hints = b.refHints(refused, refusal.Hints)
	return &refusal
}

func (p *Push) isBranch() bool {
	_, isBranch := p.Update.Ref.Branch()
	return isBranch
}

// refHints gives the hints of a refused ref a command, where the push as a whole shows which is right.
func (b *batch) refHints(refused []*Push, hints []string) []string {
	var allowed []policy.Update
	for _, p := range b.pushes {
		if b.refusals[p.Update.Ref] == nil {
			allowed = append(allowed, p.Update)
		}
	}
	if len(allowed) > 0 {
		return slices.Concat([]string{policy.PushAloneHint(allowed)}, hints)
	}
	work := slices.DeleteFunc(slices.Clone(refused), func(p *Push) bool { return !p.isBranch() || p.Update.New.IsZero() })
	if len(work) != 1 || work[0].target.Instead == "" {
		return hints
	}
	return []string{policy.PushInsteadHint(work[0].Update.New, work[0].target.Instead)}
}
