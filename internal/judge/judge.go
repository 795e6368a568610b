// Package judge gathers what the identity rule needs to know, from the mirror,
// the store and upstream, and calls it. It decides nothing itself.
//
// Start at [Judge.Open], then [Case.JudgeUpdate] or [Case.JudgeBranch].
package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/repos"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Judge opens cases.
type Judge struct {
	Store    *store.Store
	App      *githubapp.App
	Upstream *upstream.Client
	Repos    *repos.Directory
	Config   *config.Source
}

// Case is one look at a run's branch. It is for one goroutine.
type Case struct {
	Run      *store.Run // its Base follows the pull request; Save stores that
	Policy   config.Policy
	Branches upstream.Branches
	Graph    *history.Graph // of the mirror and, once it has proved whole, the pushed pack

	judge      *Judge
	mirror     *mirror.Mirror
	limits     history.Limits
	retargeted bool
	seen       map[store.TipKind]oid.ID
}

// Open starts a case on what upstream has said of the run's branch and base.
func (j *Judge) Open(ctx context.Context, run *store.Run, m *mirror.Mirror, branches upstream.Branches) (*Case, error) {
	rules, err := j.Repos.Policy(ctx, run.Repository())
	return &Case{
		Run: run, Policy: rules, Branches: branches,
		judge: j, mirror: m, Graph: m.Graph, limits: HistoryLimits(j.Config.For(ctx).Limits), seen: map[store.TipKind]oid.ID{},
	}, err
}

// Tip returns the branch's tip upstream, or zero if it is absent.
func (c *Case) Tip() oid.ID { return c.Branches.Tips[c.Run.Branch] }

// BaseTip returns the base's tip upstream, or zero if it is gone.
func (c *Case) BaseTip() oid.ID { return c.Branches.Tips[c.Run.Base] }

// RefRule says which refs a run may move, given what upstream has said.
func RefRule(run *store.Run, rules config.Policy, branches upstream.Branches) policy.RefRule {
	rule := policy.RefRule{
		Guarded: policy.Guarded{Default: branches.Default, Protected: rules.ProtectedBranches},
		Branch:  run.Branch, MayDelete: run.StartTip.IsZero(),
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
	return &open[max(0, slices.IndexFunc(open, func(p githubapp.Pull) bool { return p.Base == run.Base }))]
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
	c.Run.Base, c.Branches.Tips[pull.Base], c.retargeted = pull.Base, now.Tips[pull.Base], true
	return true, nil
}

func (c *Case) followOpenPull(ctx context.Context) (changed bool, err error) {
	if err := c.judge.Repos.Spend(c.Run.ID); err != nil {
		return false, err
	}
	open, err := c.judge.App.OpenPulls(ctx, c.Run.Repository(), c.Run.Branch)
	if err != nil {
		return false, fmt.Errorf("ask for the branch's pull request: %w", err)
	}
	return c.RetargetBase(ctx, PullOf(c.Run, open))
}

// Save stores what the case learnt: a new base, and the tips that it relied on.
func (c *Case) Save(tx *store.Tx) error {
	for kind, tip := range c.seen {
		if err := tx.AddTip(c.Run.ID, kind, tip); err != nil {
			return err
		}
	}
	if !c.retargeted {
		return nil
	}
	run, err := tx.Run(c.Run.ID)
	if err != nil || run.Base == c.Run.Base {
		return err
	}
	record := run.Record(api.KindRun)
	record.Action, record.Reason = "retargeted", fmt.Sprintf("the base follows the pull request from %s to %s", run.Base, c.Run.Base)
	run.Base = c.Run.Base
	_, err = tx.Append(record)
	return errors.Join(err, tx.SaveRun(run))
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
