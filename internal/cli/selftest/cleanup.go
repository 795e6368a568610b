package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// errNotOurs says that removing a branch would destroy someone else's work.
var errNotOurs = errors.New("someone else is using it")

// cleanUp asks GitHub what is there, since a write whose answer was lost may have been applied.
func (s *session) cleanUp(ctx context.Context) []Removal {
	removals := []Removal{}
	for _, b := range s.branches {
		if b.pullTitle != "" {
			removals = append(removals, s.closePull(ctx, b)...)
		}
		removals = append(removals, s.deleteBranch(ctx, b)...)
	}
	return removals
}

// closePull returns nothing if no pull request was opened.
func (s *session) closePull(ctx context.Context, b *branch) []Removal {
	number := s.pull
	err := retry(ctx, func() error {
		open, err := s.app.OpenPulls(ctx, s.repo, b.name)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(open, func(pull githubapp.Pull) bool { return s.opened(b, pull) })
		if i >= 0 {
			number = open[i].Number
		}
		if number == 0 {
			return nil
		}
		return s.app.ClosePull(ctx, s.repo, number)
	})
	switch {
	case number != 0:
		return removal(fmt.Sprint("pull request ", number), Closed, err)
	case err != nil:
		return removal(fmt.Sprint("any pull request from ", b.name), Closed, err)
	}
	return nil
}

// opened reports whether the pull request is the session's own.
func (s *session) opened(b *branch, pull githubapp.Pull) bool {
	return pull.Number == s.pull || (b.pullTitle != "" && pull.Title == b.pullTitle)
}

// deleteBranch returns nothing if the branch never came to exist.
func (s *session) deleteBranch(ctx context.Context, b *branch) []Removal {
	if len(b.commits) == 0 {
		return nil
	}
	existed := !b.tip.IsZero()
	err := retry(ctx, func() error {
		tip, err := s.tipOnGitHub(ctx, b.name)
		switch {
		case err != nil:
			return err
		case tip.IsZero() && b.mayAppear && !existed:
			return errors.New("it is not there now, but GitHub never answered its push and may yet apply it")
		case tip.IsZero():
			return nil
		}
		existed = true
		if !slices.Contains(b.commits, tip) {
			return fmt.Errorf("%w: its tip, %s, is no commit of this test's", errNotOurs, short(tip))
		}
		if err := s.requireNoOtherPull(ctx, b); err != nil {
			return err
		}
		refusal, err := s.pushPastDoor(ctx, policy.Update{Ref: b.name.Ref(), Old: tip}, nil)
		if err != nil {
			return err
		}
		if refusal != "" {
			return fmt.Errorf("GitHub refused to delete it: %s", refusal)
		}
		tip, err = s.tipOnGitHub(ctx, b.name)
		if err != nil {
			return err
		}
		if tip.IsZero() {
			return nil
		}
		return errors.New("GitHub took the deletion, and still lists the branch")
	})
	if err == nil && !existed {
		return nil
	}
	return removal(fmt.Sprint("branch ", b.name), Deleted, err)
}

// requireNoOtherPull is needed because deleting a branch closes its pull requests.
func (s *session) requireNoOtherPull(ctx context.Context, b *branch) error {
	// The list fails for good if pull requests are turned off or not permitted, which must not strand the branch.
	open, _ := s.app.OpenPulls(ctx, s.repo, b.name)
	for _, pull := range open {
		if !s.opened(b, pull) {
			return fmt.Errorf("%w: %s is open from it", errNotOurs, pull.URL)
		}
	}
	return nil
}

func removal(what string, success Fate, err error) []Removal {
	if err != nil {
		return []Removal{{What: what, Fate: Left, Reason: redact(err.Error())}}
	}
	return []Removal{{What: what, Fate: success}}
}

// retry outlasts a passing fault of GitHub's, and returns the last error.
func retry(ctx context.Context, try func() error) error {
	const maxTries = 3
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || errors.Is(err, errNotOurs) || tries == maxTries {
			return err
		}
		if err := sleep(ctx, time.Duration(tries)*500*time.Millisecond); err != nil {
			return err
		}
	}
}
