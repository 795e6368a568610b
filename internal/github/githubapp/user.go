package githubapp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/github/allowance"
	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/policy"
)

// User is an account of any kind.
type User struct {
	policy.Account
	Type string // "User", "Bot" or "Organization"
}

// loginPattern is looser than GitHub's rule for new logins, which old and managed
// ones break. What it admits is safe in a path and in a commit's header.
var loginPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}(\[bot\])?$`)

func (u User) valid() bool { return u.ID > 0 && loginPattern.MatchString(u.Login) }

var errNoInstallation = errors.New("the App is not installed on any account")

// Bot returns the App's bot user, whose id is not the App's.
func (a *App) Bot(ctx context.Context) (policy.Account, error) {
	const forever = 100 * 365 * 24 * time.Hour
	return a.bot.get(ctx, struct{}{}, func(ctx context.Context) (policy.Account, time.Duration, error) {
		info, err := a.Info(ctx)
		if err != nil {
			return policy.Account{}, 0, err
		}
		bot, err := a.UserByLogin(ctx, conventions.BotLogin(info.Slug))
		return bot.Account, forever, err
	})
}

// UserByLogin asks GitHub who has the login now. A text that cannot be a login
// is ErrNotFound.
func (a *App) UserByLogin(ctx context.Context, login string) (User, error) {
	if !loginPattern.MatchString(login) {
		return User{}, fmt.Errorf("%.80q is not a login: %w", login, ErrNotFound)
	}
	user, err := a.userAt(ctx, "users/"+url.PathEscape(login))
	if err != nil {
		return User{}, fmt.Errorf("look up the user %s: %w", login, err)
	}
	return user, nil
}

// UserByID asks GitHub for the account's current login.
func (a *App) UserByID(ctx context.Context, id policy.UserID) (User, error) {
	user, err := a.userAt(ctx, fmt.Sprintf("user/%d", id))
	if err != nil {
		return User{}, fmt.Errorf("look up user %d: %w", id, err)
	}
	return user, nil
}

// userAt asks through each installation in turn, since a managed user is
// visible only to those in their enterprise. It answers ErrNotFound only if
// every installation that GitHub lists now has said so.
func (a *App) userAt(ctx context.Context, path string) (User, error) {
	failures := map[int64]error{} // by installation, so that none is asked twice
	ids, err := a.cachedInstallations(ctx)
	if err != nil {
		return User{}, err
	}
	user, err := a.userThroughAny(ctx, ids, path, failures)
	if _, limited := errors.AsType[*allowance.LimitError](err); err == nil || limited {
		return user, err
	}
	// The App may have been installed somewhere new since the list was cached.
	a.installations.forget(struct{}{}, func(cached []int64) bool { return slices.Equal(cached, ids) })
	ids, err = a.cachedInstallations(ctx)
	if err != nil {
		return User{}, err
	}
	return a.userThroughAny(ctx, ids, path, failures)
}

func (a *App) cachedInstallations(ctx context.Context) ([]int64, error) {
	return a.installations.get(ctx, struct{}{}, func(ctx context.Context) ([]int64, time.Duration, error) {
		ids, err := a.listInstallations(ctx)
		return ids, time.Hour, err
	})
}

// userThroughAny returns the first success. Of the failures it prefers one that is not ErrNotFound.
func (a *App) userThroughAny(ctx context.Context, ids []int64, path string, failures map[int64]error) (User, error) {
	failure := errNoInstallation
	for i, id := range ids {
		if failures[id] == nil {
			user, err := a.userThrough(ctx, id, path)
			if err == nil {
				return user, nil
			}
			failures[id] = err
		}
		if i == 0 || errors.Is(failure, ErrNotFound) {
			failure = failures[id]
		}
	}
	return User{}, failure
}

func (a *App) userThrough(ctx context.Context, installation int64, path string) (User, error) {
	var user User
	if err := a.callMetadata(ctx, installation, get(ctx, path, &user)); err != nil {
		return User{}, err
	}
	if !user.valid() {
		return User{}, fmt.Errorf("%w: it is not a user: id %d, login %.80q", ErrBadAnswer, user.ID, user.Login)
	}
	return user, nil
}
