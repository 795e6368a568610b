package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// These look at a step's outcome and not at its means, so they hold for histories that no step foresees.

// checkKeepsNewLines fails with a conflict if a tree lacks a line that the tip has, and that only the sandbox wrote.
func (r *repair) checkKeepsNewLines(ctx context.Context, own []policy.Facts, tree oid.ID) error {
	before, err := r.Graph.TreeOf(r.result.Tip)
	if err != nil {
		return err
	}
	outcome, err := r.Graph.ChangedLines(ctx, before, tree)
	if err != nil {
		return err
	}
	for moved := range outcome.Added {
		delete(outcome.Removed, moved)
	}
	var paths []string
	for _, f := range own {
		if len(outcome.Removed) == 0 || f.WasOnBranch || f.Standing != policy.Unpublished {
			continue
		}
		written, err := r.newLines(ctx, f)
		if err != nil {
			return err
		}
		for line := range written {
			if path, isGone := outcome.Removed[line]; isGone {
				paths = append(paths, path)
			}
		}
	}
	if len(paths) > 0 {
		return &conflictError{paths: paths}
	}
	return nil
}

// checkKeepsPeoplesLines declines if the result lacks a line that the tip had, and that a person pushed to the branch.
func (r *repair) checkKeepsPeoplesLines(ctx context.Context) error {
	before, beforeErr := r.Graph.TreeOf(r.Tip)
	after, afterErr := r.Graph.TreeOf(r.result.Tip)
	upstream, upstreamErr := r.Graph.TreeOf(r.BranchTip)
	outcome, err := r.Graph.ChangedLines(ctx, before, after)
	undone, undoneErr := r.Graph.ChangedLines(ctx, upstream, after)
	if err := errors.Join(beforeErr, afterErr, upstreamErr, err, undoneErr); err != nil {
		return err
	}
	for _, f := range r.result.Before.History.Commits {
		if len(outcome.Removed) == 0 || !f.PastTheDoor || f.Standing != policy.InStart {
			continue
		}
		written, err := r.newLines(ctx, f)
		if err != nil {
			return err
		}
		for line, path := range written {
			isGone := outcome.Removed[line] == path && undone.Removed[line] == path && undone.Added[line] == ""
			if isGone {
				return r.decline("that would undo what a person wrote in "+listPaths([]string{path}), []string{
					"ask them to rebase the branch onto its base, which leaves one copy of each commit",
				})
			}
		}
	}
	return nil
}

// newLines returns the lines that a commit has, and that neither its parents nor the version that it copies have.
func (r *repair) newLines(ctx context.Context, f policy.Facts) (lines map[string]string, err error) {
	earlier := []oid.ID{{}}
	if len(f.Parents) > 0 {
		earlier = slices.Clone(f.Parents)
	}
	if f.Match != nil && r.Graph.CanRead(f.Match.Version) {
		earlier = append(earlier, f.Match.Version)
	}
	if version, found := r.madeFrom[f.ID]; found {
		earlier = append(earlier, version)
	}
	for i, id := range earlier {
		tree, err := r.Graph.TreeOf(id)
		if err != nil {
			return nil, err
		}
		change, err := r.Graph.ChangedLines(ctx, tree, f.Tree)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			lines = change.Added
		}
		for line := range lines {
			if _, isNew := change.Added[line]; !isNew {
				delete(lines, line)
			}
		}
	}
	return lines, nil
}

var errSquashed = errors.New("a copy also holds lines of upstream's other commits")

// checkRestIsOwn fails if what a copy holds beyond its original is upstream's work too.
// As a commit of the run's own, that would lose its author.
func (r *repair) checkRestIsOwn(ctx context.Context, f policy.Facts, plain oid.ID) error {
	if plain == f.Tree || f.Match.WasOnBranch { // the branch's other commits are protected, and so come back
		return nil
	}
	tip, err := r.door.TipWith(ctx, f.Match.Original.ID)
	if err != nil {
		return err
	}
	if tip.IsZero() {
		return nil
	}
	published, err := r.Graph.TreeOf(tip)
	if err != nil {
		return err
	}
	merged, err := r.Graph.Merge(ctx, history.Merge{Base: plain, Ours: published, Theirs: f.Tree})
	if err != nil {
		return err
	}
	if len(merged.Absorbed) > 0 {
		return errSquashed
	}
	return nil
}
