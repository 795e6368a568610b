package runs

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// ForBranch returns the run of the scope that a branch belongs to. If that is a
// child which no push has made yet, it is a draft, with its parent's id.
func ForBranch(scope repos.Scope, branch policy.Branch) (run *store.Run, isDraft bool) {
	isOn := func(run *store.Run) bool { return run.HasBranch() && run.Branch == branch }
	if i := slices.IndexFunc(scope.Writers, isOn); i >= 0 {
		return scope.Writers[i], false
	}
	covers := func(run *store.Run) bool { return run.BranchPrefix.Covers(branch) }
	if i := slices.IndexFunc(scope.Writers, covers); i >= 0 {
		return draftChild(scope.Writers[i], branch), true
	}
	if scope.Run.BranchPrefix == "" {
		return scope.Run, false
	}
	// The push will be refused. This gives its hint a name that works.
	name := "work"
	if _, err := policy.ParseBranch(string(branch)); err == nil && branch != scope.Run.Base {
		name = string(branch[strings.LastIndexByte(string(branch), '/')+1:])
	}
	return draftChild(scope.Run, policy.Branch(string(scope.Run.BranchPrefix)+name)), false
}

func draftChild(parent *store.Run, branch policy.Branch) *store.Run {
	child := *parent
	child.Branch = branch
	child.BranchPrefix = ""
	child.MadeByPush = true
	return &child
}

// ForPush returns the run that a sandbox's push is for. The first push of a new
// branch beneath a prefix makes a child run.
func (s *Service) ForPush(ctx context.Context, scope repos.Scope, updates []policy.Update) (*store.Run, error) {
	branch, _ := updates[0].Ref.Branch()
	run, isDraft := ForBranch(scope, branch)
	if !isDraft {
		return run, nil
	}
	if len(updates) > 1 || updates[0].New.IsZero() {
		return nil, &policy.Refusal{
			Code:   policy.RefNotAllowed,
			Reason: "a new branch is pushed by itself, and cannot be deleted before that",
			Hints:  []string{"push one branch at a time: git push --no-follow-tags -u origin HEAD"},
		}
	}
	if err := s.Repos.Spend(run.Payer()); err != nil {
		return nil, err
	}
	request := api.CreateRun{Repo: run.Repo, Branch: branch, Base: run.Base, Parent: run.ID, ShareToken: true}
	c := &creation{service: s, config: s.Config.For(ctx), request: request, byPush: true}
	err := c.create(ctx)
	problem, refused := errors.AsType[*api.Error](err)
	switch {
	case !refused:
		return c.run, err
	case problem.Code == policy.Unavailable:
		return nil, errors.New(problem.Message) // its text is for the bot, not for a sandbox
	case problem.Code == api.BranchBusy:
		// Another push of the same branch may have made the child a moment ago.
		if other, err := s.Store.Run(ctx, problem.Run); err == nil && other.TokenOwner() == run.TokenOwner() {
			return other, nil
		}
		problem = errBranchExists(branch)
	}
	return nil, c.refuseChild(ctx, problem)
}

// refuseChild tells a sandbox why its push made no child, and what to do instead.
func (c *creation) refuseChild(ctx context.Context, problem *api.Error) error {
	refusal := &policy.Refusal{Code: problem.Code, Reason: problem.Message}
	switch problem.Code {
	case policy.LimitExceeded: // its message has the way out
	case policy.RefNotAllowed, policy.DefaultBranch:
		refusal.Hints = []string{c.renameHint(ctx)}
	default:
		refusal.Hints = []string{"ask the bot for a new run"}
	}
	if !slices.Contains(policy.PushCodes(), refusal.Code) {
		refusal.Code = policy.RefNotAllowed
	}
	return refusal
}

// renameHint proposes a name that no branch has, and that lies within no branch beneath the prefix.
func (c *creation) renameHint(ctx context.Context) string {
	prefix := string(c.parent.BranchPrefix)
	name := strings.ReplaceAll(strings.TrimPrefix(string(c.request.Branch), prefix), "/", "-")
	other := policy.Branch(prefix + name + "-" + strings.ToLower(rand.Text()[:4]))

	rules := c.service.Repos.KnownPolicy(ctx, c.parent.Repository())
	guarded := policy.Guarded{Protected: rules.ProtectedBranches}
	if !rules.AllowsBranch(other) || guarded.Has(other) {
		return "give the branch a name that the door's policy allows, or ask the bot for a new run"
	}
	return "use another name: `git branch -m " + other.Quoted() + " && git push -u origin HEAD`"
}

func errBranchExists(branch policy.Branch) *api.Error {
	return api.Errorf(http.StatusConflict, policy.RefNotAllowed, "%s exists already, so it is not this run's", branch)
}
