// Package signing holds the key with which the door signs runs' commits, and knows
// whose it is. Start at [Open]. What may be signed is decided in internal/push.
package signing

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// Signer is a door's machine user and its key, or neither. It is safe for concurrent use.
type Signer struct {
	// Signed and Refused count commits.
	Signed, Refused prometheus.Counter

	settings config.Signing
	key      Key
	app      *githubapp.App
	account  atomic.Pointer[policy.Account]
}

// Open reads the key, if there is one. It does not call GitHub.
func Open(settings config.Signing, app *githubapp.App, registry prometheus.Registerer) (*Signer, error) {
	counter := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "gitdoor_signatures_total",
		Help: "Commits that the door signed, or refused to sign.",
	}, []string{"result"})
	s := &Signer{
		Signed:   counter.WithLabelValues("signed"),
		Refused:  counter.WithLabelValues("refused"),
		settings: settings,
		app:      app,
	}
	if !settings.Enabled() {
		return s, nil
	}
	var err error
	s.key, err = LoadKey(settings.KeyFile)
	return s, err
}

// Committer returns the account that commits for a new run, and its public key. Without
// signing that is the App's bot, and no key. The login is looked up once, so that
// whoever takes it after a rename does not become the committer.
func (s *Signer) Committer(ctx context.Context) (account policy.Account, publicKey string, err error) {
	if !s.settings.Enabled() {
		account, err = s.app.Bot(ctx)
		return account, "", err
	}
	if s.account.Load() == nil {
		found, err := FindAccount(ctx, s.app, s.settings.Login)
		if err != nil {
			return account, "", err
		}
		s.account.CompareAndSwap(nil, &found)
	}
	return *s.account.Load(), s.key.Public(), nil
}

// FindAccount looks up the machine user.
func FindAccount(ctx context.Context, app *githubapp.App, login string) (policy.Account, error) {
	user, err := app.UserByLogin(ctx, login)
	isNoPerson := err == nil && user.Type != "User"
	if errors.Is(err, githubapp.ErrNotFound) || isNoPerson {
		return policy.Account{}, api.Errorf(http.StatusServiceUnavailable, policy.Unavailable,
			"signing.login: GitHub has no user %s; the door's operator must name the machine user that has the key", login)
	}
	if err != nil {
		return policy.Account{}, fmt.Errorf("signing.login: %w", err)
	}
	return user.Account, nil
}

// For returns what signs a run's commits. It is nil for a run that was made without
// signing or for another machine user, since GitHub would not verify its commits.
func (s *Signer) For(run api.Run) policy.SignFunc {
	if run.SigningKey == "" || !s.settings.Enabled() || !strings.EqualFold(run.Committer.Name, s.settings.Login) {
		return nil
	}
	return s.key.Sign
}
