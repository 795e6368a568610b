// Package judge gathers what the identity rule needs to know, from the mirror,
// the store and upstream, and calls it. The rule itself is policy.Rule, and
// policy.History has a picture of the commits that it looks at.
//
// Start at [Judge.Open], then [Case.JudgeUpdate] or [Case.JudgeBranch]. The stages
// of a judgement are listed in update.go.
package judge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/git/mirror"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Judge opens cases.
type Judge struct {
	Config   *config.Source
	Store    *store.Store
	App      GitHub
	Upstream Upstream
	Repos    Repos
}

// GitHub is what the judge asks of the REST API. The usual push asks nothing.
type GitHub interface {
	OpenPulls(ctx context.Context, repo policy.Repo, head policy.Branch) ([]githubapp.Pull, error)
	MergedPulls(ctx context.Context, repo policy.Repo, head policy.Branch) ([]githubapp.MergedPull, error)
	Activity(ctx context.Context, repo policy.Repo, branch policy.Branch) ([]githubapp.Activity, error)
	Bot(ctx context.Context) (policy.Account, error)
}

// Upstream is what the judge asks over git's protocol.
type Upstream interface {
	Branches(ctx context.Context, repo policy.Repo, names ...policy.Branch) (upstream.Branches, error)
	List(ctx context.Context, target upstream.Target, prefixes []policy.Ref, visit func(gitwire.Listed)) error
	FetchCommits(ctx context.Context, target upstream.Target, wants upstream.Wants) (io.ReadCloser, error)
}

// Repos gives a repository's policy, and says what a run may read.
type Repos interface {
	Policy(ctx context.Context, repo policy.Repo) (config.Policy, error)
	Scope(ctx context.Context, run *store.Run, name policy.RepoName) (repos.Scope, error)
}

// Case is one look at a run's branch. It is for one goroutine. Whoever has it judge must Close it.
type Case struct {
	Run      *store.Run // its Base may be retargeted; Save stores that
	Policy   config.Policy
	Branches upstream.Branches
	Graph    *history.Graph // of the mirror and, once it has proved whole, the pushed pack

	judge   *Judge
	mirror  *mirror.Mirror
	limits  history.Limits
	rule    *policy.Rule
	claimed map[policy.SearchKey]bool // see Claim

	// What has been read or asked, so that it is done once.
	parsed         map[oid.ID]*policy.Commit
	patches        map[oid.ID]history.Patch
	patchIDs       map[oid.ID]policy.Digest
	originals      map[oid.ID]*policy.Original
	hasStart       bool
	askedForPull   bool
	refs           []placedTip // upstream's branches and tags; nil until the usual sources are not enough
	groupRuns      []*store.Run
	groupBases     []oid.ID
	searchedAbroad map[policy.SearchKey]bool
	sightings      map[oid.ID]sighting
	borrowed       policy.Set
	quarantines    []*mirror.Quarantine // of what is borrowed

	beforePush map[policy.Branch]oid.ID // see After

	judgement *policy.Judgement // the last by the general rule

	// What Save and SaveForwarded store.
	retargeted string // why the base changed
	seen       map[store.TipKind]oid.ID
	keptPushes []keptPush
	heirs      []policy.Original
	foundByBot []oid.ID // see store.Tx.AddPushedByBot
}

