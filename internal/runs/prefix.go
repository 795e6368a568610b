package runs

import (
	"context"
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/push"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// ForBranch returns the run by which a dry run for a branch is judged. If that is a
// child which no push has made yet, it is a draft, with its parent's id.
func ForBranch(scope repos.Scope, branch policy.Branch) (run *store.Run, isDraft bool) {
	if run := runOn(scope, branch); run != nil {
		return run, false
	}
	if parent := parentFor(scope, branch); parent != nil {
		return draftChild(parent, branch), true
	}
	if scope.Run.BranchPrefix == "" {
		return scope.Run, false
	}
	// The work may get its branch later, as a commit that is signed on a detached HEAD does.
	name := "work"
	if _, err := policy.ParseBranch(string(branch)); err == nil && branch != scope.Run.Base {
		name = path.Base(string(branch))
	}
	return draftChild(scope.Run, policy.Branch(string(scope.Run.BranchPrefix)+name)), false
}

// runOn returns the scope's run on the branch, or nil.
func runOn(scope repos.Scope, branch policy.Branch) *store.Run {
	for _, run := range scope.Writers {
		if run.HasBranch() && run.Branch == branch {
			return run
		}
	}
	return nil
}

// parentFor returns the scope's run whose prefix covers the branch, or nil.
func parentFor(scope repos.Scope, branch policy.Branch) *store.Run {
	for _, run := range scope.Writers {
		if run.BranchPrefix.Covers(branch) {
			return run
		}
	}
	return nil
}

func draftChild(parent *store.Run, branch policy.Branch) *store.Run {
	child := *parent
	child.Branch = branch
	child.BranchPrefix = ""
	child.MadeByPush = true
	return &child
}

// ForPush returns what each update of a sandbox's push is for. It stores nothing:
// the child for a new branch beneath a prefix is stored with the push's verdict.
func (s *Service) ForPush(ctx context.Context, scope repos.Scope, updates []policy.Update) ([]push.Target, error) {
	var targets []push.Target
	children := 0
	for _, update := range updates {
		target := s.targetOf(ctx, scope, update)
		targets = append(targets, target)
		if target.Child != nil {
			children++
		}
	}
	if limits := s.Config.For(ctx).Limits; children > limits.MaxBranchesPerRun {
		return nil, &policy.Refusal{Code: policy.LimitExceeded, Reason: errNoRoom(limits).Message}
	}
	return targets, nil
}

// targetOf gives an update that is for no run to the scope's own, whose rule refuses it.
func (s *Service) targetOf(ctx context.Context, scope repos.Scope, update policy.Update) push.Target {
	branch, isBranch := update.Ref.Branch()
	if !isBranch {
		return push.Target{Run: scope.Run}
	}
	if run := runOn(scope, branch); run != nil {
		return push.Target{Run: run}
	}
	parent := parentFor(scope, branch)
	if parent == nil {
		return push.Target{Run: scope.Run, Instead: s.branchInstead(ctx, scope, update)}
	}
	if update.New.IsZero() {
		return push.Target{Run: parent, Refusal: policy.RefRule{Branch: branch}.Check(update)}
	}
	instead := s.freshName(ctx, parent, update)
	if _, err := policy.ParseNewBranch(string(branch)); err != nil {
		refusal := &policy.Refusal{Code: policy.RefNotAllowed, Reason: err.Error(), Hints: []string{noNameHint}}
		return push.Target{Run: parent, Refusal: refusal, Instead: instead}
	}
	draft := draftChild(parent, branch)
	child := &newChild{service: s, draft: draft, update: update, instead: instead}
	return push.Target{Run: draft, Child: child, Instead: instead}
}

// branchInstead returns where work that was pushed to no branch of the token belongs.
// It is empty if the token has several branches, since only the sandbox knows which.
func (s *Service) branchInstead(ctx context.Context, scope repos.Scope, update policy.Update) policy.Branch {
	for _, run := range scope.Writers {
		if run.BranchPrefix != "" {
			return s.freshName(ctx, run, update)
		}
	}
	if len(scope.Writers) == 1 {
		return scope.Run.Branch
	}
	return ""
}

var unplainCharacters = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// freshName proposes a new branch for refused work, or none if the policy forbids that name.
// It ends with the start of the commit's id, so that it is no other work's branch.
func (s *Service) freshName(ctx context.Context, parent *store.Run, update policy.Update) policy.Branch {
	const maxStem = 24
	prefix := string(parent.BranchPrefix)
	branch, _ := update.Ref.Branch()
	rules := s.Repos.KnownPolicy(ctx, parent.Repository())
	guarded := policy.Guarded{Protected: rules.ProtectedBranches}

	stem, isBeneath := strings.CutPrefix(string(branch), prefix)
	if !isBeneath {
		stem = path.Base(stem)
	}
	stem = unplainCharacters.ReplaceAllString(stem, "-")
	stem = strings.Trim(stem[:min(len(stem), maxStem)], "-")
	if stem == "" || branch == parent.Base || guarded.Has(branch) {
		stem = "work"
	}
	fresh, err := policy.ParseNewBranch(prefix + stem + "-" + update.New.String()[:6])
	if err != nil {
		return ""
	}
	if !rules.AllowsBranch(fresh) || guarded.Has(fresh) {
		return ""
	}
	return fresh
}

const noNameHint = "give the branch a name that the door's policy allows, or ask the bot for a new run"

// newChild is the run for a branch that a push is making.
type newChild struct {
	service  *Service
	draft    *store.Run
	update   policy.Update
	instead  policy.Branch
	creation *creation // set by Check
}

// Check does all that creating the run does, short of storing it.
func (n *newChild) Check(ctx context.Context) (existing *store.Run, err error) {
	s := n.service
	draft := n.draft
	request := api.CreateRun{
		Repo: draft.Repo, Branch: draft.Branch, Base: draft.Base, Parent: draft.ID, ShareToken: true,
	}
	n.creation = &creation{service: s, config: s.Config.For(ctx), request: request, byPush: true}
	err = n.creation.create(ctx)
	if problem, ok := errors.AsType[*api.Error](err); ok && problem.Code == api.BranchBusy {
		other, err := s.Store.Run(ctx, problem.Run)
		if err != nil {
			return nil, err
		}
		if other.TokenOwner() == draft.TokenOwner() {
			return other, nil
		}
		return nil, n.forSandbox(errBranchExists(draft.Branch))
	}
	if err != nil {
		return nil, n.forSandbox(err)
	}
	if !n.update.Old.IsZero() { // with that lease, it could move a branch that somebody makes now
		return nil, explain.Unavailable(string(draft.Branch) + " has moved since git asked for it")
	}
	return nil, nil
}

// Save stores the run, with all that its parent has by now.
func (n *newChild) Save(ctx context.Context, tx *store.Tx, judged *store.Run) (*store.Run, error) {
	c := n.creation
	parent, err := tx.Run(n.draft.ID)
	if err != nil {
		return nil, err
	}
	if err := parent.CheckToken(n.draft.TokenHash, tx.Now); err != nil {
		return nil, err
	}
	start, baseTips, err := tx.Inheritance(parent.ID)
	if err != nil {
		return nil, err
	}
	c.parent = parent
	c.inheritGrants()
	c.run.Steerers = parent.Steerers
	c.run.Base = judged.Base
	c.run.BaseIsDefault = judged.BaseIsDefault
	if err := c.save(ctx, tx, start); err != nil {
		return nil, n.forSandbox(err)
	}
	return c.run, tx.AddTip(c.run.ID, store.BaseTip, baseTips...)
}

// forSandbox turns what the bot would be told into a push's refusal, with a way out for the sandbox.
func (n *newChild) forSandbox(err error) error {
	problem, isProblem := errors.AsType[*api.Error](err)
	if !isProblem {
		return err
	}
	refusal := &policy.Refusal{Code: problem.Code, Reason: problem.Message}
	switch problem.Code {
	case policy.Unavailable:
		return errors.New(problem.Message) // its text is not for a sandbox
	case policy.LimitExceeded: // its message has the way out
	case policy.RefNotAllowed, policy.DefaultBranch:
		refusal.Hints = []string{noNameHint}
		if n.instead != "" {
			refusal.Hints = []string{policy.PushInsteadHint(n.update.New, n.instead)}
		}
	default:
		refusal.Hints = []string{"ask the bot for a new run"}
	}
	if !slices.Contains(policy.PushCodes(), refusal.Code) {
		refusal.Code = policy.RefNotAllowed
	}
	return refusal
}

func errNoRoom(limits config.Limits) *api.Error {
	return api.Errorf(http.StatusUnprocessableEntity, policy.LimitExceeded,
		"a token reaches at most %d other live runs (limits.max_branches_per_run); "+
			"make fewer branches, or have the bot end the run of one that is done", limits.MaxBranchesPerRun)
}

func errBranchExists(branch policy.Branch) *api.Error {
	return api.Errorf(http.StatusConflict, policy.RefNotAllowed, "%s exists already, so it is not this run's", branch)
}
