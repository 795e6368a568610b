package push

import (
	"context"
	"fmt"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// workflowHints says how to get past GitHub's refusal of a change to a workflow file.
//
// GitHub counts more than the run's own commits as a change. It compares the new
// tip with the branch's old tip or, for a new branch, with the default branch.
func (p *Push) workflowHints(ctx context.Context) []string {
	hints := []string{
		"the door's App may not change files under .github/workflows",
		"if your commits change such a file, take the change out, and leave it to a person",
	}
	base := p.Run.Base
	catchUp := "with this branch checked out, " + policy.PullCommand(base) + ", then push again"
	switch {
	case !p.Update.Old.IsZero():
		if earlier, err := p.Case.Graph.MergeBase(ctx, p.Update.Old, []oid.ID{p.Case.BaseTip()}); err == nil {
			fix := policy.FixCommand(p.Update.New, p.Run.Branch, "--onto", earlier.Short())
			hints = append(hints, fmt.Sprintf("if it came with commits of %s, leave those out: run %s, "+
				"then push with --force-with-lease", base, fix))
		}
		return append(hints, `a person can bring them in with "Update branch" on the pull request`)
	case base == p.branches.Default:
		return append(hints, fmt.Sprintf("if the branch is only behind %s on that file: %s", base, catchUp))
	case p.Run.MadeByPush: // a push cannot take over a branch that a person has made
		return append(hints, fmt.Sprintf("if the branch is only behind %s on that file, "+
			"have a person merge %s into %s on GitHub; then, %s", p.branches.Default, p.branches.Default, base, catchUp))
	}
	return append(hints, fmt.Sprintf("if the branch is only behind %s on that file, "+
		"have a person create %s from %s on GitHub; then, %s", p.branches.Default, p.Run.Branch, base, catchUp))
}