// Open starts a case on what upstream has said of the run's branch and base.
func (j *Judge) Open(ctx context.Context, run *store.Run, m *mirror.Mirror, tips upstream.Branches) (*Case, error) {
	rules, err := j.Repos.Policy(ctx, run.Repository())
	if err != nil {
		return nil, err
	}
	c := &Case{
		Run:      run,
		Policy:   rules,
		Branches: tips,
		Graph:    m.Graph,
		judge:    j,
		mirror:   m,
		limits:   HistoryLimits(j.Config.For(ctx).Limits),
		rule:     NewRule(run, rules),

		claimed:        map[policy.SearchKey]bool{},
		parsed:         map[oid.ID]*policy.Commit{},
		patches:        map[oid.ID]history.Patch{},
		patchIDs:       map[oid.ID]policy.Digest{},
		originals:      map[oid.ID]*policy.Original{},
		searchedAbroad: map[policy.SearchKey]bool{},
		sightings:      map[oid.ID]sighting{},
		borrowed:       policy.Set{},
		seen:           map[store.TipKind]oid.ID{},
	}
	if run.BaseIsDefault && c.BaseTip().IsZero() && !c.defaultTip().IsZero() {
		c.retargeted = fmt.Sprintf("the base follows the default branch from %s to %s", run.Base, tips.Default)
		run.Base = tips.Default
	}
	return c, nil
}

// Close removes what the case has fetched from pull requests and other repositories.
func (c *Case) Close() {
	for _, quarantine := range c.quarantines {
		quarantine.Close()
	}
	c.quarantines = nil
}

// NewRule returns a run's identity rule, without its start state.
func NewRule(run *store.Run, rules config.Policy) *policy.Rule {
	return &policy.Rule{
		Run:           string(run.ID),
		Branch:        run.Branch,
		Author:        run.Author,
		Bot:           run.Committer,
		Began:         run.CreatedAt,
		TrailerKeys:   rules.TrailerKeys,
		CoAuthors:     rules.CoAuthors,
		Modes:         rules.Modes,
		SamePatch:     rules.Carried == config.SamePatch,
		AnyPatch:      rules.Carried == config.AnyPatch,
		RefuseOutside: rules.OutsideCommits == config.RefuseOutside,
	}
}

