package githubapp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Pull is a pull request.
type Pull struct {
	Number    int
	NodeID    string
	URL       string
	Author    string // a login
	Title     string
	Body      string
	Draft     bool
	Base      policy.Branch
	Head      oid.ID // can trail a push by seconds
	Assignees []string
}

// NewPull is a pull request to open between two branches of one repository.
type NewPull struct {
	Head, Base  policy.Branch
	Title, Body string
	Draft       bool
}

func pullOf(p *github.PullRequest) (Pull, error) {
	head, err := oid.Parse(p.GetHead().GetSHA())
	if err != nil {
		return Pull{}, fmt.Errorf("read the head of pull request %d: %w", p.GetNumber(), err)
	}
	return Pull{
		Number:    p.GetNumber(),
		NodeID:    p.GetNodeID(),
		URL:       p.GetHTMLURL(),
		Author:    p.GetUser().GetLogin(),
		Title:     p.GetTitle(),
		Body:      p.GetBody(),
		Draft:     p.GetDraft(),
		Base:      policy.Branch(p.GetBase().GetRef()),
		Head:      head,
		Assignees: logins(p.Assignees),
	}, nil
}

func logins(users []*github.User) (logins []string) {
	for _, user := range users {
		logins = append(logins, user.GetLogin())
	}
	return logins
}

// OpenPulls returns the open pull requests from this repository's branch, oldest first.
func (a *App) OpenPulls(ctx context.Context, repo policy.Repo, head policy.Branch) ([]Pull, error) {
	found, err := a.listPulls(ctx, repo, head, "open", "asc")
	if err != nil {
		return nil, err
	}
	var pulls []Pull
	for _, p := range found {
		pull, err := pullOf(p)
		if err != nil {
			return nil, err
		}
		pulls = append(pulls, pull)
	}
	slices.SortFunc(pulls, func(a, b Pull) int { return a.Number - b.Number })
	return pulls, nil
}

// MergedPull is a pull request that has been merged.
type MergedPull struct {
	Pull // Head is the branch's tip when it was merged
	// MergeCommit is the merge commit, the squashed commit, or the last rebased commit.
	MergeCommit oid.ID
	MergedAt    time.Time
}

// MergedPulls returns the merged pull requests from this repository's branch,
// newest first. It looks at the last 100 that were closed.
func (a *App) MergedPulls(ctx context.Context, repo policy.Repo, head policy.Branch) ([]MergedPull, error) {
	found, err := a.listPulls(ctx, repo, head, "closed", "desc")
	if err != nil {
		return nil, err
	}
	var merged []MergedPull
	for _, p := range found {
		// A pull request that was closed unmerged has a merge_commit_sha too: that of its trial merge.
		if p.MergedAt == nil {
			continue
		}
		pull, err := pullOf(p)
		if err != nil {
			return nil, err
		}
		commit, err := oid.Parse(p.GetMergeCommitSHA())
		if err != nil {
			return nil, fmt.Errorf("read the merge commit of pull request %d: %w", pull.Number, err)
		}
		merged = append(merged, MergedPull{Pull: pull, MergeCommit: commit, MergedAt: p.MergedAt.Time})
	}
	slices.SortStableFunc(merged, func(a, b MergedPull) int { return b.MergedAt.Compare(a.MergedAt) })
	return merged, nil
}

// listPulls returns up to 100 pull requests from this repository's branch, by date of creation.
func (a *App) listPulls(
	ctx context.Context, repo policy.Repo, head policy.Branch, state, direction string,
) ([]*github.PullRequest, error) {
	var found []*github.PullRequest
	list := func(client *github.Client, name policy.RepoName) (resp *github.Response, err error) {
		found, resp, err = client.PullRequests.List(ctx, name.Owner(), name.Name(), &github.PullRequestListOptions{
			State:       state,
			Head:        name.Owner() + ":" + string(head),
			Sort:        "created",
			Direction:   direction,
			ListOptions: github.ListOptions{PerPage: 100},
		})
		if pullsAreOff(ctx, client, name, resp) {
			return resp, nil // so there are none
		}
		return resp, err
	}
	if err := a.callRepo(ctx, repo, Pulls, list); err != nil {
		return nil, fmt.Errorf("list the pull requests of %s in %s: %w", head, repo.Name, err)
	}
	// GitHub ignores a filter that it cannot read, and the owner may also own a fork.
	return slices.DeleteFunc(found, func(p *github.PullRequest) bool {
		return p.GetHead().GetRef() != string(head) || p.GetHead().GetRepo().GetID() != int64(repo.ID)
	}), nil
}

