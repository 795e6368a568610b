package repair

import (
	"cmp"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A repair that declines has changed nothing. So its refusal describes the history
// as it came, and its hints do not lead back to the command that has just declined.

func (r *repair) decline(why string, hints []string) *policy.Refusal {
	refusal := cmp.Or(r.result.Before.Unmendable(), r.content.Refusal, r.judgement.Unmendable())
	if refusal == nil {
		refusal = &policy.Refusal{Code: policy.OthersCommit, Reason: why}
	}
	declined := *refusal
	declined.Details = append(slices.Clone(refusal.Details), "fix declines: "+why)
	declined.Hints = hints
	return &declined
}

func (r *repair) withoutConsent(other policy.Other) *policy.Refusal {
	hints := r.result.Before.WaysWithConsent(other)
	if other.Whose == policy.Unproven {
		hints = append(hints, "or, only if you wrote it in this run and its date is wrong, claim it, which is audited: "+
			r.result.Before.RunFix("--mine", other.ID.Short()))
	}
	return r.decline("it does not take "+other.ID.Short()+" out unless it is asked to", hints)
}

// conflictError says that a step cannot keep both of two changes.
type conflictError struct {
	paths []string
	// withBranch is set if the other change is on the branch upstream, and so must stay.
	withBranch bool
}

func (e *conflictError) Error() string { return "a conflict in " + listPaths(e.paths) }

func (r *repair) atConflict(conflict *conflictError) *policy.Refusal {
	before := r.result.Before
	why := "your changes conflict with theirs in " + listPaths(conflict.paths)
	if conflict.withBranch {
		pull := "merge upstream's branch yourself, and resolve the conflict: " +
			policy.PullCommand(before.Rule().Branch) + ", then push again"
		return r.decline(why, append([]string{pull}, policy.Or(r.judgement.GrantHints())...))
	}
	flags := []string{"--take-out"}
	if !r.After.IsZero() {
		flags = append(flags, "--after", r.After.Short())
	}
	if !r.Onto.IsZero() {
		flags = append(flags, "--onto", r.Onto.Short())
	}
	takeOut := "go on all the same, and keep your own lines: " + before.RunFix(flags...)
	return r.decline(why, append([]string{takeOut}, policy.Or(r.judgement.GrantHints())...))
}

// takenOffError says that the tip has work of the run's which was pushed, and which the branch no longer has.
type takenOffError struct {
	lastPushed oid.ID // zero if the sandbox has amended that work since
}

func (e *takenOffError) Error() string {
	return "somebody has taken some of your pushed work off the branch, perhaps on purpose"
}

func (r *repair) atTakenOff(takenOff *takenOffError) *policy.Refusal {
	before := r.result.Before
	leaveOff := "or leave it off: cherry-pick only your new changes onto upstream's branch"
	if !takenOff.lastPushed.IsZero() {
		leaveOff = "or leave it off, and keep only your later commits: " +
			before.RunFix("--after", takenOff.lastPushed.Short(), "--onto", r.BranchTip.String())
	}
	bringBack := "if that was a mistake, bring it back: " + policy.PullCommand(before.Rule().Branch) + ", then push again"
	return r.decline(takenOff.Error(), []string{bringBack, leaveOff})
}

func (r *repair) atSquash() *policy.Refusal {
	return r.decline(errSquashed.Error()+", which would lose their authors", []string{
		"make that commit again by hand: cherry-pick each of theirs by itself, and commit your own change separately",
	})
}

// stuck is for a fault that no step mends.
func (r *repair) stuck() *policy.Refusal {
	if r.content.Refusal != nil {
		return r.decline("it cannot take that out of these commits", r.content.ByHand)
	}
	return r.decline("it knows no repair that loses nothing", r.judgement.WaysWithoutFix())
}
