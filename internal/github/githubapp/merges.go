package githubapp

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// MaxClosedPulls is how many closed pull requests MergesSince looks at.
const MaxClosedPulls = 500

// Merge is what the merge of a pull request did.
type Merge struct {
	From   policy.Branch
	Head   oid.ID
	Commit oid.ID // the merge commit, the squashed commit, or the last rebased commit
	At     time.Time
}

// MergesSince returns the repository's merges since a time, oldest first, and may add earlier
// ones. If more than MaxClosedPulls have changed since then, whole is false.
func (a *App) MergesSince(
	ctx context.Context, repo policy.Repo, since time.Time,
) (merges []Merge, whole bool, err error) {
	const perPage = 100
	for page := 1; page <= MaxClosedPulls/perPage && !whole; page++ {
		closed, err := a.closedPulls(ctx, repo, github.ListOptions{Page: page, PerPage: perPage})
		if err != nil {
			return nil, false, fmt.Errorf("list the closed pull requests of %s: %w", repo.Name, err)
		}
		whole = len(closed) < perPage || closed[len(closed)-1].GetUpdatedAt().Before(since)
		for _, p := range closed {
			if p.MergedAt == nil || p.GetMergeCommitSHA() == "" {
				continue
			}
			merge, err := mergeOf(p)
			if err != nil {
				return nil, false, fmt.Errorf("read pull request %d of %s: %w", p.GetNumber(), repo.Name, err)
			}
			merges = append(merges, merge)
		}
	}
	slices.Reverse(merges)
	slices.SortStableFunc(merges, func(a, b Merge) int { return a.At.Compare(b.At) })
	return merges, whole, nil
}

func mergeOf(p *github.PullRequest) (Merge, error) {
	head, err := oid.Parse(p.GetHead().GetSHA())
	if err != nil {
		return Merge{}, err
	}
	commit, err := oid.Parse(p.GetMergeCommitSHA())
	return Merge{From: policy.Branch(p.GetHead().GetRef()), Head: head, Commit: commit, At: p.MergedAt.Time}, err
}

// closedPulls returns one page of them, the most recently changed first.
func (a *App) closedPulls(
	ctx context.Context, repo policy.Repo, page github.ListOptions,
) (closed []*github.PullRequest, err error) {
	options := &github.PullRequestListOptions{State: "closed", Sort: "updated", Direction: "desc", ListOptions: page}
	list := func(client *github.Client, name policy.RepoName) (resp *github.Response, err error) {
		closed, resp, err = client.PullRequests.List(ctx, name.Owner(), name.Name(), options)
		if pullsAreOff(ctx, client, name, resp) {
			return resp, nil
		}
		return resp, err
	}
	err = a.callRepo(ctx, repo, Pulls, list)
	return closed, err
}
