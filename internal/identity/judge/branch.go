package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// AlreadyMerged returns a refusal if the tip still has the commits of a pull
// request that was squashed or rebased into the base, and else nil.
func (c *Case) AlreadyMerged(ctx context.Context, tip oid.ID) (*policy.Refusal, error) {
	merged, err := c.judge.App.MergedPulls(ctx, c.Run.Repository(), c.Run.Branch)
	if err != nil {
		return nil, err
	}
	if len(merged) == 0 {
		return nil, nil
	}
	if err := c.ensure(ctx, c.BaseTip()); err != nil {
		return nil, err
	}
	unmerged, err := c.set(ctx, []oid.ID{tip}, c.BaseTip())
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(merged, func(pull githubapp.MergedPull) bool {
		return pull.Base == c.Run.Base && unmerged[pull.Head]
	})
	if i < 0 {
		return nil, nil
	}
	pull := merged[i]
	command := policy.FixCommand(tip, c.Run.Branch, "--after", pull.Head.Short())
	return &policy.Refusal{
		Code: api.AlreadyMerged,
		Reason: fmt.Sprintf("the commits up to %s were merged in %s, and a new pull request would repeat them",
			pull.Head.Short(), pull.URL),
		Hints: []string{"keep only your later commits: run " + command + ", then push with --force-with-lease"},
	}, nil
}

// OtherAuthors returns who has commits on the branch and not on its base, and whose
// commits one of the runs found there and the branch no longer has. It follows
// JudgeBranch, and leaves out the runs' own authors and those that a rewrite replaces.
func (c *Case) OtherAuthors(ctx context.Context, runs []*store.Run) (holds, dropped []policy.Pair, err error) {
	tip := c.Tip()
	own := map[policy.Pair]bool{}
	var found policy.StartState
	for _, run := range runs {
		own[run.Author] = true
		own[run.Committer] = true
		start, err := c.judge.Store.StartState(ctx, run.ID)
		if err != nil {
			return nil, nil, err
		}
		found.Add(policy.StartState{Kept: slices.Concat(start.Commits, start.Kept)})
	}
	foreignAuthors := policy.Set{}
	for _, finding := range slices.Concat(c.judgement.Findings, c.judgement.Observed) {
		foreignAuthors[finding.Commit] = foreignAuthors[finding.Commit] || finding.Field == policy.Author
	}
	add := func(authors *[]policy.Pair, commit *policy.Commit) {
		if !own[commit.Author] && !foreignAuthors[commit.ID] && !slices.Contains(*authors, commit.Author) {
			*authors = append(*authors, commit.Author)
		}
	}
	ids, err := c.Graph.Difference(ctx, []oid.ID{tip}, c.BaseTip())
	if err != nil {
		return nil, nil, err
	}
	works := map[policy.Work]bool{}
	for _, id := range ids[max(0, len(ids)-c.limits.Commits):] {
		commit, err := c.commit(id)
		if err != nil {
			return nil, nil, err
		}
		add(&holds, commit)
		works[commit.Work()] = true
	}
	originals := c.readable(idsOf(found.Kept))
	present, err := c.Graph.FirstToReach(ctx, []oid.ID{tip, c.BaseTip()}, originals)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range originals {
		commit, err := c.commit(id)
		if err != nil {
			return nil, nil, err
		}
		_, isPresent := present[id]
		if !isPresent && len(commit.Parents) < 2 && !works[commit.Work()] {
			add(&dropped, commit)
		}
	}
	return holds, dropped, nil
}