// pullsAreOff reports whether the response is a 404 because the repository has turned pull requests off.
func pullsAreOff(ctx context.Context, client *github.Client, name policy.RepoName, resp *github.Response) bool {
	if resp == nil || resp.StatusCode != http.StatusNotFound {
		return false
	}
	repo := struct {
		HasPulls bool `json:"has_pull_requests"`
	}{HasPulls: true} // an older GitHub has no such setting
	_, err := get(ctx, "repos/"+string(name), &repo)(client)
	return err == nil && !repo.HasPulls
}

// Pull returns one pull request as it is now.
func (a *App) Pull(ctx context.Context, repo policy.Repo, number int) (Pull, error) {
	return a.onePull(ctx, repo, fmt.Sprint("read pull request ", number),
		func(pulls *github.PullRequestsService, name policy.RepoName) (*github.PullRequest, *github.Response, error) {
			return pulls.Get(ctx, name.Owner(), name.Name(), number)
		})
}

// CreatePull opens a pull request as the App. A second one for the same
// branches, or one with no commits, is a refusal.
func (a *App) CreatePull(ctx context.Context, repo policy.Repo, p NewPull) (Pull, error) {
	return a.onePull(ctx, repo, "open a pull request",
		func(pulls *github.PullRequestsService, name policy.RepoName) (*github.PullRequest, *github.Response, error) {
			return pulls.Create(ctx, name.Owner(), name.Name(), &github.NewPullRequest{
				Head: new(string(p.Head)), Base: new(string(p.Base)), Title: &p.Title, Body: &p.Body, Draft: &p.Draft})
		})
}

// EditPull replaces a pull request's title and body.
func (a *App) EditPull(ctx context.Context, repo policy.Repo, number int, title, body string) (Pull, error) {
	return a.onePull(ctx, repo, fmt.Sprint("edit pull request ", number),
		func(pulls *github.PullRequestsService, name policy.RepoName) (*github.PullRequest, *github.Response, error) {
			return pulls.Edit(ctx, name.Owner(), name.Name(), number, &github.PullRequest{Title: &title, Body: &body})
		})
}

// ClosePull closes a pull request without merging it.
func (a *App) ClosePull(ctx context.Context, repo policy.Repo, number int) error {
	_, err := a.onePull(ctx, repo, fmt.Sprint("close pull request ", number),
		func(pulls *github.PullRequestsService, name policy.RepoName) (*github.PullRequest, *github.Response, error) {
			return pulls.Edit(ctx, name.Owner(), name.Name(), number, &github.PullRequest{State: new("closed")})
		})
	return err
}

// pullCall is a request whose response is one pull request.
type pullCall func(*github.PullRequestsService, policy.RepoName) (*github.PullRequest, *github.Response, error)

func (a *App) onePull(ctx context.Context, repo policy.Repo, action string, do pullCall) (Pull, error) {
	var found *github.PullRequest
	call := func(client *github.Client, name policy.RepoName) (resp *github.Response, err error) {
		found, resp, err = do(client.PullRequests, name)
		if pullsAreOff(ctx, client, name, resp) {
			return resp, &StatusError{http.StatusUnprocessableEntity,
				"pull requests are turned off in this repository; an admin can turn them on in its settings"}
		}
		// Any token reads a public repository that has taken the name.
		if base := found.GetBase().GetRepo(); base != nil && base.GetID() != int64(repo.ID) {
			err = &StatusError{http.StatusNotFound, "the name is now another repository's"}
		}
		return resp, err
	}
	if err := a.callRepo(ctx, repo, Pulls, call); err != nil {
		return Pull{}, fmt.Errorf("%s in %s: %w", action, repo.Name, err)
	}
	return pullOf(found)
}

// Assign adds an assignee, and reports whether GitHub did so: it ignores,
// without a word, someone who cannot be assigned.
func (a *App) Assign(ctx context.Context, repo policy.Repo, number int, login string) (bool, error) {
	var issue *github.Issue
	assign := func(client *github.Client, name policy.RepoName) (resp *github.Response, err error) {
		issue, resp, err = client.Issues.AddAssignees(ctx, name.Owner(), name.Name(), number, []string{login})
		return resp, err
	}
	if err := a.callRepo(ctx, repo, Pulls, assign); err != nil {
		return false, fmt.Errorf("assign pull request %d in %s: %w", number, repo.Name, err)
	}
	return slices.ContainsFunc(logins(issue.Assignees), func(l string) bool { return strings.EqualFold(l, login) }), nil
}
