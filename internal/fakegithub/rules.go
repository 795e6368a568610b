package fakegithub

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// rule is one rule of a ruleset, on one branch.
type rule struct {
	Type   string `json:"type"`
	branch policy.Branch
}

const (
	noForcePush = "non_fast_forward"
	pullOnly    = "pull_request"
)

// ForbidForcePush adds a ruleset rule that blocks force pushes to the branch.
func (r *Repo) ForbidForcePush(branch policy.Branch) { r.AddRule(branch, noForcePush) }

// RequirePullRequest adds a ruleset rule that refuses every update of the branch once it exists.
func (r *Repo) RequirePullRequest(branch policy.Branch) { r.AddRule(branch, pullOnly) }

// AddRule lists a rule of this type for the branch. Only those of
// ForbidForcePush and RequirePullRequest are enforced.
func (r *Repo) AddRule(branch policy.Branch, ruleType string) {
	defer r.server.locked()()
	r.rules = append(r.rules, rule{ruleType, branch})
}

// ClearRules removes every ruleset rule.
func (r *Repo) ClearRules() {
	defer r.server.locked()()
	r.rules = nil
}

// CheckWorkflows refuses a push that adds or changes a file under .github/workflows,
// unless the token has the workflows permission. Each new commit counts, and so does
// the difference from the ref's old tip or, for a new ref, from the default branch.
// GitHub always checks this; here it costs each push extra processes.
func (r *Repo) CheckWorkflows() {
	defer r.server.locked()()
	r.checkWorkflows = true
}

// TimeOutWorkflowChecks refuses the next pushes as GitHub does when its check of workflow files takes too long.
func (r *Repo) TimeOutWorkflowChecks(pushes int) {
	defer r.server.locked()()
	r.workflowTimeouts = pushes
}

func listRules(c *call) answer {
	onOtherBranch := func(r rule) bool { return string(r.branch) != c.PathValue("branch") }
	return ok(page(c, slices.DeleteFunc(slices.Clone(c.repo.rules), onOtherBranch)))
}

// refusal is the reason in an "ng" line, and the text on band 2.
type refusal struct{ reason, text string }

// check is what one push must pass. It runs before git's receive-pack and not
// in a hook, since a hook cannot choose the reason in the "ng" line.
type check struct {
	repo          *Repo
	updates       []policy.Update
	rules         []rule
	rulesURL      string
	workflows     bool
	timesOut      bool // the check of workflow files does
	defaultBranch policy.Branch
}

func (c check) binds(u policy.Update, ruleType string) bool {
	branch, isBranch := u.Ref.Branch()
	return isBranch && !u.Old.IsZero() && !u.New.IsZero() && slices.Contains(c.rules, rule{ruleType, branch})
}

func (c check) needed() bool {
	return slices.ContainsFunc(c.updates, func(u policy.Update) bool {
		return c.workflows || c.timesOut || refusedName(u) || c.binds(u, noForcePush) || c.binds(u, pullOnly)
	})
}

func (c check) run(pack io.Reader) map[policy.Ref]refusal {
	if !c.needed() {
		return nil
	}
	quarantine, err := os.MkdirTemp(c.repo.server.options.Dir, "quarantine-")
	if err != nil {
		return map[policy.Ref]refusal{c.updates[0].Ref: {reason: "failed"}}
	}
	defer os.RemoveAll(quarantine)
	env := []string{
		"GIT_OBJECT_DIRECTORY=" + quarantine,
		"GIT_ALTERNATE_OBJECT_DIRECTORIES=" + filepath.Join(c.repo.Dir, "objects"),
	}
	// A pack that fails here fails in receive-pack too, which says why.
	if _, err := c.repo.git(env, pack, "index-pack", "--stdin", "--fix-thin"); err != nil {
		return nil
	}
	refusals := map[policy.Ref]refusal{}
	for _, u := range c.updates {
		if why := c.judge(env, u); why.reason != "" {
			refusals[u.Ref] = why
		}
	}
	return refusals
}

func (c check) judge(env []string, u policy.Update) refusal {
	if refusedName(u) {
		return refusal{"pre-receive hook declined", fmt.Sprintf(
			"error: Sorry, refs that are 40 hex characters, start with 'refs/' "+
				"or are longer than 255 bytes are not allowed: %s\n",
			u.Ref)}
	}
	var violations string
	if c.binds(u, noForcePush) {
		if _, err := c.repo.git(env, nil, "merge-base", "--is-ancestor", u.Old.String(), u.New.String()); err != nil {
			violations += "- Cannot force-push to this branch\n\n"
		}
	}
	if c.binds(u, pullOnly) {
		violations += "- Changes must be made through a pull request.\n\n"
	}
	if violations != "" {
		return refusal{"push declined due to repository rule violations", fmt.Sprintf(
			"error: GH013: Repository rule violations found for %s.\nReview all repository rules at %s?ref=%s\n\n%s",
			u.Ref, c.rulesURL, url.QueryEscape(string(u.Ref)), violations)}
	}
	if c.timesOut {
		return refusal{reason: "Unable to determine if workflow can be created or updated due to timeout; " +
			"`workflows` scope may be required."}
	}
	if path := c.changedWorkflow(env, u); path != "" {
		return refusal{reason: "refusing to allow a GitHub App to create or update workflow `" + path +
			"` without `workflows` permission"}
	}
	return refusal{}
}

// changedWorkflow returns a workflow file that the update may not add or change, or "".
func (c check) changedWorkflow(env []string, u policy.Update) string {
	if !c.workflows || u.New.IsZero() {
		return ""
	}
	names := []string{"--name-only", "--no-renames", "--diff-filter=AM", "--", ".github/workflows"}
	for _, command := range [][]string{
		{"log", "--format=", "--full-history", u.New.String(), "--not", "--all"},
		{"diff", cmp.Or(u.Old, c.repo.tip(c.defaultBranch)).String(), u.New.String()},
	} {
		// If git fails because a commit is missing, receive-pack will refuse the push.
		changed, _ := c.repo.git(env, nil, append(command, names...)...)
		if path, _, _ := strings.Cut(strings.TrimSpace(changed), "\n"); path != "" {
			return path
		}
	}
	return ""
}
