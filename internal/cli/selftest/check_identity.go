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

func (s *session) checkActivity(ctx context.Context) (finding, error) {
	b := s.pushed
	var push githubapp.Activity
	lag, err := s.await(ctx, b.pushedAt, func() error {
		moves, err := s.app.Activity(ctx, s.repo, b.name)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(moves, func(move githubapp.Activity) bool { return move.After == b.tip })
		if i < 0 {
			return notYet("the activity API does not list the push")
		}
		push = moves[i]
		return nil
	})
	switch {
	case err != nil:
		return finding{}, err
	case push.Actor.ID != s.bot.ID:
		return finding{}, fmt.Errorf("the activity API says that %s pushed, not %s", describe(push.Actor), describe(s.bot))
	case !push.ActorIsBot:
		return finding{}, fmt.Errorf("the activity API takes %s for a person", s.bot.Login)
	case !push.Before.IsZero():
		return finding{}, fmt.Errorf("the activity API says that the new branch was at %s before", short(push.Before))
	}
	return foundf("GitHub says that %s pushed", push.Actor.Login).withLag(lag), nil
}

func (s *session) checkAuthor(ctx context.Context) (finding, error) {
	accounts, err := s.commitAccounts(ctx)
	if err != nil {
		return finding{}, err
	}
	return compareAccounts(s.pushed.lease.Author, accounts.Author, s.requester)
}

func (s *session) checkCommitter(ctx context.Context) (finding, error) {
	accounts, err := s.commitAccounts(ctx)
	if err != nil {
		return finding{}, err
	}
	return compareAccounts(s.pushed.lease.Committer, accounts.Committer, s.bot)
}

func (s *session) commitAccounts(ctx context.Context) (githubapp.CommitAccounts, error) {
	var accounts githubapp.CommitAccounts
	_, err := s.await(ctx, time.Now(), func() (err error) {
		accounts, err = s.app.CommitAccounts(ctx, s.repo, s.pushed.tip)
		if errors.Is(err, githubapp.ErrNotFound) {
			return notYetf("GitHub's API does not know the commit %s", short(s.pushed.tip))
		}
		return err
	})
	return accounts, err
}

func compareAccounts(pair policy.Pair, linked, want policy.Account) (finding, error) {
	switch linked.ID {
	case want.ID:
		return foundf("%s links to %s", pair.Email, linked.Login), nil
	case 0:
		return finding{}, fmt.Errorf("%s links to nobody; compare github.noreply_domain "+
			"with the private address in a user's email settings", pair.Email)
	}
	return finding{}, fmt.Errorf("%s links to %s, not %s", pair.Email, describe(linked), describe(want))
}

func describe(account policy.Account) string {
	if account.ID == 0 {
		return "nobody"
	}
	return fmt.Sprintf("%s (id %d)", account.Login, account.ID)
}
