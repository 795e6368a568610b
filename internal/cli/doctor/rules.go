package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// blockingRules are the types of ruleset rule that get in a run's way, and what each stops.
var blockingRules = map[string]string{
	"branch_name_pattern":         "pushes, unless it admits the branch's name",
	"commit_author_email_pattern": "pushes, unless it admits noreply addresses",
	"commit_message_pattern":      "pushes of commits whose messages it does not admit",
	"committer_email_pattern":     "pushes, unless it admits the bot's noreply address",
	"creation":                    "the first push",
	"merge_queue":                 "every push once the branch exists",
	"non_fast_forward":            "the rewrite's force push",
	"pull_request":                "every push once the branch exists",
	"required_deployments":        "every push of commits that have not been deployed",
	"required_linear_history":     "every push of a merge, such as one of the base",
	"required_signatures":         "every push, without signing and `gitdoor-sandbox setup`",
	"required_status_checks":      "every push of commits that have not passed the checks",
	"update":                      "every push once the branch exists",
	"workflows":                   "every push of commits that have not passed the workflows",
}

func (r *report) rulesets(ctx context.Context, app *githubapp.App, repo policy.Repo, branch policy.Branch) {
	check := string(repo.Name)
	rules, err := app.BranchRules(ctx, repo, branch)
	if refused, ok := githubapp.AsRefusal(err); ok && refused.Status == http.StatusForbidden {
		r.warn(check, "GitHub will not list its rules, as for a private repository on the Free plan: "+err.Error(),
			"on that plan no rule hinders a run, and only the door guards the default branch; "+
				"on any other, check by hand that no rule covers a run's branch")
		return
	}
	if err != nil {
		r.warn(check, "could not read its rulesets: "+err.Error(),
			"check by hand that nothing blocks a force push to a run's branch")
		return
	}
	rules = slices.DeleteFunc(rules, func(rule string) bool { return blockingRules[rule] == "" })
	slices.Sort(rules)
	for _, rule := range slices.Compact(rules) { // several rulesets can hold one rule
		r.warn(check, fmt.Sprintf("the rule %s covers %s, and stops %s", rule, branch, blockingRules[rule]),
			"give runs a branch prefix such as agent/, and exclude agent/**/* from that ruleset")
	}
	if len(rules) == 0 {
		r.ok(check, "installed, and no ruleset hinders a run on %s", branch)
	}
}
