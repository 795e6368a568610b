package judge

import (
	"context"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// AmendedMerges returns those of the commits that are merges, and may hold more than
// git would put into them again. One that cannot be compared counts, which only makes a hint longer.
func (c *Case) AmendedMerges(ctx context.Context, commits []*policy.Commit) []*policy.Commit {
	var merges []*policy.Commit
	for _, commit := range commits {
		if len(commit.Parents) < 2 {
			continue
		}
		plain, err := c.Graph.IsPlainMerge(ctx, commit.Links)
		if err != nil || !plain {
			merges = append(merges, commit)
		}
	}
	return merges
}

// AmendedMergesIn is AmendedMerges of what the tip reaches and exclude does not.
func (c *Case) AmendedMergesIn(ctx context.Context, tip oid.ID, exclude ...oid.ID) ([]*policy.Commit, error) {
	commits, err := c.log(ctx, []oid.ID{tip}, c.readable(exclude)...)
	return c.AmendedMerges(ctx, commits), err
}

// findAmendedMerges notes the merges that a hint must not simply make anew.
func (e *evidence) findAmendedMerges(ctx context.Context) {
	e.history.AmendedMerges = policy.Set{}
	for _, merge := range e.AmendedMerges(ctx, e.history.Commits) {
		e.history.AmendedMerges[merge.ID] = true
	}
}
