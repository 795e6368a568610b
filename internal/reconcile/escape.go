package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/githubapp"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/judge"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// A recorded commit has escaped once it is on a branch to which the door did not
// push it. No rewrite reaches it there, so all that is left is to tell people.

// PullLister lists the merged pull requests of a branch.
type PullLister interface {
	MergedPulls(ctx context.Context, repo policy.Repo, head policy.Branch) ([]githubapp.MergedPull, error)
}

// LookForEscapes has Watch search the repository's branches, if it has recorded commits.
func (r *Reconciler) LookForEscapes(repo policy.Repo) { r.needsSearch.Store(repo.ID, repo) }

// searchForEscapes searches the repositories for which that was asked, each at most once in searchEvery.
func (r *Reconciler) searchForEscapes(ctx context.Context) error {
	const searchEvery = 30 * time.Second
	var failures []error
	for _, value := range r.needsSearch.Range {
		repo := value.(policy.Repo)
		if last, ok := r.searched.Load(repo.ID); ok && time.Since(last.(time.Time)) < searchEvery {
			continue
		}
		r.needsSearch.Delete(repo.ID)
		failures = append(failures, r.findEscapesOnBranches(ctx, repo))
	}
	return errors.Join(failures...)
}

// findEscapesOf comes before any of a run's recorded commits is taken off the list.
func (r *Reconciler) findEscapesOf(ctx context.Context, run *store.Run) error {
	if err := r.findEscapesOnBranches(ctx, run.Repository()); err != nil {
		return err
	}
	return r.findEscapesInPulls(ctx, run)
}

// escape is a recorded commit, and where it was found.
type escape struct {
	store.Recorded
	into policy.Branch
}

func (r *Reconciler) findEscapesOnBranches(ctx context.Context, repo policy.Repo) error {
	recorded, err := r.Store.RecordedIn(ctx, repo.ID)
	if err != nil || len(recorded) == 0 {
		return err
	}
	r.searched.Store(repo.ID, time.Now())
	search := branchSearch{recorded: recorded, tips: map[policy.Branch]oid.ID{}}
	prefixes := []policy.Ref{"HEAD", "refs/heads/"}
	err = r.Upstream.List(ctx, upstream.Target{Repo: repo}, prefixes, func(listed gitwire.Listed) {
		if listed.Ref == "HEAD" {
			search.defaultBranch, _ = listed.Target.Branch()
		} else if branch, ok := listed.Ref.Branch(); ok && listed.Target == "" {
			search.branches = append(search.branches, branch)
			search.tips[branch] = listed.ID
		}
	})
	if err != nil {
		return err
	}
	var escapes []escape
	err = r.Mirrors.With(ctx, repo, func(m *mirror.Mirror) (err error) {
		escapes, err = search.run(ctx, m)
		return err
	})
	if err != nil {
		return err
	}
	return r.storeEscapes(ctx, escapes)
}

// branchSearch looks for a repository's recorded commits on its branches.
type branchSearch struct {
	recorded      []store.Recorded
	branches      []policy.Branch
	tips          map[policy.Branch]oid.ID
	defaultBranch policy.Branch
}

func (s branchSearch) run(ctx context.Context, m *mirror.Mirror) ([]escape, error) {
	var commits []oid.ID
	pushedTo := map[policy.Branch]policy.Set{}
	for _, recorded := range s.recorded {
		commits = append(commits, recorded.Commit)
		if pushedTo[recorded.Branch] == nil {
			pushedTo[recorded.Branch] = policy.Set{}
		}
		pushedTo[recorded.Branch][recorded.Commit] = true
	}
	// The branches that never had a recorded push are searched in one walk, the default branch first.
	others := []policy.Branch{s.defaultBranch}
	otherTips := []oid.ID{s.tips[s.defaultBranch]}
	var allTips []oid.ID
	for _, branch := range s.branches {
		allTips = append(allTips, s.tips[branch])
		if pushedTo[branch] == nil {
			others = append(others, branch)
			otherTips = append(otherTips, s.tips[branch])
		}
	}
	if err := m.Ensure(ctx, allTips...); err != nil {
		return nil, err
	}
	tipOf, err := m.Graph.FirstToReach(ctx, otherTips, commits)
	if err != nil {
		return nil, err
	}
	foundOn := map[oid.ID]policy.Branch{}
	for branch, pushed := range pushedTo {
		unmerged, err := m.Graph.Difference(ctx, []oid.ID{s.tips[branch]}, s.tips[s.defaultBranch])
		if err != nil {
			return nil, err
		}
		for _, id := range unmerged {
			if !pushed[id] {
				foundOn[id] = branch
			}
		}
	}
	for id, i := range tipOf {
		foundOn[id] = others[i]
	}
	var escapes []escape
	for _, recorded := range s.recorded {
		if branch, found := foundOn[recorded.Commit]; found {
			escapes = append(escapes, escape{recorded, branch})
		}
	}
	return escapes, nil
}

// findEscapesInPulls finds what a squash or a rebase has merged. Those make new
// commits, which keep the names, so only the pull request's head shows it.
func (r *Reconciler) findEscapesInPulls(ctx context.Context, run *store.Run) error {
	merged, err := r.App.MergedPulls(ctx, run.Repository(), run.Branch)
	if err != nil || len(merged) == 0 {
		return err
	}
	recorded, err := r.Store.RecordedOn(ctx, run.RepoID, run.Branch)
	if err != nil {
		return err
	}
	var escapes []escape
	err = r.Mirrors.With(ctx, run.Repository(), func(m *mirror.Mirror) error {
		for _, pull := range merged {
			if err := m.Ensure(ctx, pull.Head, pull.MergeCommit); err != nil {
				return err
			}
			// What a true merge has brought is on the base itself.
			held, err := judge.HeldRecorded(ctx, m.Graph, recorded, pull.Head, pull.MergeCommit)
			if err != nil {
				return err
			}
			for _, commit := range held {
				escapes = append(escapes, escape{commit, pull.Base})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.storeEscapes(ctx, escapes)
}

// storeEscapes adds those that are new to the list, with a record for each run and branch.
func (r *Reconciler) storeEscapes(ctx context.Context, escapes []escape) error {
	if len(escapes) == 0 {
		return nil
	}
	type group struct {
		run  api.RunID
		into policy.Branch
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		commits := map[group][]oid.ID{}
		for _, e := range escapes {
			added, err := tx.AddEscaped(e.Run, e.Commit, e.into)
			if err != nil {
				return err
			}
			if added {
				commits[group{e.Run, e.into}] = append(commits[group{e.Run, e.into}], e.Commit)
			}
		}
		for g, ids := range commits {
			run, err := tx.Run(g.run)
			if err != nil {
				return err
			}
			record := run.Record(api.KindRun)
			record.Action = "escaped"
			record.Commits = ids
			record.Reason = fmt.Sprintf("merged into %s with a foreign identity, where no rewrite can reach it",
				policy.Escape(string(g.into)))
			if _, err := tx.Append(record); err != nil {
				return err
			}
		}
		return nil
	})
}
