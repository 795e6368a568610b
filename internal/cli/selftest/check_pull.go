package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
)

// maxHeadLag is how long package pullrequest waits for head.sha, before it answers head-mismatch.
const maxHeadLag = 10 * time.Second

// submit makes the door's pull request call for the pushed branch.
func (s *session) submit(ctx context.Context, request api.PullRequestRequest) (api.PullRequest, error) {
	if err := ctx.Err(); err != nil {
		return api.PullRequest{}, err
	}
	return s.door.PullRequest(context.WithoutCancel(ctx), s.pushed.lease.ID, request)
}

// awaitPull reads the pull request from GitHub until look is content with it.
func (s *session) awaitPull(
	ctx context.Context, changedAt time.Time, look func(githubapp.Pull) error,
) (time.Duration, error) {
	return s.await(ctx, changedAt, func() error {
		pull, err := s.app.Pull(ctx, s.repo, s.pull)
		if err != nil {
			return err
		}
		return look(pull)
	})
}

func (s *session) awaitDraftState(ctx context.Context, draft bool) error {
	_, err := s.awaitPull(ctx, time.Now(), func(pull githubapp.Pull) error {
		switch {
		case pull.Draft == draft:
			return nil
		case pull.Draft:
			return notYetf("GitHub shows pull request %d as a draft", pull.Number)
		}
		return notYetf("GitHub shows pull request %d as ready for review", pull.Number)
	})
	return err
}

func (s *session) checkDraft(ctx context.Context) (finding, error) {
	b := s.pushed
	// The door would edit a pull request that someone else has opened from the branch.
	open, err := s.app.OpenPulls(ctx, s.repo, b.name)
	if err != nil {
		return finding{}, err
	}
	if len(open) > 0 {
		return finding{}, skip("someone else has opened " + open[0].URL + " from the branch")
	}
	b.pullTitle = "Do not merge: " + s.id
	body := "`gitdoor selftest` opened this, and closes it when it ends."
	pull, err := s.submit(ctx, api.PullRequestRequest{Title: b.pullTitle, Body: &body})
	if err != nil {
		return finding{}, err
	}
	if !pull.Created {
		return finding{}, errors.New("the door found " + pull.URL + " open already")
	}
	s.pull = pull.Number
	if err := s.awaitDraftState(ctx, true); err != nil {
		return finding{}, err
	}
	return foundf("opened %s as a draft", pull.URL), nil
}

func (s *session) checkAssignee(ctx context.Context) (finding, error) {
	login := s.requester.Login
	pull, err := s.app.Pull(ctx, s.repo, s.pull)
	if err != nil {
		return finding{}, err
	}
	if slices.Contains(pull.Assignees, login) {
		return foundf("%s is assigned", login), nil
	}
	role, err := s.app.Role(ctx, s.repo, s.requester.ID)
	if err != nil {
		return finding{}, err
	}
	if !slices.Contains([]string{"admin", "maintain", "write"}, role) {
		return finding{}, skip(fmt.Sprintf("GitHub need not assign %s, who has no write access to %s", login, s.repo.Name))
	}
	return finding{}, fmt.Errorf("%s has the role %s, and yet is not assigned", login, role)
}

func (s *session) checkReady(ctx context.Context) (finding, error) {
	return foundf("marked the pull request ready for review"), s.setDraft(ctx, false)
}

func (s *session) checkBackToDraft(ctx context.Context) (finding, error) {
	return foundf("made the pull request a draft again"), s.setDraft(ctx, true)
}

func (s *session) setDraft(ctx context.Context, draft bool) error {
	if _, err := s.submit(ctx, api.PullRequestRequest{Draft: &draft}); err != nil {
		return err
	}
	return s.awaitDraftState(ctx, draft)
}

func (s *session) checkHeadSHA(ctx context.Context) (finding, error) {
	b := s.pushed
	if _, err := b.commitText(ctx, "third.txt"); err != nil {
		return finding{}, err
	}
	if err := s.push(ctx, b); err != nil {
		return finding{}, err
	}
	lag, err := s.awaitPull(ctx, b.pushedAt, func(pull githubapp.Pull) error {
		if pull.Head != b.tip {
			return notYetf("head.sha is %s, not the pushed %s", short(pull.Head), short(b.tip))
		}
		return nil
	})
	if err != nil {
		return finding{}, err
	}
	found := foundf("head.sha followed a push").withLag(lag)
	if lag > maxHeadLag {
		return found, fmt.Errorf("head.sha followed a push, but later than the %s that the door waits", maxHeadLag)
	}
	return found, nil
}
