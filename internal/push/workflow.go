package push

import (
	"fmt"

	"github.com/gitdoor/gitdoor/policy"
)

// workflowHints says how to get past GitHub's refusal of a change to a workflow file.
//
// GitHub counts more than the run's own commits as a change. It compares the new
// tip with the branch's old tip or, for a new branch, with the default branch.
func workflowHints(update policy.Update, branch, base, defaultBranch policy.Branch) []string {
	hints := []string{
		"the door's App may not change files under .github/workflows",
		"if your commits change such a file, take the change out, and leave it to a person",
	}
	catchUp := fmt.Sprintf("`git pull --rebase origin %s`, then push again", base.Quoted())
	switch {
	case !update.Old.IsZero():
		rebaseBack := fmt.Sprintf("git fetch origin %s && git rebase --onto $(git merge-base %s FETCH_HEAD) FETCH_HEAD",
			base.Quoted(), update.Old)
		return append(hints,
			fmt.Sprintf("if it came with commits of %s, leave those out: `%s`, then push with --force-with-lease",
				base, rebaseBack),
			`a person can bring them in with "Update branch" on the pull request`)
	case base == defaultBranch:
		return append(hints, fmt.Sprintf("if the branch is only behind %s on that file: %s", base, catchUp))
	}
	return append(hints, fmt.Sprintf("if the branch is only behind %s on that file, "+
		"have a person create %s from %s on GitHub; then %s", defaultBranch, branch, base, catchUp))
}