// wholeRule returns a run's identity rule with all that the store adds to it.
func (c *Case) wholeRule(ctx context.Context, run *store.Run) (rule *policy.Rule, err error) {
	rule = NewRule(run, c.Policy)
	rule.Start, err = c.judge.Store.StartState(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	if run.TokenRun != "" || run.MadeByPush { // a child is made only when its commits are pushed
		owner, err := c.judge.Store.Run(ctx, run.TokenOwner())
		if err != nil {
			return nil, err
		}
		rule.Began = owner.CreatedAt
	}
	rule.Aliases, err = c.aliases(ctx, run)
	return rule, err
}

// aliases returns the addresses that are bound to the run's requester.
func (c *Case) aliases(ctx context.Context, run *store.Run) ([]string, error) {
	binding, err := c.judge.Store.Binding(ctx, run.Requester)
	if errors.Is(err, store.ErrNotFound) || binding.ID != run.Account.ID {
		return nil, nil
	}
	var addresses []string
	for _, principal := range append(binding.Aliases, binding.Principal) {
		if principal.Surface() == "email" {
			addresses = append(addresses, principal.ID())
		}
	}
	return addresses, err
}

func (c *Case) readStart(ctx context.Context) error {
	if c.hasStart {
		return nil
	}
	rule, err := c.wholeRule(ctx, c.Run)
	if err != nil {
		return err
	}
	c.rule = rule
	c.hasStart = true
	return nil
}

// Claim takes the sandbox's word that the run made a commit which only looks older than the run.
func (c *Case) Claim(id oid.ID) error {
	if !c.Graph.IsCommit(id) {
		return api.Invalidf("--mine names %s, which is not among the commits to fix", id.Short())
	}
	commit, err := c.commit(id)
	if err != nil {
		return err
	}
	c.claimed[commit.Keys.Dated] = true // the key outlives a repair's new ids
	return nil
}

// Require makes the branch's and the base's tips readable. It fails unless the ids
// are commits of the pack or of upstream.
func (c *Case) Require(ctx context.Context, ids ...oid.ID) error {
	if err := c.ensure(ctx, c.Tip(), c.BaseTip()); err != nil {
		return err
	}
	for _, id := range ids {
		if !id.IsZero() && !c.Graph.IsCommit(id) {
			return api.Invalidf("%s is no commit of this branch or of upstream", id.Short())
		}
	}
	return nil
}

// HistoryLimits returns the limits that bound a walk.
func HistoryLimits(limits config.Limits) history.Limits {
	return history.Limits{
		Commits:     limits.MaxCommits,
		CommitBytes: limits.MaxCommitBytes,
		TreeBytes:   limits.MaxTreeBytes,
		TreeEntries: int64(limits.MaxTreeEntries),
		TreeDepth:   limits.MaxTreeDepth,
	}
}

// Tip returns the branch's tip upstream, or zero if it is absent.
func (c *Case) Tip() oid.ID { return c.Branches.Tips[c.Run.Branch] }

// BaseTip returns the base's tip upstream, or zero if it is gone.
func (c *Case) BaseTip() oid.ID { return c.Branches.Tips[c.Run.Base] }

func (c *Case) defaultTip() oid.ID { return c.Branches.Tips[c.Branches.Default] }

// RefRule says which refs a run may move, given what upstream has said.
func RefRule(run *store.Run, rules config.Policy, branches upstream.Branches) policy.RefRule {
	rule := policy.RefRule{
		Guarded:   policy.Guarded{Default: branches.Default, Protected: rules.ProtectedBranches},
		Branch:    run.Branch,
		MayDelete: run.StartTip.IsZero(),
	}
	// With no default branch, the next one pushed would become it; and a push to
	// a symbolic ref moves the branch behind it.
	if branches.Tips[branches.Default].IsZero() || branches.Symbolic[run.Branch] {
		rule.Guarded.Protected = append(slices.Clip(rule.Guarded.Protected), string(run.Branch))
	}
	return rule
}

// PullOf picks the run's pull request from those open for its branch.
func PullOf(run *store.Run, open []githubapp.Pull) *githubapp.Pull {
	if len(open) == 0 {
		return nil
	}
	onBase := slices.IndexFunc(open, func(pull githubapp.Pull) bool { return pull.Base == run.Base })
	return &open[max(0, onBase)]
}

// RetargetBase makes the pull request's base the run's, and reports whether that is a change.
func (c *Case) RetargetBase(ctx context.Context, pull *githubapp.Pull) (changed bool, err error) {
	if pull == nil || pull.Base == c.Run.Base {
		return false, nil
	}
	now, err := c.judge.Upstream.Branches(ctx, c.Run.Repository(), pull.Base)
	if err != nil {
		return false, err
	}
	why := fmt.Sprintf("the base follows the pull request from %s to %s", c.Run.Base, pull.Base)
	c.changeBase(pull.Base, now.Tips[pull.Base], why)
	return true, nil
}

func (c *Case) followOpenPull(ctx context.Context) (changed bool, err error) {
	c.askedForPull = true
	open, err := c.judge.App.OpenPulls(ctx, c.Run.Repository(), c.Run.Branch)
	if err != nil {
		return false, fmt.Errorf("ask for the branch's pull request: %w", err)
	}
	return c.RetargetBase(ctx, PullOf(c.Run, open))
}

// ensure makes tips that upstream has just listed readable.
func (c *Case) ensure(ctx context.Context, tips ...oid.ID) error {
	return c.mirror.Ensure(ctx, slices.DeleteFunc(slices.Clone(tips), c.Graph.Has)...)
}

// stillThere returns those of some past tips that can still be read or fetched.
func (c *Case) stillThere(ctx context.Context, tips ...oid.ID) ([]oid.ID, error) {
	for _, tip := range tips {
		if err := c.ensure(ctx, tip); err != nil && !errors.Is(err, mirror.ErrGone) {
			return nil, err
		}
	}
	return c.readable(tips), nil
}

func (c *Case) readable(ids []oid.ID) []oid.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id oid.ID) bool { return !c.Graph.Has(id) })
}
