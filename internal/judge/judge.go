// Package judge gathers what the identity rule needs to know, from the mirror,
// the store and upstream, and calls it. It decides nothing itself.
//
// Start at [Judge.Open], then [Case.Push] or [Case.Whole].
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
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// Judge opens cases.
type Judge struct {
	Store    *store.Store
	App      *githubapp.App
	Upstream *upstream.Client
	Repos    *repos.Directory
	Limits   config.Limits
}

// Case is one look at a run's branch. It is for one goroutine.
type Case struct {
	Run      *store.Run // its Base follows the pull request; Save stores that
	Policy   config.Policy
	Branches upstream.Branches

	judge      *Judge
	mirror     *mirror.Mirror
	graph      *history.Graph
	retargeted bool
	seen       map[store.TipKind]oid.ID
}

// Open starts a case on what upstream has said of the run's branch and base.
func (j *Judge) Open(ctx context.Context, run *store.Run, m *mirror.Mirror, branches upstream.Branches) (*Case, error) {
	rules, err := j.Repos.Policy(ctx, run.Repository())
	own := *run
	return &Case{
		Run: &own, Policy: rules, Branches: branches,
		judge: j, mirror: m, graph: m.Graph, seen: map[store.TipKind]oid.ID{},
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

// Modes returns what a push of the run does about foreign identities.
func Modes(run *store.Run, rules config.Policy) policy.Modes {
	if run.Strict {
		return policy.Modes{Author: policy.Reject, Committer: policy.Reject, Trailer: policy.Reject}
	}
	return rules.Modes
}

// PullOf picks the run's pull request from those open for its branch.
func PullOf(run *store.Run, open []githubapp.Pull) *githubapp.Pull {
	if len(open) == 0 {
		return nil
	}
	return &open[max(0, slices.IndexFunc(open, func(p githubapp.Pull) bool { return p.Base == run.Base }))]
}

// Follow makes the pull request's base the run's, and reports whether that is a change.
func (c *Case) Follow(ctx context.Context, pull *githubapp.Pull) (changed bool, err error) {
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
	return c.Follow(ctx, PullOf(c.Run, open))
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
	record := Record(api.KindRun, run)
	record.Action, record.Reason = "retargeted", fmt.Sprintf("the base follows the pull request from %s to %s", run.Base, c.Run.Base)
	run.Base = c.Run.Base
	_, err = tx.Append(record)
	return errors.Join(err, tx.SaveRun(run))
}

// Record starts an audit record about a run.
func Record(kind api.Kind, run *store.Run) api.Record {
	return api.Record{
		Kind: kind, Run: run.ID, Requester: run.Requester, Steerers: run.Steerers,
		Repo: run.Repo, RepoID: run.RepoID, Branch: run.Branch,
	}
}

// Describe puts a judgement in a record. Of a refusal it keeps only the start:
// nothing of it reached upstream, and a sandbox can repeat it at will.
func Describe(record *api.Record, run *store.Run, j *policy.Judgement) {
	const mostOfARefusal = 1000
	judged := j.Judged
	record.Author, record.Committer, record.Findings, record.Carried = run.Author, run.Committer, j.Findings, j.Carried
	if record.Verdict == policy.Refused {
		judged = judged[max(0, len(judged)-mostOfARefusal):]
		record.Findings = j.Findings[:min(len(j.Findings), mostOfARefusal)]
	}
	record.Commits = nil
	for _, c := range judged {
		record.Commits = append(record.Commits, c.ID)
	}
}

func (j *Judge) historyLimits() history.Limits {
	return history.Limits{
		Commits: j.Limits.MaxCommits, CommitBytes: j.Limits.MaxCommitBytes, TreeBytes: j.Limits.MaxTreeBytes,
		TreeEntries: int64(j.Limits.MaxTreeEntries), TreeDepth: j.Limits.MaxTreeDepth,
	}
}

// Refusal returns the refusal that err amounts to, or nil if it is the door's
// own failure to decide.
func Refusal(err error) *policy.Refusal {
	missing := func(id oid.ID) *policy.Refusal {
		return &policy.Refusal{Code: policy.MissingObject, Reason: fmt.Sprintf("the push needs %s, which is neither in its pack nor upstream", id),
			Hints: []string{"send a whole pack: `git fetch --prune origin && git push --no-thin`; in a shallow clone, `git fetch --unshallow` first"}}
	}
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		return refusal
	} else if limit, ok := errors.AsType[*packfile.LimitError](err); ok {
		return &policy.Refusal{Code: policy.LimitExceeded, Reason: fmt.Sprintf("this is past the door's limits.%s of %d", limit.Limit, limit.Max),
			Hints: []string{"push less at once, or keep large files out of git; only the door's operator can raise the limit"}}
	} else if e, ok := errors.AsType[*packfile.MissingBaseError](err); ok {
		return missing(e.ID)
	} else if e, ok := errors.AsType[*history.MissingError](err); ok {
		return missing(e.ID)
	} else if errors.Is(err, packfile.ErrMalformed) {
		return &policy.Refusal{Code: policy.MalformedPack, Reason: policy.Escape(err.Error()),
			Hints: []string{"check the clone with `git fsck`, then push with stock git"}}
	}
	return nil
}

// Decided returns err as the refusal that it amounts to, or else as it is.
func Decided(err error) error {
	if refusal := Refusal(err); refusal != nil {
		return refusal
	}
	return err
}
