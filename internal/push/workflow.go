package push

import (
	"context"
	"fmt"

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
	merges, err := p.Case.AmendedMergesIn(ctx, p.Update.New, p.Case.BaseTip())
	if err != nil {
		p.pipeline.Log.Error("could not read a branch's merges for a hint", "run", p.Run.ID, "error", err)
		return hints
	}
	base := p.Run.Base
	catchUp := "`" + policy.KeepMerges(merges, "git pull --rebase origin "+base.Quoted()) + "`, then push again"
	switch {
	case !p.Update.Old.IsZero():
		rebaseBack := fmt.Sprintf("git fetch origin %s && git rebase --onto $(git merge-base %s FETCH_HEAD) FETCH_HEAD",
			base.Quoted(), p.Update.Old)
		return append(hints,
			fmt.Sprintf("if it came with commits of %s, leave those out: `%s`, then push with --force-with-lease",
				base, policy.KeepMerges(merges, rebaseBack)),
			`a person can bring them in with "Update branch" on the pull request`)
	case base == p.branches.Default:
		return append(hints, fmt.Sprintf("if the branch is only behind %s on that file: %s", base, catchUp))
	}
	return append(hints, fmt.Sprintf("if the branch is only behind %s on that file, "+
		"have a person create %s from %s on GitHub; then %s", p.branches.Default, p.Run.Branch, base, catchUp))
}
